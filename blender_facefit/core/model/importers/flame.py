"""FLAME (Li et al. 2017, Max Planck Institute for Intelligent Systems), from the .pkl that its makers hand out."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...geometry.camera import rotation_matrix
from ..morphable import BONES, Part, Skeleton
from .pickled import read_arrays
from .source import Source

ENTRIES = ("v_template", "shapedirs", "posedirs", "weights", "J_regressor", "kintree_table", "f")
IDENTITY_COLUMNS = 300  # of `shapedirs`; the expressions follow
ROOT, NECK, JAW, *EYES = range(5)
# The joints become linear modes like the expressions: the joints turned, the axis, and a standard deviation in radians.
JOINT_MODES = {
    "jawPitch": ([JAW], 0, 0.12),
    "jawYaw": ([JAW], 1, 0.02),
    "jawRoll": ([JAW], 2, 0.02),
    "neckPitch": ([NECK], 0, 0.1),
    "neckYaw": ([NECK], 1, 0.15),
    "neckRoll": ([NECK], 2, 0.05),
    "eyesPitch": (EYES, 0, 0.2),
    "eyesYaw": (EYES, 1, 0.3),
}


def read_source(path: Path, identity_modes: int, expression_modes: int) -> tuple[Source, Skeleton]:
    """With no UVs yet. The file is in metres, with +Y up and the face along +Z."""
    flame = read_arrays(path, ENTRIES)
    mean, modes = flame["v_template"], np.moveaxis(flame["shapedirs"], -1, 0)
    if flame["weights"].shape != (len(mean), 5) or len(modes) <= IDENTITY_COLUMNS:
        raise ValueError("it has not FLAME's five joints and 400 shapes")
    expressions = list(modes[IDENTITY_COLUMNS:][:expression_modes])
    names = [f"expression{index + 1:02}" for index in range(len(expressions))]
    for joints, axis, angle in JOINT_MODES.values():
        turns = np.zeros((5, 3))
        turns[joints, axis] = angle
        expressions.append(posed(flame, turns) - mean)

    on_eye = flame["weights"][:, EYES].sum(1) > 0.5
    parts = np.where(on_eye, np.where(mean[:, 0] > mean[:, 0].mean(), Part.EYE_LEFT, Part.EYE_RIGHT), Part.SKIN)
    faces = np.pad(flame["f"].astype(np.int32), ((0, 0), (0, 1)), constant_values=-1)
    uvs = np.zeros((len(faces), 4, 2))
    source = Source(mean, modes[:identity_modes], np.array(expressions), (*names, *JOINT_MODES), faces, uvs, parts)
    return source, _skeleton(flame)


def _skeleton(flame: dict[str, np.ndarray]) -> Skeleton:
    """FLAME's root carries the neck, and its neck joint the skull."""
    regressor = flame["J_regressor"] / flame["J_regressor"].sum(1, keepdims=True)  # so that joints shift with the mesh
    order = [ROOT, NECK, JAW, *sorted(EYES, key=lambda eye: -regressor[eye] @ flame["v_template"][:, 0])]
    return Skeleton(BONES, regressor[order].astype(np.float32), flame["weights"].T[order].astype(np.float32))


def posed(flame: dict[str, np.ndarray], turns: np.ndarray) -> np.ndarray:
    """The mean with its pose correctives, skinned to joints turned by (5, 3) rotation vectors.

    The skull, which follows the neck joint, is held still: in a fit it is the camera that moves.
    """
    rotations = np.array([rotation_matrix(turn) for turn in turns])
    pivots = flame["J_regressor"] @ flame["v_template"]
    moves = np.tile(np.eye(4), (5, 1, 1))
    for joint, (rotation, pivot) in enumerate(zip(rotations, pivots)):
        moves[joint, :3] = np.c_[rotation, pivot - rotation @ pivot]
        if joint != ROOT:
            moves[joint] = moves[int(flame["kintree_table"][0, joint])] @ moves[joint]
    moves = np.linalg.inv(moves[NECK]) @ moves
    corrected = flame["v_template"] + flame["posedirs"] @ (rotations[1:] - np.eye(3)).ravel()
    return np.einsum("vj,jab,vb->va", flame["weights"], moves[:, :3], np.c_[corrected, np.ones(len(corrected))])
