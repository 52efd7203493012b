"""The neutral head, and what may be expected where on it. Zones are (V,) weights from 0 to 1."""

from __future__ import annotations

import numpy as np

from ..geometry.mesh import smoothstep, unit
from ..model.morphable import MorphableModel, Part
from ..values.landmarks import EYE_RINGS, INNER_LIPS, NOSE_BASE
from .atlas import atlas_of
from .shadows import light_transfer
from .smoothing import NEAR_M, SmoothMesh

BROWS = np.array([70, 63, 105, 66, 107, 46, 53, 52, 65, 55, 300, 293, 334, 296, 336, 276, 283, 282, 295, 285])
POINT_OF_CHIN = 199


class Surface(SmoothMesh):
    def __init__(self, model: MorphableModel, vertices: np.ndarray) -> None:
        super().__init__(vertices, model.triangles)
        self.model, self.atlas = model, atlas_of(model)
        self.marks = model.landmarks.at(self.vertices, model.triangles)
        self.has_eyeballs = model.has_eyeballs
        self.rounded_normals = self.blur(self.normals, NEAR_M)
        cloud = self.atlas.spread(self.vertices)[::2, ::2][self.atlas.inside[::2, ::2]]
        self.transfer = light_transfer(self.vertices, unit(self.rounded_normals), cloud)

        face, ears, scalp, lips = (model.regions[name] for name in ("face", "ears", "scalp", "lips"))
        self.skin = (model.parts == Part.SKIN).astype(np.float32)
        # The ears proper: the folded part of the model's ear region.
        folded = self.blur(np.linalg.norm(self.normals - self.rounded_normals, axis=1), NEAR_M)
        self.auricles = ears * smoothstep(0.06, 0.14, folded)
        self.from_face = self.distance(self.vertices[face > 0.5][::3])
        self.from_ears = self.distance(self.vertices[self.auricles > 0.5][::3])
        # Where hair grows: the scalp, carried on up to the ears.
        around_ears = self.average(scalp[:, None], (1 - ears) ** 2, NEAR_M, 1e-9)[:, 0]
        self.hairy = smoothstep(0.1, 0.9, around_ears) * smoothstep(0.001, 0.006, self.from_ears) * self.skin
        # Where to measure the hair's colour: away from the forehead and the ears.
        self.crown = scalp * (0.02 + smoothstep(0.005, 0.035, self.from_face) * smoothstep(0.01, 0.03, self.from_ears))

        # Where most people show plain skin; and where nearly all do, whatever their beard, fringe or collar.
        features = smoothstep(0.012, 0.007, self.distance(self.marks[np.r_[BROWS, EYE_RINGS.ravel()]], 0.012))
        across, height = np.abs(self.vertices[:, 0]), self.vertices[:, 1] - self.marks[NOSE_BASE, 1]
        self.plain = (1 - np.maximum(lips, features)) * self.skin * (1 - scalp)
        self.bare = self.plain * face * smoothstep(0.05, 0.035, np.abs(height - 0.04)) * smoothstep(0.062, 0.05, across)

        # The lower face outside the mouth; and its rim, where a jaw that is a little too wide takes in the collar.
        from_mouth = self.distance(self.marks[INNER_LIPS])
        self.jowls = smoothstep(0.03, 0.015, height) * smoothstep(0.015, 0.025, from_mouth) * (across > 0.025) * face
        beyond = self.vertices[(face < 0.5) & (self.skin > 0) & (from_mouth > 0.025)]
        self.jaw = smoothstep(0.01, -0.005, height) * smoothstep(0.028, 0.018, self.distance(beyond[::2]))
        self.chin = self.skin * (np.linalg.norm(self.vertices - self.marks[POINT_OF_CHIN], axis=1) < 0.018)
        # The skin that borders on the teeth and on the whites of the eyes.
        from_eyes = self.distance(self.marks[EYE_RINGS.ravel()], 0.005) if self.has_eyeballs else 1
        self.rims = smoothstep(0.0045, 0.003, np.minimum(from_mouth, from_eyes))
