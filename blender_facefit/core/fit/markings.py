"""The light and dark places of a face, such as its brows, lips and beard, by which a guessed pose can be checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.mesh import smoothstep, unit
from ..imaging.lighting import harmonics
from ..imaging.picture import matte
from ..model.morphable import MorphableModel
from ..system.parallel import each
from ..values.observation import Observation
from .terms.appearance import GRAZING, BlurredPhoto, skin_samples
from .visibility import VisibilityBuffer

CHANNELS = np.array([[0, 1], [2, -2]])  # maps red and blue to brightness and lip redness
STRONGEST = 0.5  # in log colour: clipped here, so that no one dark patch decides the likeness
DARKEST = 0.005  # in linear light: added before the logarithm, which would magnify the noise in black


@dataclass(frozen=True)
class Markings:
    values: np.ndarray  # (N, 2) at the skin's samples, less what smooth lighting explains
    trust: np.ndarray  # (N, 1)

    @staticmethod
    def seen(observation: Observation, visibility: VisibilityBuffer) -> Markings:
        points, blurred = skin_samples(visibility.space.model), BlurredPhoto(observation, visibility)
        positions, normals = points.at(visibility.vertices), unit(points.at(visibility.normals))
        pixels = visibility.camera.project(positions)
        trust = smoothstep(*GRAZING, visibility.clear_view(positions, normals))
        trust = (trust * blurred.picture.usable(pixels))[:, None]
        seen = blurred.colours(pixels)  # on dark skin, highlights outshine all markings
        colours, light = np.log(matte(seen[:, :1], seen[:, 1:]) + DARKEST) @ CHANNELS.T, harmonics(normals)
        shading = light @ np.linalg.lstsq(light * trust, colours * trust, rcond=None)[0]
        return Markings((colours - shading).clip(-STRONGEST, STRONGEST), trust)

    def likeness(self, other: Markings) -> float:
        """Return the correlation of two sets of markings, weighted by where both are visible."""
        both = self.trust * other.trust
        first, second = (
            np.sqrt(both) * (values - (both * values).sum(0) / (both.sum() + 1e-9))
            for values in (self.values, other.values)
        )
        return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))


def markings_of(buffers: Sequence[VisibilityBuffer], observations: Sequence[Observation]) -> Markings:
    """The mean of the markings in these views, each weighted by how well it shows them."""
    views = each(lambda view: Markings.seen(observations[view], buffers[view]), range(len(observations)))
    trust = np.sum([view.trust for view in views], axis=0)
    return Markings(np.sum([view.values * view.trust for view in views], axis=0) / trust.clip(1e-6), trust.clip(0, 1))


def usual_markings(model: MorphableModel) -> Markings:
    """The markings of the average face, for when no photo shows this face from the front."""
    albedo = skin_samples(model).at(model.colour_mean)
    colours = np.log(matte(albedo[:, :1], albedo[:, 1:]) + DARKEST) @ CHANNELS.T
    return Markings((colours - np.median(colours, axis=0)).clip(-STRONGEST, STRONGEST), np.ones((len(albedo), 1)))
