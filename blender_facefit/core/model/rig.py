"""What an animator needs of a head: shape keys that suit its shape, named regions, and pivots. Needs numpy alone."""

from __future__ import annotations

import numpy as np

from .morphable import MorphableModel, Part

EYES = (Part.EYE_LEFT, Part.EYE_RIGHT)


def _sphere(points: np.ndarray) -> tuple[np.ndarray, float]:
    points = points.astype(float)
    solution = np.linalg.lstsq(np.c_[2 * points, np.ones(len(points))], (points**2).sum(1), rcond=None)[0]
    return solution[:3], float(np.sqrt(solution[3] + solution[:3] @ solution[:3]))


def eye_centres(model: MorphableModel, neutral: np.ndarray) -> np.ndarray:
    """(2, 3) pivots of the left and the right eyeball, for a model that has them."""
    return np.array([_sphere(neutral[model.parts == eye])[0] for eye in EYES])


def vertex_groups(model: MorphableModel) -> dict[str, np.ndarray]:
    """(V,) weights by name. A group that would be empty is left out."""
    parts = {"Eye.L": Part.EYE_LEFT, "Eye.R": Part.EYE_RIGHT, "Teeth": Part.TEETH, "Tongue": Part.TONGUE}
    groups = {name.capitalize(): weights for name, weights in model.regions.items()}
    groups |= {name: (model.parts == part).astype(np.float32) for name, part in parts.items()}
    return {name: weights for name, weights in groups.items() if weights.any()}


def shape_keys(model: MorphableModel, neutral: np.ndarray) -> np.ndarray:
    """(E, V, 3) offsets from `neutral`, in the order of `model.expression_names`."""
    return model.expressions.copy()
