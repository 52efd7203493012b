"""The last fit solved again for other pins. Its evidence is kept, since gathering that is most of a fit's time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from ..geometry.camera import Camera
from ..model.morphable import MorphableModel
from ..values.job import Settings
from ..values.observation import Observation
from ..values.results import Hair, Head, PhotoFit
from .joint import PLANS, Fitted, enlarged
from .rounds import settle
from .terms.landmarks import PIN_NOISE_M, pin_terms

FURTHEST_M = 0.012  # of a pin from where the last fit had its point: past this, that fit's evidence is in doubt
PLAN = replace(PLANS[-1], steps=2)
ROOTS = 8  # of the head's vertices, whose mean move a vertex of the hair follows


@dataclass(frozen=True)
class Solution:
    """What a whole fit found. Lists are by photo."""

    settings: Settings
    as_read: Sequence[Observation | None]
    observations: Sequence[Observation | None]  # with the mirror images turned back
    fits: Sequence[PhotoFit | None]
    fitted: Fitted
    face: Head
    whole: Head  # with ears, skull and neck, before the pins on those
    head: Head

    @cached_property
    def roots(self) -> np.ndarray:
        """(H, ROOTS) for each vertex of the hair."""
        assert self.head.hair is not None
        return cKDTree(self.head.vertices).query(self.head.hair.vertices, ROOTS)[1]

    def is_of(self, as_read: Sequence[Observation | None]) -> bool:
        """Whether these are the photos that it was fitted to, with nothing changed but pins."""

        def facts(seen: Observation | None) -> object:
            # A `Memo` gives the very same crop for as long as the file, the face and the masks stay the same.
            return seen and (id(seen.crop), replace(seen.photo, pins=(), mask=None, unmask=None))

        return list(map(facts, as_read)) == list(map(facts, self.as_read)) and not any(
            old and new and old.mirrored and new.photo.pins for old, new in zip(self.observations, as_read)
        )

    def turned_back(self, as_read: Sequence[Observation | None]) -> list[Observation | None]:
        """For photos that it is of."""
        return [old if old and old.mirrored else new for old, new in zip(self.observations, as_read)]


def solve_again(last: Solution, as_read: Sequence[Observation | None], settings: Settings) -> Fitted | None:
    """For photos that `last` is of. None where only a whole fit will do.

    It starts from that fit each time, so the order of the drags does not matter."""
    if replace(settings, texture=None) != replace(last.settings, texture=None):
        return None
    fitted, now = last.fitted, {key: seen for key, seen in enumerate(as_read) if seen}
    if any(seen.photo.pins and seen.photo.for_shape and key not in fitted.views for key, seen in now.items()):
        return None
    views = {}
    for index, (key, view) in enumerate(fitted.views.items()):
        before, after = ({(pin.triangle, pin.weights) for pin in seen.pins} for seen in (view.observation, now[key]))
        misses = (np.abs(term.residuals(fitted.state)).max() for term in pin_terms(fitted.state, index, now[key]))
        # The evidence was gathered on a head that a pin had bent, and would hold on to the bend without it.
        if before - after or max(misses, default=0) * PIN_NOISE_M > FURTHEST_M:
            return None
        views[key] = replace(view, observation=replace(view.observation, pins=now[key].pins))
    observations = [view.observation for view in views.values()]
    if all(seen.pins == view.observation.pins for seen, view in zip(observations, fitted.views.values())):
        return fitted
    state, terms = settle(fitted.state, fitted.evidence, observations, settings, PLAN)
    return fitted._replace(state=state, views=views, terms=terms)


def with_the_rest(
    model: MorphableModel, last: Solution, face: Head, observations: Sequence[Observation | None]
) -> Head:
    """A new face with the last fit's size, ears, skull and neck, and with what fitting those did to the cameras."""
    # Pixels say nothing of size, so it would drift with each further step.
    old, new = (head.vertices[model.regions["face"] > 0.5].var(0).sum() for head in (last.face, face))
    scale = 1.0 if last.settings.eye_distance_mm else float(np.sqrt(old / new))
    poses = [pose and enlarged(pose, scale) for pose in face.poses]
    for key, (pose, before, after, seen) in enumerate(zip(poses, last.face.poses, last.whole.poses, observations)):
        if pose and before and after and seen and not seen.pins:
            poses[key] = replace(pose, camera=_moved(pose.camera, before.camera, after.camera))
    vertices = scale * face.vertices + (last.whole.vertices - last.face.vertices)
    return replace(face, vertices=vertices, poses=tuple(poses), confidence=last.whole.confidence)


def _moved(camera: Camera, before: Camera, after: Camera) -> Camera:
    rotation = after.rotation @ before.rotation.T @ camera.rotation
    return replace(camera, rotation=rotation, translation=camera.translation + after.translation - before.translation)


def hair_on(last: Solution, vertices: np.ndarray) -> Hair | None:
    """The last fit's hair, moved with the skin under it."""
    if (hair := last.head.hair) is None:
        return None
    return replace(hair, vertices=hair.vertices + (vertices - last.head.vertices)[last.roots].mean(1))
