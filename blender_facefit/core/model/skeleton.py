"""A head's joints, and how its skin is bound to them. Needs numpy alone.

A model that brings its own, as FLAME does, keeps them. Any other gets them from its parts and its jaw key. Sizes are
metres in model space, where every model has its eyes in the same place, and were chosen by eye on posed heads.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..geometry.mesh import similarity, smoothstep
from ..geometry.products import mix, squared_distances
from ..values.landmarks import EYE_RINGS, INNER_CORNER
from .morphable import BONES, JAW_KEY, MorphableModel, Part, Skeleton
from .openings import EYES, eye_centres, lids_of, sphere

NECK, HEAD, JAW, *EYE_BONES = BONES
PARENTS = {HEAD: NECK, JAW: HEAD, **dict.fromkeys(EYE_BONES, HEAD)}
# These are the mean head's pivots: the base of the neck, and the joint under the skull, just below the ear canals.
PIVOTS = {NECK: (0, -0.15, -0.01), HEAD: (0, -0.045, 0.0)}
PIVOT_REACH_M = 0.08  # A joint follows the skin within about this distance.
# The skull's base is a plane from nape to throat, y = height + slope * z. Weights blend from head to neck across it.
BASE_HEIGHT_M, BASE_SLOPE, NECK_BLEND_M = -0.098, -0.55, (0.018, -0.05)
JAW_STILL_M = 0.004  # Skin that the jaw's rotation moves less than this gives no evidence of its weight.
LID_SHARES = (0.55, 0.4)  # the eye bone's weights at the middle of the upper and the lower lid
CARRIERS, CARRY_SOFTNESS_M = 600, 0.008


@lru_cache(maxsize=2)
def skeleton_of(model: MorphableModel) -> Skeleton:
    """Return the model's own skeleton, or derive one with only the bones that the model has parts for."""
    if model.skeleton:
        return model.skeleton
    skin = model.parts == Part.SKIN
    joints = {name: _regressor(model.mean, skin, np.array(pivot)) for name, pivot in PIVOTS.items()}
    heights = model.mean[:, 1] - BASE_HEIGHT_M - BASE_SLOPE * model.mean[:, 2]
    weights = {NECK: smoothstep(*NECK_BLEND_M, heights) * skin}
    if jaw := _jaw(model):
        joints[JAW], weights[JAW] = _regressor(model.mean, skin, jaw[0]), jaw[1] * (1 - weights[NECK])
    for side, name in enumerate(EYE_BONES if model.has_eyeballs else ()):
        ball = model.parts == EYES[side]
        joints[name] = _regressor(model.mean, ball, sphere(model.mean[ball])[0])
        weights[name] = np.maximum(ball, _lid_weights(model, side))
    weights[HEAD] = (1 - np.sum([*weights.values()], 0)).clip(0)
    return Skeleton(tuple(joints), np.array([*joints.values()]), np.array([weights[name] for name in joints]))


def joints_of(model: MorphableModel, neutral: np.ndarray) -> dict[str, np.ndarray]:
    bones = skeleton_of(model)
    joints = dict(zip(bones.names, bones.joints(neutral)))
    if model.has_eyeballs and not model.skeleton:  # Use the exact pivots of the eyeLook keys, for any fitted eyeball.
        joints |= dict(zip(EYE_BONES, eye_centres(model, neutral)))
    return joints


def _regressor(mean: np.ndarray, among: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    """Return the smoothest (V,) weights r over the vertices in `among` such that r @ [mean, 1] = [pivot, 1]."""
    nearness = among * np.exp(-((mean - pivot) ** 2).sum(1) / PIVOT_REACH_M**2)
    rows = np.c_[mean, np.ones(len(mean))]
    return nearness * (rows @ np.linalg.solve((rows.T * nearness) @ rows, np.r_[pivot, 1]))


def _jaw(model: MorphableModel) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the hinge about which the jaw key turns the lower teeth, and the jaw bone's (V,) skin weights."""
    if not model.has_arkit_keys:
        return None
    mean, moves = model.mean.astype(float), model.expressions[model.expression_names.index(JAW_KEY)]
    lower = (model.parts == Part.TEETH) & (np.linalg.norm(moves, axis=1) > JAW_STILL_M)
    if not lower.any():
        return None
    _, rotation, _ = similarity(mean[lower], (mean + moves)[lower])
    turn = rotation - np.eye(3)
    # The hinge is the fixed point in the side view: turn @ (teeth - hinge) = the teeth's displacement.
    hinge = np.r_[0, mean[lower, 1:].mean(0) - np.linalg.solve(turn[1:, 1:], moves[lower, 1:].mean(0))]
    rigid = (mean - hinge) @ turn.T
    shares = ((moves * rigid).sum(1) / ((rigid * rigid).sum(1) + JAW_STILL_M**2)).clip(0, 1)
    return hinge, np.where(model.parts == Part.TEETH, lower, shares * ~np.isin(model.parts, [*EYES, Part.SOCKET]))


def _lid_weights(model: MorphableModel, side: int) -> np.ndarray:
    """Return the eye bone's (V,) lid weights: largest in the middle and 0 at the corners, which the skull anchors."""
    lids, weights = lids_of(model)[side], np.zeros(len(model.mean))
    corners = model.landmarks.at(model.mean, model.triangles)[EYE_RINGS[1 - side, [0, INNER_CORNER]], 0]
    along = (model.mean[lids.rows, 0] - corners.mean()) / (np.ptp(corners) / 2)
    weights[lids.rows] = (1 - along**2).clip(0) * np.dot(LID_SHARES, lids.weights)
    return weights


def carried(model: MorphableModel, neutral: np.ndarray, points: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Return (J, N) skin weights for points off the skin. Each copies the weights of its root vertex. A point whose
    root is -1 hangs free, and is blended between the head and neck bones like the skin near it."""
    bones = skeleton_of(model)
    skin = np.flatnonzero(model.parts == Part.SKIN)
    skin = skin[model.regions["face"][skin] < 0.5]
    skin = skin[:: len(skin) // CARRIERS + 1]
    pulls = CARRY_SOFTNESS_M**2 / (squared_distances(neutral[skin], points) + CARRY_SOFTNESS_M**2)
    pulls *= pulls * pulls
    neck = mix(bones.weights[None, bones.names.index(NECK), skin].astype(np.float32), pulls)[0] / pulls.sum(0)
    free = np.array([{NECK: neck, HEAD: 1 - neck}.get(name, 0 * neck) for name in bones.names])
    return np.where(roots >= 0, bones.weights[:, roots], free)
