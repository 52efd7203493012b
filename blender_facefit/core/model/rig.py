"""What an animator needs of a head: shape keys that suit its shape, and named regions. Needs numpy alone."""

from __future__ import annotations

import numpy as np

from ..geometry.camera import rotation_matrix
from ..geometry.mesh import smoothstep
from ..values.results import ModelPose, Pose
from .morphable import MorphableModel, Part
from .openings import COLUMNS, EYES, Opening, lids_of, sphere

# Degrees about +X and +Y by which a full key turns the left eye.
GAZES = {"Up": (-18, 0), "Down": (22, 0), "In": (0, -25), "Out": (0, 25)}
LID_THICKNESS_M = 0.001
UPPER_LID_SHARE = 0.85  # the upper lid's share in closing the gap that a blink leaves
BLINK_GAINS = (0.2, 1.5)
# Trackers send a squint and a look down along with a blink, so neither may lower the upper lid much further.
LID_DROPS = {"eyeSquint": 0.0, "eyeLookDown": 0.35}


def vertex_groups(model: MorphableModel) -> dict[str, np.ndarray]:
    """Return (V,) weights by vertex group name. A group that would be empty is left out."""
    parts = {"Eye.L": Part.EYE_LEFT, "Eye.R": Part.EYE_RIGHT, "Teeth": Part.TEETH, "Tongue": Part.TONGUE}
    groups = {name.capitalize(): weights for name, weights in model.regions.items()}
    groups |= {name: (model.parts == part).astype(np.float32) for name, part in parts.items()}
    return {name: weights for name, weights in groups.items() if weights.any()}


def model_pose(model: MorphableModel, pose: Pose) -> ModelPose:
    return ModelPose(pose.camera, pose.expression)


def shape_keys(model: MorphableModel, neutral: np.ndarray, smile: np.ndarray | None = None) -> np.ndarray:
    """(E, V, 3) offsets from `neutral`, in the order of `model.expression_names`.

    They are the model's own, at this head's size, with the person's (V, 3) correction to the `smile`. Those with
    ARKit's names also turn this head's eyeballs about their centres, keep its lids outside them, and close the lids in
    a blink."""
    size = np.float32(np.sqrt(sum(map(np.var, neutral.T)) / sum(map(np.var, model.mean.T))))
    offsets = model.expressions * size
    if smile is not None:
        offsets[model.smile_keys] += model.smile_shares[..., None] * smile
    keys = dict(zip(model.expression_names, offsets))
    for eye, side, outwards in zip(EYES, ("Left", "Right"), (1, -1)):
        ball = np.flatnonzero(model.parts == eye)
        if not len(ball) or f"eyeBlink{side}" not in keys:
            continue
        (centre, radius), lids = sphere(neutral[ball]), lids_of(model)[EYES.index(eye)]
        rest = neutral[lids.rows] - centre
        _shut(keys[f"eyeBlink{side}"], lids, rest)
        for start, share in LID_DROPS.items():
            key = keys[start + side]
            falling = np.flatnonzero(key[:, 1] < 0)
            key[falling] *= 1 - (1 - share) * smoothstep(0, -LID_THICKNESS_M / 10, key[falling, 1:2])
        for name, key in keys.items():
            if name.startswith(("eye", "cheekSquint", "mouthSmile")) and name.endswith(side):
                pitch, yaw = GAZES.get(name.removeprefix("eyeLook").removesuffix(side), (0, 0))
                turn = rotation_matrix(np.radians([pitch, outwards * yaw, 0]))
                key[ball] = (neutral[ball] - centre) @ (turn.T - np.eye(3))
                key[lids.rows, 2] += _clearance(rest, key[lids.rows], radius)
    return offsets


def posed(
    model: MorphableModel, neutral: np.ndarray, expression: np.ndarray, smile: np.ndarray | None = None
) -> np.ndarray:
    """Return the head's vertices with its shape keys at these weights, as a finished head's `Pose` holds them."""
    return neutral + np.einsum("e,evc->vc", expression.astype(np.float32), shape_keys(model, neutral, smile))


def smiling(model: MorphableModel, expression: np.ndarray, smile: np.ndarray) -> np.ndarray:
    """Return the (V, 3) part of the person's correction to the `smile` that shows at these weights."""
    return (expression[model.smile_keys].astype(np.float32) @ model.smile_shares)[:, None] * smile


def _shut(blink: np.ndarray, lids: Opening, rest: np.ndarray) -> None:
    """Make the blink key shut the eye: scale it, which keeps the model's smooth lid, then close the remaining gaps."""
    before, after = (lids.gaps(points)[COLUMNS // 4 : -COLUMNS // 4] for points in (rest, rest + blink[lids.rows]))
    blink *= np.clip(np.median(before / (before - after).clip(1e-4)), *BLINK_GAINS)
    blink[lids.rows, 1] += lids.closing(rest + blink[lids.rows], UPPER_LID_SHARE)


def _clearance(rest: np.ndarray, moves: np.ndarray, radius: float) -> np.ndarray:
    """Return how far forwards each of N lid points must move to clear the eyeball, whose centre is the origin."""
    before, length = (np.sqrt(np.einsum("nc,nc->n", vectors, vectors)) for vectors in (rest, moves))
    moved, travel = rest + moves, smoothstep(0, 0.004, length)
    # A shape key interpolates along the chord and not the arc, so a lid that travels far needs extra clearance.
    wanted = np.minimum(before + 0.6 * LID_THICKNESS_M * travel, radius + LID_THICKNESS_M * (1 + travel))
    depth = np.sqrt((wanted**2 - moved[:, 0] ** 2 - moved[:, 1] ** 2).clip(0))
    return (depth - moved[:, 2]).clip(0) * smoothstep(0.2 * radius, 0.5 * radius, rest[:, 2])
