"""What a process that stays alive keeps from one job for the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass, field

import numpy as np

from ..fit.refit import Solution
from ..system.memo import Memo
from ..values.job import Settings
from ..values.observation import Observation
from ..values.results import Pose


@dataclass(frozen=True)
class PaintedHair:
    """What the last texture made of the hair. Its mesh rides on a sculpted head as it is, and so its map can stay."""

    settings: Settings
    as_read: Sequence[Observation | None]
    poses: Sequence[Pose | None]  # in the terms of the photos' files
    image: np.ndarray | None
    cropped: bool

    def holds_for(
        self, settings: Settings, as_read: Sequence[Observation | None], poses: Sequence[Pose | None]
    ) -> bool:
        """Whether nothing has changed but the head's vertices."""

        def facts(given: Settings, views: Sequence[Observation | None], placed: Sequence[Pose | None]) -> object:
            cameras = [pose and np.hstack([np.ravel(x) for x in astuple(pose.camera)]).tolist() for pose in placed]
            # A `Memo` gives the very same crop for as long as the file, the face and the masks stay the same.
            crops = [seen and (id(seen.crop), seen.photo.for_shape, seen.photo.for_texture) for seen in views]
            return given.model, given.hair, given.texture, crops, cameras

        return facts(settings, as_read, poses) == facts(self.settings, self.as_read, self.poses)


@dataclass
class Memory:
    """What a process that stays alive keeps from one job for the next."""

    observed: Memo = field(default_factory=Memo)
    solution: Solution | None = None
    hair: PaintedHair | None = None
