"""The face laid flat, so that any frame's skin can be compared with the same skin at rest.

The landmarker hardly follows the brows and cheeks, and its points shake. Optical flow on this chart does neither.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import csr_matrix
from scipy.spatial import Delaunay

from ..model.morphable import JAW_KEY
from ..values.landmarks import IRISES
from .follow import FrameObservation
from .landmark_rig import LandmarkRig

SKIN = np.arange(IRISES.min())  # the landmarks that are no iris
PIXEL_M = 0.001
AJAR = 0.1  # the jaw key's weight, so that each lip has an edge of its own
LIGHT_PX = 25  # Variation broader than this is taken for lighting and removed.
DARK_LEVEL = 10  # added before the logarithm, so that noise in the shadows does not count as detail
LEVELS = 200  # 8-bit levels per unit of log brightness, in the optical flow's input
PATCH_PX = 9


class Chart:
    def __init__(self, puppet: LandmarkRig) -> None:
        flat = puppet.points(AJAR * (np.array(puppet.names) == JAW_KEY))[SKIN, :2] * [1, -1]
        self._places = ((flat - flat.min(0)) / PIXEL_M).astype(np.float32)
        width, height = np.ceil(self._places.max(0)).astype(int) + 1
        grid, mesh = np.mgrid[:height, :width][::-1].reshape(2, -1).T, Delaunay(self._places)
        triangles = mesh.find_simplex(grid)
        shares = np.einsum("nij,nj->ni", mesh.transform[triangles, :2], grid - mesh.transform[triangles, 2])
        shares = np.c_[shares, 1 - shares.sum(1)] * (triangles >= 0)[:, None]
        entries = shares.ravel().astype(np.float32), mesh.simplices[triangles].ravel(), 3 * np.arange(len(grid) + 1)
        self._spreading, self._shape = csr_matrix(entries, (len(grid), len(SKIN))), (height, width)
        self._grid = grid.reshape(height, width, 2).astype(np.float32)

    def unwrap(self, observation: FrameObservation, pixels: np.ndarray, in_view: np.ndarray) -> Flat:
        """Unwrap the frame's skin onto the chart, given its landmarks at `pixels`."""
        window, side = observation.window, len(observation.grey)
        in_window = ((pixels[SKIN] - window.centre) @ window.axes.T / window.side + 0.5) * side - 0.5
        spread = (self._spreading @ np.c_[in_window, in_view[SKIN]].astype(np.float32)).reshape(*self._shape, 3)
        sources, cover = np.ascontiguousarray(spread[..., :2]), np.ascontiguousarray(spread[..., 2])
        levels = _remap(observation.grey, sources)
        logs = cv2.log(levels + np.float32(DARK_LEVEL))
        light = cv2.blur(logs * cover, (LIGHT_PX,) * 2) / (cv2.blur(cover, (LIGHT_PX,) * 2) + 1e-6)
        return Flat((logs - light) * (cover > 0), cover, sources)

    def follow(self, observation: FrameObservation, flat: Flat, at_rest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Track the resting face's landmarks by optical flow. Return their (468, 2) pixels in the frame, and the (468,)
        correlation of the skin around each with the skin at rest."""
        matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        matcher.setFinestScale(0)
        matcher.setPatchStride(5)
        matcher.setVariationalRefinementIterations(0)  # Refinement would smooth a raised brow away.
        detail = at_rest + flat.cover * (flat.detail - at_rest)
        images = [(LEVELS * image + 128).clip(0, 255).astype(np.uint8) for image in (at_rest, detail)]
        flow = matcher.calc(images[0], images[1], None)  # type: ignore[call-overload]
        moved = self._places + _sample(flow, self._places)
        cover = _sample((flat.cover > 0).astype(np.float32), moved)
        found = _sample(flat.sources * (flat.cover > 0)[..., None], moved) / np.maximum(cover, 1e-6)[:, None]
        lined_up = _remap(flat.detail, self._grid + flow)
        products = np.dstack([at_rest * lined_up, at_rest**2, lined_up**2]) * flat.cover[..., None]
        both, one, other = _sample(cv2.blur(products, (LIGHT_PX,) * 2), self._places).T
        alike = (cover > 0.5) * both / np.sqrt(one * other + 1e-12)
        return observation.window.to_image((found + 0.5) / len(observation.grey)), alike

    def sharpness(self, at_rest: np.ndarray) -> np.ndarray:
        """Return the (468, 2) RMS image gradient around each landmark, in x and y."""
        slopes = np.dstack([cv2.Sobel(at_rest, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1))])
        return np.sqrt(_sample(cv2.blur(slopes**2, (PATCH_PX,) * 2), self._places).clip(0))


@dataclass(frozen=True)
class Flat:
    detail: np.ndarray  # (h, w) the logarithm of the brightness, less the light's
    cover: np.ndarray  # (h, w) from 0, out of view, to 1
    sources: np.ndarray  # (h, w, 2) in the observation


def _sample(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    return _remap(image, places[None])[0]


def _remap(image: np.ndarray, sources: np.ndarray) -> np.ndarray:
    return cv2.remap(image, sources, np.empty(0), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
