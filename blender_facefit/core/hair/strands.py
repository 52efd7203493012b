"""Synthesises detail for hair that no photo shows, from patches of the photos rotated and smeared along the flow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import cKDTree

from ..geometry.mesh import smoothstep, unit
from ..imaging.picture import sample
from .sheet import normals_of

PATCH_M, SEED_SPACING_M, NEIGHBOURS = 0.006, 0.009, 3
GRAIN_M, COMBED_M = 0.0005, 0.004  # the scales at which a strand's edge and its direction are measured
STRAIGHT = (0.38, 0.62)  # the range of orientation coherence over which curls become strands
FALLING_M, GRAVITY = (0.03, 0.1), 1.5  # Hair turns to fall straight down over these distances below the whorl.
LONGEST_M = 0.016  # A straight strand is smeared this far in each direction.


@dataclass(frozen=True)
class Swatch:
    """The hair of one photo, in pixels of `pixel_m`."""

    detail: np.ndarray  # log brightness, less its local mean
    inside: np.ndarray  # metres to the nearest pixel that is no hair
    lines: np.ndarray  # (h, w, 2) the strands' direction as a doubled angle; the length is their coherence
    pixel_m: float


def directions(light: np.ndarray, hair: np.ndarray, pixel_m: float) -> np.ndarray:
    """The structure tensor's doubled angle, turned from across the strands to along them."""
    light = cv2.GaussianBlur(light, (0, 0), max(GRAIN_M / pixel_m, 0.6))
    x, y = (cv2.Sobel(light, -1, *order) * hair for order in ((1, 0), (0, 1)))
    tensor = cv2.stackBlur(
        cv2.merge([y * y - x * x, -2 * x * y, x * x + y * y]), (round(4 * COMBED_M / pixel_m) | 1,) * 2
    )
    *doubled, energy = cv2.split(tensor)
    return cv2.merge([axis / (energy + 1e-4) for axis in doubled])


def halved(doubled: np.ndarray) -> np.ndarray:
    """(..., 2, 2) the rotations by half the angles of (..., 2) vectors."""
    angles = np.arctan2(doubled[..., 1], doubled[..., 0]) / 2
    return np.stack([np.cos(angles), -np.sin(angles), np.sin(angles), np.cos(angles)], -1).reshape(*angles.shape, 2, 2)


def straightness(swatches: Sequence[Swatch]) -> float:
    """0 for cropped or tightly curled hair, and 1 for hair that lies in strands."""
    coherence = np.concatenate([[np.mean(STRAIGHT)], *(np.hypot(*s.lines[s.inside > COMBED_M].T) for s in swatches)])
    return float(smoothstep(*STRAIGHT, coherence.mean()))


def patched(swatch: Swatch, points: np.ndarray, frames: np.ndarray, texels: np.ndarray) -> np.ndarray:
    """Synthesise detail at (h, w, 3) `texels` from patches seeded at some of the `points`, whose (3, 2) `frames` run
    along and across the flow. The blend weights have unit L2 norm, which keeps the contrast where patches overlap."""
    rows, columns = np.nonzero(swatch.inside >= min(PATCH_M, 0.6 * swatch.inside.max()))
    flat, random = points.reshape(-1, 3), np.random.default_rng(0)
    order = random.permutation(len(flat))
    seeds = order[np.unique(np.floor(flat[order] / SEED_SPACING_M) @ [1, 2**10, 2**20], return_index=True)[1]]
    picks = random.integers(len(rows), size=len(seeds))
    lines = swatch.lines[rows[picks], columns[picks]]
    turns = halved(lines).swapaxes(-1, -2)
    placings = (frames.reshape(-1, 3, 2)[seeds] @ turns / swatch.pixel_m).astype(np.float32)
    starts = np.c_[columns, rows][picks] - np.einsum("nc,nck->nk", flat[seeds], placings)
    coarse = cv2.resize(texels, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    gaps, nearest = cKDTree(flat[seeds]).query(coarse, NEIGHBOURS + 1)
    weights = (1 - gaps[..., :-1] / gaps[..., -1:] + 1e-4) ** 2
    weights /= np.linalg.norm(weights, axis=-1, keepdims=True)
    total, size = np.zeros(texels.shape[:2], np.float32), texels.shape[1::-1]
    axes, starts = cv2.split(texels), starts.astype(np.float32)
    for rank in range(NEIGHBOURS):
        seed, weight = (
            cv2.resize(part[..., rank].astype(np.float32), size, interpolation=cv2.INTER_NEAREST)
            for part in (nearest, weights)
        )
        seed = seed.astype(int)
        places = [
            sum(axis * rates.take(seed) for axis, rates in zip(axes, placings[..., k].T)) + starts[:, k].take(seed)
            for k in (0, 1)
        ]
        total += weight * sample(swatch.detail, cv2.merge(places))
    return total


def drawn_out(values: np.ndarray, steps: np.ndarray, share: float) -> np.ndarray:
    """Line integral convolution (Cabral and Leedom 1993) of (h, w, C) values. `steps` are the texels that a metre along
    the flow spans. Each pass doubles the length."""
    grid = np.dstack(np.meshgrid(*(np.arange(count, dtype=np.float32) + 0.5 for count in values.shape[1::-1])))
    length = GRAIN_M
    while length < share * LONGEST_M:
        values = (sample(values, grid + length * steps) + sample(values, grid - length * steps)) / 2
        length *= 2
    return values


def tangents(points: np.ndarray, whorl: np.ndarray) -> np.ndarray:
    """Return (..., 3, 2) unit tangents along and across the default flow, which runs away from the whorl and down."""
    normals = normals_of(points)
    away = unit(points - whorl) + np.array([0, -GRAVITY, 0]) * smoothstep(*FALLING_M, whorl[1] - points[..., 1:2])
    along = unit(away - normals * (away * normals).sum(-1, keepdims=True))
    return np.stack([along, np.cross(normals, along)], -1)
