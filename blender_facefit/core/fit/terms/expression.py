"""Which expressions are likely.

A blend shape can mimic a feature of the face, and one that differs between two photos can mimic depth. So the prior is
heavy-tailed: a face counts as at rest, and as the same in all photos, until one of the few expressions that landmarks
tell reliably says otherwise. Only then are the other blend shapes let go.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from ...model.morphable import MorphableModel
from .smile import smile_covariance, usual_smile

# The expressions that landmarks tell reliably, and how much each one says that the rest of the face is moving too.
RELIABLE = {
    "mouthSmile": 1.0,
    "jawOpen": 2.0,
    "mouthPucker": 0.5,
    "mouthUpperUp": 0.5,
    "mouthLowerDown": 0.5,
    "browOuterUp": 0.2,
    "browDown": 0.2,
    "eyeBlink": 0.0,
}
SIDEWAYS = ("jawLeft", "jawRight", "mouthLeft", "mouthRight", "eyeLookIn", "eyeLookOut")
CONJUGATE = {"eyeLookInLeft": "eyeLookOutRight", "eyeLookOutLeft": "eyeLookInRight"}
# Standard deviations of an ARKit weight.
ANY_EXPRESSION = 0.25
AT_REST, BETWEEN_PHOTOS, NEGATIVE = 0.015, 0.01, 0.015
RESTLESS = {
    "eyeLookIn": 0.1,
    "eyeLookOut": 0.1,
    "eyeLook": 0.04,
    "eyeBlink": 0.03,
}  # These keys differ between photos even when the face is at rest.
UNNOTICED = 0.1  # a weight this small is within the landmarks' errors
NARROW_EYES = 0.5  # A blink weight this small may just be the shape of the eyes.
FOLLOWING = 0.15  # how far the other blend shapes move along with a reliable one
UNLIKE_STUDIO = 0.2  # the share of that which is added to the learned smiles' spread, since those were all posed
SIDES_ALIKE = 0.85  # correlation between the left and right halves of an expression
RARE = (*SIDEWAYS, "jawForward", "cheekPuff", "tongueOut")
RARE_FOLLOWING = FOLLOWING / 4  # these seldom come with another expression
NOTICED_VARIANCE = 0.5  # A moving key's variance grows by this share of its squared weight.
FIRST_ACTIVITY = 0.5  # the activity assumed before any expression has been estimated


@dataclass(frozen=True)
class _Kinds:
    unit: float  # an ARKit weight of 1, in the model's coefficients
    twins: np.ndarray  # each expression's twin on the other side of the face, or itself
    reliable: np.ndarray  # NaN for the others
    restless: np.ndarray
    unnoticed: np.ndarray
    following: np.ndarray


def by_name(model: MorphableModel, values: dict[str, float], default: float) -> np.ndarray:
    """(E,) for each key, the value of the first entry that its name starts with."""
    names = model.expression_names
    return np.array([next((v for start, v in values.items() if name.startswith(start)), default) for name in names])


@lru_cache(maxsize=2)
def _kinds(model: MorphableModel) -> _Kinds:
    names, table = model.expression_names, partial(by_name, model)
    swapped = [name.replace("Left", "Right") if "Left" in name else name.replace("Right", "Left") for name in names]
    pairs = np.array([names.index(name if name.startswith(SIDEWAYS) else twin) for name, twin in zip(names, swapped)])
    following = table(dict.fromkeys(RARE, RARE_FOLLOWING), FOLLOWING)
    if not model.has_arkit_keys:  # a statistical basis: any of its modes may be reliable
        return _Kinds(
            1 / ANY_EXPRESSION, pairs, np.ones(len(names)), np.zeros(len(names)), table({}, UNNOTICED), following
        )
    return _Kinds(
        1.0, pairs, table(RELIABLE, np.nan), table(RESTLESS, 0), table({"eyeBlink": NARROW_EYES}, UNNOTICED), following
    )


def twins(model: MorphableModel) -> np.ndarray:
    return _kinds(model).twins


def partners(model: MorphableModel) -> list[int]:
    """Return the index of the key that each key moves with: its mirror twin, or for gaze the conjugate key."""
    names = model.expression_names
    return [names.index(CONJUGATE.get(name, names[twin])) for name, twin in zip(names, twins(model))]


def shape_key_prior(model: MorphableModel, spreads: np.ndarray, spreads_apart: np.ndarray) -> np.ndarray:
    """Return the (2E, E) whitening matrix for weights with (E,) standard deviations `spreads`, and `spreads_apart`
    between partners. It suits a head of known shape, where an expression cannot mimic a feature."""
    same = np.eye(len(spreads))
    return np.vstack([same / spreads, (same - same[partners(model)]) / spreads_apart[:, None] / np.sqrt(2)])


def _spread(kinds: _Kinds, weights: np.ndarray, floor: float, unnoticed: np.ndarray | float) -> np.ndarray:
    """(E,) standard deviations, which are wider for the blend shapes that the last round found moving."""
    level = np.abs(weights + weights[kinds.twins]) / 2 / kinds.unit
    noticed = np.where(np.isnan(kinds.reliable), 0, level**3 / (level**2 + unnoticed**2))
    activity = np.nanmax(np.append(noticed * kinds.reliable, 0))
    variance = floor**2 + kinds.restless**2 + (kinds.following * activity) ** 2 + NOTICED_VARIANCE * noticed**2
    return kinds.unit * np.sqrt(variance)


def expression_precision_root(model: MorphableModel, expression: np.ndarray | None, smile: float) -> np.ndarray:
    """Return the (E, E) whitening matrix for an expression's difference from the usual smile of this width. If
    `expression` is None, any reliable expression is allowed."""
    kinds = _kinds(model)
    if expression is None:
        spread = kinds.unit * np.where(
            np.isnan(kinds.reliable), np.hypot(kinds.following * FIRST_ACTIVITY, kinds.restless), ANY_EXPRESSION
        )
    else:
        added = (expression.clip(0) if model.has_arkit_keys else expression) - smile * usual_smile(model)
        unlearned = kinds.unit * kinds.following * smile * (UNLIKE_STUDIO if model.has_arkit_keys else 1)
        spread = np.hypot(_spread(kinds, added, AT_REST, kinds.unnoticed), unlearned)
    each = np.arange(len(spread))
    correlation = np.eye(len(spread))
    correlation[each, kinds.twins] = np.where(kinds.twins == each, 1, SIDES_ALIKE)
    return np.linalg.inv(
        np.linalg.cholesky(correlation * np.outer(spread, spread) + smile**2 * smile_covariance(model))
    )


def likeness_weights(model: MorphableModel, expression: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Return (E,) inverse standard deviations for the difference between a photo's expression and the usual one."""
    return 1 / _spread(_kinds(model), expression - usual, BETWEEN_PHOTOS, UNNOTICED)
