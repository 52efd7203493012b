"""The neutral head with its zones, such as scalp, bare skin and smile folds. A zone is (V,) weights from 0 to 1."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from ..geometry.mesh import smoothstep, unit, vertex_normals
from ..geometry.smoothing import NEAR_M, SmoothMesh
from ..imaging.shadows import light_transfer
from ..model.auricles import auricles
from ..model.morphable import MorphableModel, Part, Segment
from ..model.openings import EYES, lids_of, sphere
from ..model.rig import shape_keys, smiling
from ..values.landmarks import BROW_TOPS, BROWS, EYE_RINGS, INNER_LIPS, NOSE_BASE, NOSE_WINGS
from .atlas import atlas_of

# Lines of landmarks along which a smile folds the skin: from the nose past the mouth, and beside and under the eyes.
FOLDS = (
    [203, 206, 216, 212, 202, 210],
    [423, 426, 436, 432, 422, 430],
    [187, 192, 214, 207],
    [411, 416, 434, 427],
    [186, 57, 43],
    [410, 287, 273],
)
EYE_FOLDS = ([143, 111, 117, 118, 119], [372, 340, 346, 347, 348])
FOLD_REACH_M, EYE_FOLD_REACH_M, NOSE_WING_M = (0.014, 0.007), (0.011, 0.005), (0.003, 0.007)
STILL_M = 0.003  # An expression that moves the skin less than this does not change the shading.
LIP_LINE_M = (0.0014, 0.0004)  # distances from the line between the lips, seen from the front
MARGIN_M = (0.0022, 0.0012)  # A lid's moist margin fades in over these distances from the eyeball.


class Surface(SmoothMesh):
    def __init__(self, model: MorphableModel, vertices: np.ndarray) -> None:
        super().__init__(vertices, model.triangles)
        self.model, self.atlas = model, atlas_of(model)
        self.marks = model.landmarks.at(self.vertices, model.triangles)
        self.keys = shape_keys(model, self.vertices)
        self.has_eyeballs = model.has_eyeballs
        self.rounded_normals = self.blur(self.normals, NEAR_M)
        self.transfer = self._transfer(self.vertices, self.rounded_normals)

        face, ears, scalp, lips = (model.regions[name] for name in ("face", "ears", "scalp", "lips"))
        self.skin = (model.parts == Part.SKIN).astype(np.float32)
        self.auricles = auricles(model)
        self.from_face = self.distance(self.vertices[face > 0.5][::3])
        self.from_ears = self.distance(self.vertices[self.auricles > 0.5][::3])
        # Hair grows on the scalp, which is extended up to the ears.
        around_ears = self.average(scalp[:, None], (1 - ears) ** 2, NEAR_M, 1e-9)[:, 0]
        self.hairy = smoothstep(0.1, 0.9, around_ears) * smoothstep(0.001, 0.006, self.from_ears) * self.skin
        # The hair's colour is measured away from the forehead and the ears.
        self.crown = scalp * (0.02 + smoothstep(0.005, 0.035, self.from_face) * smoothstep(0.01, 0.03, self.from_ears))

        # Most people show skin in `plain`. Nearly all do in `bare`, whatever their beard, fringe or collar.
        features = smoothstep(0.012, 0.007, self.distance(self.marks[np.r_[BROWS.ravel(), EYE_RINGS.ravel()]], 0.012))
        across, height = np.abs(self.vertices[:, 0]), self.vertices[:, 1] - self.marks[NOSE_BASE, 1]
        self.plain = (1 - np.maximum(lips, features)) * self.skin * (1 - scalp)
        self.bare = self.plain * face * smoothstep(0.05, 0.035, np.abs(height - 0.04)) * smoothstep(0.062, 0.05, across)
        self.cheeks = (
            self.plain * face * smoothstep(0.02, 0.03, across) * smoothstep(0.04, 0.03, np.abs(height + 0.005))
        )

        # The eyes, nose and mouth have steep sides and sharp shadows of their own, which are part of a likeness.
        self.features = smoothstep(
            0.012, 0.004, self.distance(self.marks[np.r_[EYE_RINGS.ravel(), NOSE_WINGS, NOSE_BASE, INNER_LIPS]], 0.012)
        )
        self.off_face = smoothstep(0.005, 0.03, self.from_face)
        # Hair may hang over the forehead and the temples, and nowhere else off the scalp.
        fringe = smoothstep(0.001, 0.008, self.vertices[:, 1] - self.marks[BROW_TOPS, 1].mean())
        temples = smoothstep(0.054, 0.064, across) * smoothstep(-0.005, 0.015, height) * (1 - self.auricles)
        self.hairless = 1 - np.maximum.reduce([self.hairy, fringe, temples])
        self.back = smoothstep(0, -0.03, self.vertices[:, 2]) * smoothstep(0.06, 0.03, self.vertices[:, 1])
        self.earless = smoothstep(0.008, 0.016, self.from_ears)
        # These zones lie around the mouth. `jaw` is where a beard may be extended past what the photos show.
        from_mouth = self.distance(self.marks[INNER_LIPS])
        self.near_lips = smoothstep(0.01, 0.004, from_mouth)
        line = np.linspace(self.marks[INNER_LIPS], self.marks[np.roll(INNER_LIPS, 1)], 6).reshape(-1, 3)
        self.lip_line = (
            smoothstep(*LIP_LINE_M, cKDTree(line[:, :2]).query(self.vertices[:, :2])[0]) * self.near_lips * self.skin
        )
        self.lip_line *= smoothstep(
            0.002, 0.008, self.distance(self.marks[INNER_LIPS[[0, 10]]])
        )  # The line fades out at the corners, or the mouth would look wider.
        self.jaw = smoothstep(0.03, 0.01, height) * smoothstep(0.03, 0.012, self.from_face) * (1 - ears) * self.skin
        self.folds = np.maximum(self._along(FOLDS, FOLD_REACH_M), 0.7 * self._along(EYE_FOLDS, EYE_FOLD_REACH_M))
        self.folds *= (1 - lips) * smoothstep(*NOSE_WING_M, self.distance(self.marks[NOSE_WINGS]))
        self.folds *= model.segments != Segment.NOSE
        self.upper_margins, self.lower_margins = self._lids()
        # `rims` is the skin that borders the teeth and the whites of the eyes.
        from_eyes = self.distance(self.marks[EYE_RINGS.ravel()], 0.005) if self.has_eyeballs else 1
        self.rims = smoothstep(0.0045, 0.003, np.minimum(from_mouth, from_eyes))

    def _transfer(self, vertices: np.ndarray, normals: np.ndarray) -> np.ndarray:
        return light_transfer(
            vertices, unit(normals), self.atlas.spread(vertices)[::2, ::2][self.atlas.inside[::2, ::2]]
        )

    def transfer_when(self, posed: np.ndarray) -> np.ndarray:
        """Return the light transfer matrix of the posed head, since a smile or shut lids change the shading."""
        if (np.linalg.norm(posed - self.vertices, axis=1) * self.skin).max() < STILL_M:
            return self.transfer
        return self._transfer(posed, self.blur(vertex_normals(posed, self.model.triangles), NEAR_M))

    def _along(self, lines: Sequence[Sequence[int]], reach: tuple[float, float]) -> np.ndarray:
        points = [np.linspace(self.marks[line[:-1]], self.marks[line[1:]], 4).reshape(-1, 3) for line in lines]
        return smoothstep(*reach, self.distance(np.concatenate(points), reach[0]))

    def _lids(self) -> np.ndarray:
        """Return two zones: the moist margins of the upper and of the lower lids."""
        model, zones = self.model, np.zeros((2, len(self.vertices)), np.float32)
        if not self.has_eyeballs:
            return zones
        for eye, lids, ring in zip(EYES, lids_of(model), EYE_RINGS[::-1]):
            (centre, radius), (upper, lower) = sphere(self.vertices[model.parts == eye]), lids.weights
            edge = self.marks[np.r_[ring, ring[0]], :2]
            from_edge = cKDTree(np.linspace(edge[:-1], edge[1:], 8).reshape(-1, 2)).query(self.vertices[lids.rows, :2])[
                0
            ]
            moist = smoothstep(*MARGIN_M, np.linalg.norm(self.vertices[lids.rows] - centre, axis=1) - radius)
            moist *= smoothstep(*MARGIN_M, from_edge + MARGIN_M[1] / 2)
            zones[:, lids.rows] = moist * upper, moist * lower
        return zones

    def posed(self, expression: np.ndarray, smile: np.ndarray | None = None) -> np.ndarray:
        posed = self.vertices + np.tensordot(expression.astype(np.float32), self.keys, 1)
        return posed if smile is None else posed + smiling(self.model, expression, smile)
