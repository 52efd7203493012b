"""Where one photo's landmarks put the edges of the lids and lips."""

from __future__ import annotations

import numpy as np

from ...geometry.camera import Camera, face_axes, view_direction
from ...geometry.mesh import smoothstep
from ...imaging.lips import traced_landmarks
from ...values.landmarks import EYE_RINGS, INNER_CORNER
from ...values.observation import Observation
from ..terms.landmarks import usable_landmarks

OPEN_M = (0.003, 0.0045)  # an eye's height by its landmarks: under the first it is shut, and over the second open
FAR_SIDE = (-0.75, -0.45)  # sines of the turn between which the far half of the face fades in


def openness(heights: np.ndarray) -> np.ndarray:
    return smoothstep(*OPEN_M, heights)


class Rims:
    """One photo's lid and lip landmarks, in metres on the face, along the face's right and down axes in the image."""

    def __init__(self, seen: Observation, camera: Camera, marks: np.ndarray) -> None:
        """`marks` are the head's own (478, 3) landmarks."""
        assert seen.landmarks is not None
        self._camera, self._axes = camera, face_axes(camera)
        self.places = traced_landmarks(seen) @ self._axes.T
        upper, lower = EYE_RINGS[:, :INNER_CORNER:-1], EYE_RINGS[:, 1:INNER_CORNER]
        self.heights = (self.places[lower, 1] - self.places[upper, 1]).max(1)  # (2,) the height of each eye's opening
        # The net never quite closes an eye.
        self.places[upper] += (1 - openness(self.heights))[:, None, None] * (self.places[lower] - self.places[upper])
        facing = smoothstep(*FAR_SIDE, view_direction(camera)[0] * np.sign(marks[:, 0]))
        self.trust = facing * usable_landmarks(seen)

    def project(self, points: np.ndarray) -> np.ndarray:
        return self._camera.project(points) @ self._axes.T

    def offsets(self, marks: np.ndarray) -> np.ndarray:
        return self.places - self.project(marks)
