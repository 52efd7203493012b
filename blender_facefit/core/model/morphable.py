"""The morphable model: a mean head, linear identity and expression bases, and what is known of its surface.

Lengths are metres. +Y is up, the face looks along +Z, and +X is the person's left. The origin lies inside the head,
level with the eyes.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from ..geometry.mesh import smoothstep, triangulate

JAW_KEY, SMILE_KEYS = "jawOpen", ("mouthSmileLeft", "mouthSmileRight")
SIDES_BLEND_M = 0.02  # A one-sided key fades out over this distance to either side of the midline.
BONES = ("Neck", "Head", "Jaw", "Eye.L", "Eye.R")


class Part(IntEnum):
    SKIN = 0
    EYE_LEFT = 1
    EYE_RIGHT = 2
    TEETH = 3
    TONGUE = 4
    MOUTH = 5  # gums and the lining of the mouth
    SOCKET = 6  # the lining behind the eyelids


class Segment(IntEnum):
    EYES = 0
    NOSE = 1
    MOUTH = 2
    SURROUND = 3


def side_shares(vertices: np.ndarray) -> np.ndarray:
    """Return (2, V) weights that split a displacement between a left and a right key."""
    left = smoothstep(-SIDES_BLEND_M, SIDES_BLEND_M, vertices[:, 0])
    return np.array([left, 1 - left], np.float32)


def mouth_opening(names: tuple[str, ...], partings: np.ndarray, gap_m: float) -> np.ndarray:
    """Return the (E,) least-norm expression that parts the lips by `gap_m`. `partings` is how far each mode parts them.
    A model with a jaw key uses only that key."""
    if JAW_KEY in names:
        partings = partings * (np.array(names) == JAW_KEY)
    return partings * gap_m / max(partings @ partings, 1e-12)


@dataclass(frozen=True)
class SurfacePoints:
    """Points on a mesh in barycentric coordinates, so that they follow any deformation."""

    triangles: np.ndarray  # (N,) rows of `MorphableModel.triangles`
    weights: np.ndarray  # (N, 3) barycentric

    def at(self, values: np.ndarray, triangles: np.ndarray) -> np.ndarray:
        """Interpolate per-vertex `values` (..., V, C) to (..., N, C)."""
        return np.einsum("...nkc,nk->...nc", values[..., triangles[self.triangles], :], self.weights)


@dataclass(frozen=True)
class Skeleton:
    """A joint regressor, which places the joints in any shape of the mesh, and the skin weights."""

    names: tuple[str, ...]  # a subset of `BONES`, in that order
    regressor: np.ndarray  # (J, V) each joint as a linear combination of the vertices
    weights: np.ndarray  # (J, V) each column sums to 1

    def joints(self, vertices: np.ndarray) -> np.ndarray:
        return np.einsum("jv,vc->jc", self.regressor, vertices)


@dataclass(frozen=True)
class Dentition:
    """Modelled teeth and gums, as a mesh of their own, for a model whose own teeth are two plain bands."""

    vertices: np.ndarray  # (N, 3) on the mean head
    faces: np.ndarray  # (F, 4)
    uvs: np.ndarray  # (N, 2) into the bands' part of the head's maps
    lower: np.ndarray  # (N,) bool: whether it is in the lower jaw
    # For each of the bands' vertices: its signed count of teeth from the midline, and its height in crowns.
    band_places: np.ndarray


@dataclass(frozen=True, eq=False)
class MorphableModel:
    name: str
    mean: np.ndarray  # (V, 3)
    identity: np.ndarray  # (K, V, 3), for coefficients drawn from N(0, 1)
    expressions: np.ndarray  # (E, V, 3)
    expression_names: tuple[str, ...]  # ARKit names mean weights in [0, 1]; any other name means N(0, 1)
    faces: np.ndarray  # (F, 4) quads; a triangle has -1 in its last column
    uvs: np.ndarray  # (F, 4, 2) for each corner, in one tile, v up, no overlap
    parts: np.ndarray  # (V,) Part
    segments: np.ndarray  # (V,) Segment; everything outside the eyes, nose and mouth is SURROUND
    regions: dict[str, np.ndarray]  # (V,) weights in [0, 1]: face, lips, eyelids, ears, scalp, neck
    mirror: np.ndarray  # (V,) the index of each vertex's mirror image
    landmarks: SurfacePoints  # MediaPipe's 478 points; the last ten are on the irises
    threshold_deg: float  # the normal distance above which a fit counts as failed
    colour_mean: np.ndarray  # (V, 3) albedo, linear RGB
    colour_modes: np.ndarray  # (C, V, 3), for coefficients drawn from N(0, 1)
    skeleton: Skeleton | None = None  # the source model's own skeleton, if any, with all of `BONES`
    # (S, V, 3) how one person's smile differs from the smile keys, for coefficients drawn from N(0, 1)
    smile_modes: np.ndarray = field(default_factory=lambda: np.zeros((0, 0, 3), np.float32))
    dentition: Dentition | None = None

    @property
    def has_arkit_keys(self) -> bool:
        """Whether the expressions are ARKit's named weights, and not a statistical basis."""
        return JAW_KEY in self.expression_names

    @property
    def has_eyeballs(self) -> bool:
        return bool((self.parts == Part.EYE_LEFT).any())

    @cached_property
    def triangles(self) -> np.ndarray:
        """(T, 3) vertex indices."""
        return self.faces.ravel()[triangulate(self.faces)]

    @cached_property
    def triangle_uvs(self) -> np.ndarray:
        """The (T, 3, 2) UVs of each triangle's corners."""
        return self.uvs.reshape(-1, 2)[triangulate(self.faces)]

    @cached_property
    def smile_keys(self) -> list[int]:
        """The indices of the left and the right smile key, if the model has ARKit's keys."""
        return [self.expression_names.index(name) for name in SMILE_KEYS if name in self.expression_names]

    @cached_property
    def smile_shares(self) -> np.ndarray:
        """For each of `smile_keys`, the (V,) share of a correction to the smile that it carries."""
        return side_shares(self.mean)[: len(self.smile_keys)]

    def shape(self, identity: np.ndarray) -> np.ndarray:
        """The neutral head, S = mean + sum(alpha_i * s_i)."""
        return self.mean + np.einsum("k,kvc->vc", identity.astype(self.identity.dtype), self.identity)

    def express(self, neutral: np.ndarray, expression: np.ndarray) -> np.ndarray:
        return neutral + np.einsum("e,evc->vc", expression.astype(self.expressions.dtype), self.expressions)
