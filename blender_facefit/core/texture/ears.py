"""Finds the ears in a photo. No landmark lies on them, so the head's own can be a finger's breadth off."""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry.camera import is_profile
from ..geometry.mesh import smoothstep
from ..imaging.lighting import LUMINANCE
from ..values.observation import Label
from .colour import logarithm
from .shot import PIXEL_M, Shot
from .surface import Surface

SHRINK = 2
STEP_M = SHRINK * PIXEL_M
SEARCH_M, TYPICAL_SHIFT_M = 0.026, 0.04
SCALES = ((0.8, 0.9), (1, 0.9), (0.8, 1), (1, 1), (1.2, 1), (0.9, 1.1), (1.1, 1.1), (1.3, 1.1), (1.1, 1.2), (1.3, 1.2))
EDGE_ON_M2 = 9e-4  # an ear that shows less than this is too easily confused with the cheek's outline
MATCH_SCORE = 0.8  # hair scores about 0.5, and a plain ear 1.2
REACH_M = 0.045
LABEL_WEIGHT = 1.6  # of the map of parts, against the edges and the hollows


def _directions(image: np.ndarray, floor: float) -> np.ndarray:
    """(h, w, 2) edges as doubled angles, which makes dark on light the same as light on dark."""
    image = cv2.GaussianBlur(image, (0, 0), 0.8)
    x, y = (np.atleast_3d(cv2.Sobel(image, -1, *order, scale=1 / 8)) for order in ((1, 0), (0, 1)))
    strength = (x * x + y * y).mean(-1, keepdims=True) + floor**2
    edges = np.dstack([(x * x - y * y).mean(-1), (2 * x * y).mean(-1)]) / strength
    return cv2.GaussianBlur(edges, (0, 0), 0.9)


def _search(shot: Shot, drawing: np.ndarray) -> tuple[np.ndarray, float]:
    """The (2, 3) map from the frame's pixels on the drawn ear to those on the photo's, and the score of that match.
    `drawing` has two channels: the ear's mask, and how open each pixel is to the light."""
    rows, columns = np.nonzero(drawing[..., 0] > 0.5)
    centre, half, search = np.array([columns.mean(), rows.mean()]), round(0.048 / STEP_M), round(SEARCH_M / STEP_M)
    up = shot.camera.project(np.array([[0, 0, 0], [0, 0.01, 0]]))
    down = (up[0] - up[1]) / np.linalg.norm(up[0] - up[1])
    axes = np.array([[down[1], -down[0]], down])

    def window(image: np.ndarray, reach: int, stretch: np.ndarray) -> np.ndarray:
        linear = SHRINK * np.linalg.inv(stretch)
        placing, flags = np.c_[linear, centre - linear @ [reach, reach]], cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        return cv2.warpAffine(image, placing, (2 * reach + 1,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    logs = logarithm(window(cv2.blur(shot.image, (3, 3)), half + search, np.eye(2)))
    ear = window(cv2.blur(shot.shows(Label.EARS).astype(np.float32), (3, 3)), half + search, np.eye(2))
    light = logs @ LUMINANCE
    light = np.tanh((light - cv2.GaussianBlur(light, (0, 0), 6)) / 0.15)
    evidence = np.dstack([_directions(logs, 0.025), LABEL_WEIGHT * ear, light]).astype(np.float32)
    offsets = np.arange(-search, search + 1) * STEP_M / TYPICAL_SHIFT_M
    best, found = -np.inf, np.eye(2, 3)
    for scales in SCALES:
        stretch = axes.T @ np.diag(scales) @ axes
        mask, open_ = cv2.split(window(drawing, half, stretch))
        edges = _directions(open_, 0.04) * cv2.dilate(mask, np.ones((3, 3)))[..., None]
        ring = cv2.dilate(mask, np.ones((9, 9))) - mask
        hollows = mask * (open_ - (mask * open_).sum() / mask.sum())
        template = np.dstack(
            [
                2 * edges / np.linalg.norm(edges, axis=-1).sum(),
                0.5 * mask / mask.sum() - 0.35 * ring / ring.sum(),
                0.6 * hollows / np.abs(hollows).sum(),
            ]
        )
        scores = cv2.matchTemplate(evidence, template.astype(np.float32), cv2.TM_CCORR)
        scores = scores - 0.5 * (offsets**2 + offsets[:, None] ** 2) - (np.log(scales) ** 2 @ [0.4, 2])
        _, score, _, place = cv2.minMaxLoc(scores)
        if score > best:
            best, found = score, np.c_[stretch, centre + SHRINK * (np.array(place) - search) - stretch @ centre]
    return found, best


def onto_ears(surface: Surface, shot: Shot) -> tuple[np.ndarray, np.ndarray]:
    """(V, 2) pixels to add to each vertex's projection, and (V,) belief: low on an ear that could not be found."""
    model, projected = surface.model, shot.camera.project(shot.vertices)
    moves, belief = np.zeros_like(projected), 1 - model.regions["ears"]
    for side in (1, -1):
        ear = model.regions["ears"] * (side * model.mean[:, 0] > 0)
        auricle = surface.auricles * (ear > 0)
        near = smoothstep(REACH_M, 0.003, surface.from_ears) * (side * model.mean[:, 0] > 0)
        if (auricle[model.triangles[shot.raster.triangles, 0]] > 0.5).sum() * PIXEL_M**2 < EDGE_ON_M2:
            belief += 0.6 * ear
            continue
        values = np.c_[auricle, auricle * (0.3 + surface.transfer.sum(1))]
        placing, score = _search(shot, shot.raster.image(shot.raster.interpolate(values[model.triangles])))
        if score > MATCH_SCORE:
            shifts = projected @ placing[:, :2].T + placing[:, 2] - projected
            shift = np.average(shifts, 0, auricle)
            # In a profile only the outline of the face holds the pose, so all behind it is off as the ear is.
            depth = (surface.marks[:, 2].max() - surface.vertices[:, 2]) / 0.11
            drift = is_profile(shot.camera) * (depth - 0.1).clip(0, 1)[:, None] * shift
            # Otherwise the skin around follows no further than it must, or the temples would move too.
            reach = 0.01 + 1.5 * PIXEL_M * float(np.linalg.norm(shift))
            moves += drift + (smoothstep(reach, 0.002, surface.from_ears) * (near > 0))[:, None] * (shifts - drift)
            belief += ear
        else:  # some of the ear may show, anywhere on the skull around
            belief *= 1 - smoothstep(0.1, 0.4, near) * (1 - model.regions["face"])
    return moves, belief
