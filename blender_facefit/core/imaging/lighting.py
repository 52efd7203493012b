"""Second-order spherical-harmonic lighting, and sRGB. Needs numpy alone."""

from __future__ import annotations

from functools import cache

import numpy as np

LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)
SRGB_STEPS = 2**15  # the size of the linear-to-sRGB table, which has ten steps for each of the darkest levels


def harmonics(normals: np.ndarray) -> np.ndarray:
    """Return the (..., 9) basis, whose bands are not normalised. The shading is `harmonics(normals) @ lighting`."""
    x, y, z = np.moveaxis(normals, -1, 0)
    return np.stack([np.ones_like(x), x, y, z, x * y, x * z, y * z, x * x - y * y, 3 * z * z - 1], -1)


def harmonic_gradients(normals: np.ndarray) -> np.ndarray:
    """(N, 3, 9) derivatives of `harmonics` by the normal."""
    x, y, z = normals.T
    o, i = np.zeros_like(x), np.ones_like(x)
    rows = [[o, i, o, o, y, z, o, 2 * x, o], [o, o, i, o, x, o, z, -2 * y, o], [o, o, o, i, o, x, y, o, 6 * z]]
    return np.array(rows).transpose(2, 0, 1)


def to_linear(srgb: np.ndarray) -> np.ndarray:
    """Convert uint8 sRGB to linear floats."""
    levels = np.arange(256, dtype=np.float32) / 255
    return np.where(levels < 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4).take(srgb)


def to_srgb(linear: np.ndarray) -> np.ndarray:
    """Convert linear floats to uint8 sRGB."""
    return _levels().take((linear * np.float32(SRGB_STEPS) + np.float32(0.5)).clip(0, SRGB_STEPS).astype(np.int32))


@cache
def _levels() -> np.ndarray:
    linear = np.linspace(0, 1, SRGB_STEPS + 1)
    return np.rint(255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)).astype("u1")
