"""What a smile is, from people photographed both at rest and smiling. Part of `calibrate.py`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from blender_facefit.core.fit.terms.landmarks import ON_OUTLINE, landmark_points
from blender_facefit.core.fit.terms.smile import alignment_weights, upright
from blender_facefit.core.model import calibration
from blender_facefit.core.model.importers.smiles import SOFT, descriptors
from blender_facefit.core.model.importers.source import Source
from blender_facefit.core.model.morphable import MorphableModel
from blender_facefit.core.model.openings import close_lips
from tools.train.landmark_errors import twins
from tools.train.smile_capture import Smile

LANDMARK_NOISE_M = 0.001
# What the reader must not take for a smile, and how much of each to expect.
OTHER_EXPRESSIONS = ("jaw", "mouthPucker", "mouthFunnel", "mouthLowerDown", "mouthUpperUp", "eye", "brow")
EXPRESSION_SPREAD, IDENTITY_SPREAD, TURN_SPREAD = 0.15, 0.5, 0.1
BROAD_PERCENTILE = 95
BROAD_WEIGHT = 0.85  # the smile keys' weight in such a broad smile, which leaves room for a laugh
MODES, CLEAR_SMILE = 20, 0.3  # Only smiles with this weight or more count for the modes.


def no_shapes() -> dict[str, np.ndarray]:
    """Smile shapes that change no key, to start from."""
    return {"places": np.zeros((4, 7), np.float32), "moves": np.zeros((1, 4, 3), np.int16)}


def shapes(source: Source, model: MorphableModel, smiles: Sequence[Smile], *, is_last: bool) -> dict[str, np.ndarray]:
    """Return the mean smile as a correction to the keys of `source`, and the modes of people's own smiles. `smiles`
    were captured with `model`. Each person also counts as their mirror image.

    The first pass sets the keys' range. The last keeps it, so that its weights hold, and adds the folds."""
    keys = model.smile_keys
    weights = np.tile([np.mean([pose.expression[keys] for pose in smile.poses.values()]) for smile in smiles], 2)
    moves, folds = (
        np.concatenate([values, values[:, model.mirror] * [-1, 1, 1]])
        for values in map(np.array, zip(*((smile.residual, smile.folds) for smile in smiles)))
    )
    # This is a ratio of means. A regression would be biased, since an error in a weight goes into the residual.
    clear = weights > CLEAR_SMILE
    mean = moves[clear].sum(0) / weights[clear].sum()
    apart = (moves - weights[:, None, None] * mean)[clear].reshape(clear.sum(), -1)
    _, sizes, modes = np.linalg.svd(apart, full_matrices=False)
    modes = (sizes[:, None] * modes)[:MODES].reshape(MODES, -1, 3) / np.linalg.norm(weights[clear])
    mean += is_last * np.average(folds, 0, weights**2)
    # ARKit's smile keeps the lips together, and other keys part them.
    rest, scale = (
        close_lips(model, model.mean),
        1 if is_last else np.percentile(weights, BROAD_PERCENTILE) / BROAD_WEIGHT,
    )
    key = close_lips(model, rest + scale * (model.expressions[keys].sum(0) + mean)) - rest
    table = calibration.quantised(np.concatenate([(key - source.expressions[keys].sum(0))[None], scale * modes]))
    kept = np.isin(source.parts, SOFT) & table.any((0, 2))
    return {"places": descriptors(source)[kept].astype(np.float32), "moves": table[:, kept]}


def blind_reader(marks: np.ndarray) -> dict[str, np.ndarray]:
    """One that sees no smile, to start from."""
    none = np.zeros(0)
    return {
        "landmarks": marks,
        "weights": np.zeros(2 * len(marks)),
        "offset": np.zeros(()),
        "names": none,
        "usual": none,
        "covariance": np.zeros((0, 0)),
    }


def reader(model: MorphableModel, samples: Sequence[tuple[np.ndarray, np.ndarray]]) -> dict[str, np.ndarray]:
    """The usual smile as blend shapes with their covariance, and a linear map from landmarks to its width. Each sample
    is a photo's landmarks and its expression, which is zero at rest."""
    points = landmark_points(model)
    marks, expressions = points.at(model.mean), np.array([expression for _, expression in samples])
    moves = points.at(model.expressions.transpose(1, 2, 0))
    names = model.expression_names
    other_side = [names.index(n.replace("Left", "Right") if "Left" in n else n.replace("Right", "Left")) for n in names]
    usual = (expressions.mean(0) + expressions.mean(0)[other_side]).clip(0)
    usual[[name.startswith(("eyeLook", "jawLeft", "jawRight", "mouthLeft", "mouthRight")) for name in names]] = 0
    direction = (moves @ usual)[~ON_OUTLINE].ravel()
    widths = (direction @ moves[~ON_OUTLINE].reshape(len(direction), -1) @ expressions.T) / (direction @ direction)
    broad = np.percentile(widths[widths != 0], BROAD_PERCENTILE)
    usual, widths = usual * broad, widths / broad
    apart = (expressions - np.outer(widths, usual))[widths > CLEAR_SMILE]
    apart = np.vstack([apart, apart[:, other_side]]) * (usual > 0)
    spread = apart.T @ apart / (2 * (widths[widths > CLEAR_SMILE] ** 2).sum())

    faces = np.array([upright(landmarks, marks) for landmarks, _ in samples])
    faces = np.concatenate([faces, faces[:, twins(marks)] * [-1, 1]]).reshape(2 * len(faces), -1)
    widths, centred = np.tile(widths, 2), faces - faces.mean(0)
    depth = marks[:, 2] - np.average(marks[:, 2], weights=alignment_weights(marks))
    others = np.vstack(
        [
            EXPRESSION_SPREAD * moves[:, :2, [n.startswith(OTHER_EXPRESSIONS) for n in names]].transpose(2, 0, 1),
            IDENTITY_SPREAD * points.at(model.identity.transpose(1, 2, 0))[:, :2].transpose(2, 0, 1),
            TURN_SPREAD * depth[:, None] * np.eye(2)[:, None],
        ]
    ).reshape(-1, faces.shape[1])
    covariance = centred.T @ centred / len(faces) + others.T @ others + LANDMARK_NOISE_M**2 * np.eye(faces.shape[1])
    weights = np.linalg.solve(covariance, centred.T @ widths / len(faces))
    weights /= np.polyfit(widths, centred @ weights, 1)[0]  # a regression shrinks; a width should not
    offset = -np.median(faces[widths == 0] @ weights)
    return {
        "landmarks": marks,
        "weights": weights,
        "offset": offset,
        "names": np.array(names),
        "usual": usual,
        "covariance": spread,
        "moves": moves @ usual,
    }
