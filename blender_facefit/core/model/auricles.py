"""Finds the auricles: the outer ears without the skull around them."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..geometry.mesh import smoothstep
from ..geometry.smoothing import NEAR_M, SmoothMesh
from .derived import kept_on_disk
from .morphable import MorphableModel

FOLDED = (0.06, 0.14)  # Skin counts as folded as its normal's distance from the local mean crosses this range.


@lru_cache(maxsize=2)
@kept_on_disk
def auricles(model: MorphableModel) -> np.ndarray:
    """Return (V,) weights for the folded part of the model's ear region."""
    mesh = SmoothMesh(model.mean, model.triangles)
    folded = mesh.blur(np.linalg.norm(mesh.normals - mesh.blur(mesh.normals, NEAR_M), axis=1), NEAR_M)
    return model.regions["ears"] * smoothstep(*FOLDED, folded)
