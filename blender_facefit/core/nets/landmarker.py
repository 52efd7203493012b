"""478 points on a face, the same wherever the face is in the frame and however large or tilted."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ..imaging.resample import Window, look
from ..system import assets
from ..values.landmarks import COUNT, EYE_RINGS, INNER_CORNER
from .detector import Detector
from .net import run_tflite

# The net, its input size, then the names of the points and of the logit that a face is present.
MESH_NETS = {
    "face-mesh": (assets.FACE_MESH, 192, "conv2d_21", "conv2d_31"),
    "face-landmarker": (assets.FACE_LANDMARKER, 256, "Identity", "Identity_1"),
}
WINDOW_MARGIN = 1.5  # the window's size relative to the face, as the nets were trained
EYE_MARGIN = 2.3
# The iris net's first 16 points, for the eye on the image's left and then on its right. 0 and 8 are the corners.
EYELIDS = np.hstack([EYE_RINGS[:, : INNER_CORNER + 1], EYE_RINGS[:, :INNER_CORNER:-1]])
# Right, down, scale and turn of the windows whose results are averaged: a net's error changes with its window.
VARIATIONS = ((0.012, 0.007, 0.97, 0.0), (-0.012, 0.007, 1.0, 0.0), (0.0, -0.014, 1.03, 0.0))


@dataclass(frozen=True)
class Face:
    points: np.ndarray  # (468 or 478, 3)
    presence: float  # a logit: above 0, the net sees a face

    @property
    def yaw_deg(self) -> float:
        """Positive when the face points to the right of the image."""
        across = self.points[454] - self.points[234]
        return float(np.degrees(np.arctan2(across[2], np.hypot(*across[:2]))))

    @property
    def window(self) -> Window:
        """The square window, rolled with the face, in which the nets expect this face."""
        flat = self.points[:468, :2]
        across, down = flat[263] - flat[33], flat[152] - flat[10]
        # The eye line alone gives no roll in a side view, where it is short; the line from brow to chin does.
        roll = float(np.arctan2(across[1] - down[0], across[0] + down[1]))
        axes = Window(np.zeros(2), 1, roll).axes
        upright = flat @ axes.T
        low, high = upright.min(0), upright.max(0)
        return Window((low + high) / 2 @ axes, WINDOW_MARGIN * float((high - low).max()), roll)


def find_landmarks(pixels: np.ndarray, landmarker: str) -> np.ndarray | None:
    """Return the (478, 3) landmarks, as pixels and depth, of an image of one face, or None if there is no face."""
    with closing(Detector()) as detector:
        detections = detector.detect(pixels)
    for detection in detections:
        if face := locate(pixels, detection.window, landmarker):
            return refine(pixels, face, landmarker)
    return None


def locate(pixels: np.ndarray, window: Window, landmarker: str) -> Face | None:
    """The face in a roughly placed window, if the net still sees one after it has centred the window itself."""
    face = read_centred(pixels, window, landmarker)
    return face if face.presence > 0 else None


def read_centred(pixels: np.ndarray, window: Window, landmarker: str) -> Face:
    return read_face(pixels, read_face(pixels, window, landmarker).window, landmarker)


def refine(pixels: np.ndarray, face: Face, landmarker: str) -> np.ndarray:
    """Return a located face's (478, 3) landmarks, averaged over several slightly different windows."""
    window = read_face(pixels, face.window, landmarker).window
    points = np.mean([read_face(pixels, window.varied(*step), landmarker).points for step in VARIATIONS], axis=0)
    return with_irises(pixels, points, window.roll, VARIATIONS)


def read_face(pixels: np.ndarray, window: Window, landmarker: str) -> Face:
    net, size, *outputs = MESH_NETS[landmarker]
    points, presence = run_tflite(net, look(pixels, window, size), tuple(outputs))
    points = points.reshape(-1, 3) / size
    return Face(np.column_stack([window.to_image(points[:, :2]), points[:, 2] * window.side]), float(presence[0]))


def with_irises(pixels: np.ndarray, mesh: np.ndarray, roll: float, steps: Sequence[Sequence[float]]) -> np.ndarray:
    """Refine the eyelids of the 468 points and append each iris: its centre, right, top, left and bottom. The results
    are averaged over windows varied by `steps`."""
    if len(mesh) == COUNT:  # This landmarker has already found the irises.
        return mesh
    points = np.vstack([mesh, np.zeros((10, 3))])
    for eye, lids in enumerate(EYELIDS):
        outer, inner = mesh[lids[0]], mesh[lids[8]]
        window = Window((outer + inner)[:2] / 2, EYE_MARGIN * float(np.linalg.norm(outer - inner)), roll)
        found = np.mean([_eye(pixels, window.varied(*step), mirrored=eye == 1) for step in steps], axis=0)
        points[lids, :2] = found[:16]
        iris = slice(468 + 5 * eye, 473 + 5 * eye)
        points[iris, :2] = found[16:]
        points[iris, 2] = mesh[lids, 2].mean()
    return points


def _eye(pixels: np.ndarray, window: Window, mirrored: bool) -> np.ndarray:
    """Return an eye's (21, 2) lid and iris points. The net knows only one eye, so the other is mirrored for it."""
    seen = look(pixels, window, 64)
    outputs = ("output_eyes_contours_and_brows", "output_iris")
    lids, iris = (
        out.reshape(-1, 3)[:, :2] / 64 for out in run_tflite(assets.IRIS, seen[:, ::-1] if mirrored else seen, outputs)
    )
    if mirrored:
        return window.to_image(np.vstack([lids[:16], iris[[0, 3, 2, 1, 4]]]) * [-1, 1] + [1, 0])
    return window.to_image(np.vstack([lids[:16], iris]))
