"""ICT-FaceKit (USC Institute for Creative Technologies, MIT licence), learned from scans."""

from __future__ import annotations

import re
from collections import defaultdict

import numpy as np

from ...geometry.mesh import smoothstep
from ...system import assets
from ..morphable import Part
from .source import Rectangle, Source, fit_into, keep_faces, moved, read_vertices, read_wavefront, with_eyeballs

METRES_PER_UNIT = 0.01
EYE_HEIGHT_M = 0.036
IDENTITY_MODES = 100
LOWER_LIP_RANGE = 1.6  # The kit's own key lowers the lip by only 6 mm, and a laugh bares more of the teeth.
# The kit's mouthUpperUp wrinkles the nose too, which makes a smile a snarl. It is faded out over these heights.
SNEER_CM = (0.6, -2.6)
NEUTRAL = "generic_neutral_mesh"
# Vertex ranges, from the kit's own documentation.
FACE, BACK, MOUTH, SOCKETS = range(9409), range(9409, 11248), range(11248, 13294), range(13294, 14062)
GUMS, TEETH, LEFT_SCLERA, RIGHT_SCLERA = (
    range(14062, 17039),
    range(17039, 21451),
    range(21451, 22221),
    range(23021, 23791),
)
TONGUE = np.r_[16318:16566, 16611:17039]
PIECES: tuple[tuple[range, Part, Rectangle], ...] = (
    (FACE, Part.SKIN, (0, 0.25, 0.72, 1)),
    (BACK, Part.SKIN, (0.72, 0.5, 1, 1)),
    (MOUTH, Part.MOUTH, (0.25, 0.125, 0.375, 0.25)),
    (SOCKETS, Part.SOCKET, (0, 0.125, 0.25, 0.25)),
    (GUMS, Part.MOUTH, (0.4, 0, 0.65, 0.25)),
    (TEETH, Part.TEETH, (0.72, 0, 1, 0.28)),
    (LEFT_SCLERA, Part.EYE_LEFT, (0, 0, 1, 1)),
    (RIGHT_SCLERA, Part.EYE_RIGHT, (0, 0, 1, 1)),
)


def _arkit_name(name: str) -> str:
    """The kit splits two of ARKit's shapes into halves, and writes the side as a suffix."""
    if name.startswith(("browInnerUp", "cheekPuff")):
        return name[:-2]
    return re.sub("_L$", "Left", re.sub("_R$", "Right", name))


def gums(source: Source) -> np.ndarray:
    """Return the (V,) mask of the gums in `read_source`'s mesh, where they count as the lining of the mouth."""
    return (source.parts == Part.MOUTH) & (np.arange(len(source.parts)) >= GUMS.start)


def read_source() -> Source:
    shapes = {}
    for name, content in assets.ict_files():
        if name.endswith(".obj"):
            stem = name.removesuffix(".obj")
            shapes[stem] = read_vertices(content).astype(np.float32)
            if stem == NEUTRAL:
                mesh = read_wavefront(content)
    mean = shapes.pop(NEUTRAL)
    identity = np.array([shapes.pop(f"identity{mode:03}") - mean for mode in range(IDENTITY_MODES)])
    expressions: dict[str, np.ndarray] = defaultdict(lambda: np.zeros_like(mean))
    for name in sorted(shapes):
        if not name.startswith(("Pupil", "cheekRaiser")):  # ARKit has neither
            expressions[_arkit_name(name)] += shapes[name] - mean
    for side in ("Left", "Right"):
        expressions[f"mouthLowerDown{side}"] *= LOWER_LIP_RANGE
        expressions[f"mouthUpperUp{side}"] *= smoothstep(*SNEER_CM, mean[:, 1:2])
    # The kit has no tongueOut: stretch the tongue forwards from its root. Centimetres.
    expressions["tongueOut"][TONGUE] = smoothstep(4, 9, mean[TONGUE, 2:]) * np.array([0, -0.3, 3.2])

    parts = np.zeros(len(mean), np.uint8)
    kept = np.zeros(len(mesh.faces), bool)
    uvs = mesh.uv_points[np.where(mesh.uv_faces < 0, mesh.uv_faces[:, :1], mesh.uv_faces)]
    last_corner, back_material = mesh.faces.max(1), mesh.groups == "M_BackHead"
    for vertices, part, tile in PIECES:
        parts[vertices] = part
        faces = np.isin(last_corner, vertices)
        if part == Part.SKIN:  # the two UV tiles share the vertices on their border
            faces = (last_corner < BACK.stop) & (back_material == (vertices is BACK))
        uvs[faces] = fit_into(uvs[faces], tile)
        kept |= faces
    parts[TONGUE] = Part.TONGUE
    source = Source(mean, identity, np.array([*expressions.values()]), tuple(expressions), mesh.faces, uvs, parts)
    return with_eyeballs(moved(keep_faces(source, kept), METRES_PER_UNIT, np.eye(3), np.array([0, -EYE_HEIGHT_M, 0])))
