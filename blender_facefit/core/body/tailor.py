"""Cuts a sweater, trousers and shoes from MakeHuman's tights, and saves them with the hands as the body's templates.

The tights are a helper mesh that follows every body shape and has no anatomical detail. No skin lies under the clothes,
so nothing can poke through them, and deleting them leaves nothing to see. Lengths were chosen by eye.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from ..geometry.mesh import smoothstep, triangulate, unit, vertex_normals
from ..model.importers.source import Source, fit_into, subdivide
from ..model.library import load_model
from ..model.neck import edge_loops
from ..system.atomic import replacing
from ..values.errors import FaceFitError
from . import makehuman, template
from .figure import COLLAR_M
from .humanoid import BONES, SIDES
from .template import BodyTemplate, Surface

# The heights at which the base mesh is cut, on its front midline and in its own units.
NECKLINE, WAISTLINE = 5.62, 1.0
EASE_M = {Surface.TOP: 0.005, Surface.TROUSERS: 0.004, Surface.SHOES: 0.006}  # the room between skin and cloth
DRAPE_STEPS = {Surface.TOP: 30, Surface.TROUSERS: 60, Surface.SHOES: 25}
WEIGHT_BLURS = 4  # Cloth bends more softly than skin.
TROUSER_LEG_RADIUS_M = 0.058
# A hem's rings: how far each lies beyond the garment's edge, and its size as a share of that edge's.
WAISTBAND = ((0.004, 0.985), (0.008, 0.985), (0.042, 0.985), (0.046, 0.98), (0.04, 0.8))
CUFF = ((0.002, 0.96), (0.004, 0.96), (0.02, 0.97), (0.023, 0.94), (0.016, 0.3))
CUFF_BACK_M = 0.012  # The sleeve is shortened, so that its cuff ends before the hand widens.
TROUSER_HEM = ((0.032, 1.12), (0.035, 1.1), (0.025, 0.4))
TUCKED_IN = ((0.03, 0.85),)
NECK_LIFT_M = 0.008  # The head's rim lies this far above the tights' neckline.
BUST_DEPTH_M = 0.21  # below the neckline


@dataclass(frozen=True)
class Piece:
    """A mesh of quads in all the template's shapes."""

    shapes: np.ndarray  # (S, V, 3)
    weights: np.ndarray  # (J, V)
    faces: np.ndarray  # (F, 4)
    uvs: np.ndarray  # (F, 4, 2)
    surfaces: np.ndarray  # (F,)

    @property
    def triangles(self) -> np.ndarray:
        return self.faces.ravel()[triangulate(self.faces)]


def prepare() -> Path:
    """Make the templates' file, unless it is there and whole."""
    path = template.prepared_path()
    try:
        template.load("full"), template.load("bust")
    except FaceFitError:
        bodies = makehuman.read_bodies()
        made = {"full": _full(bodies), "bust": _bust(bodies)}
        arrays = {f"{kind}_{each.name}": getattr(made[kind], each.name) for kind in made for each in fields(made[kind])}
        with replacing(path) as draft:
            np.savez(draft, **arrays)
    return path


def _full(bodies: makehuman.Bodies) -> BodyTemplate:
    bodies = makehuman.posed(bodies, makehuman.T_POSE)
    top, trousers, shoes = _garments(bodies)
    wrist = np.abs(bodies.bones[0, BONES.index("LeftHand"), 0, 0])
    beyond = (np.abs(bodies.shapes[0, bodies.mesh.faces, 0]) > wrist - 0.022).all(1)
    hands = _cut(bodies, (bodies.mesh.groups == "body") & beyond, Surface.HANDS)
    return _template(bodies, top, [trousers, shoes, hands], shoes)


def _bust(bodies: makehuman.Bodies) -> BodyTemplate:
    bodies = makehuman.posed(bodies, makehuman.ARMS_DOWN)
    top, _, shoes = _garments(bodies)
    levels = top.shapes[:, _neckline(top), 1].mean(1, keepdims=True) - BUST_DEPTH_M
    top = _kept(top, ((top.shapes[..., 1] - levels).mean(0)[top.faces] > 0.003).any(1))
    top.shapes[..., 1] = np.maximum(top.shapes[..., 1], levels + 0.001)
    for loop in _borders(top)[1:]:
        top.shapes[:, loop, 1] = levels
        ring = top.shapes[:, loop]
        top = _extruded(top, loop, [0.001 * ring + 0.999 * ring.mean(1, keepdims=True)], Surface.TOP)
    return _template(bodies, top, [], shoes)


def _template(bodies: makehuman.Bodies, top: Piece, others: list[Piece], shoes: Piece) -> BodyTemplate:
    """Join the pieces, and give the top a collar. It has no size until `figure.dressed` fits it to a neck."""
    neckline, count = _neckline(top), top.shapes.shape[1]
    whole = _joined([_extruded(top, neckline, [top.shapes[:, neckline]] * (len(COLLAR_M) - 1), Surface.TRIM), *others])
    collar = np.r_[neckline, count + np.arange(len(neckline) * (len(COLLAR_M) - 1))].reshape(len(COLLAR_M), -1)
    middles = top.shapes[:, neckline].mean(1, keepdims=True) + np.array([0, NECK_LIFT_M, 0])
    return BodyTemplate(
        shapes=(whole.shapes - middles).astype(np.float32),
        bones=(bodies.bones - middles[:, None]).astype(np.float32),
        soles=shoes.shapes[..., 1].min(1) - middles[:, 0, 1],
        faces=whole.faces.astype(np.int32),
        uvs=whole.uvs.astype(np.float32),
        surfaces=whole.surfaces.astype(np.uint8),
        weights=whole.weights.astype(np.float16),
        collar=collar,
        neck=edge_loops(load_model(template.MODEL)),
    )


def _garments(bodies: makehuman.Bodies) -> tuple[Piece, Piece, Piece]:
    mesh = bodies.mesh
    tights, islands = mesh.groups == "helper-tights", mesh.uv_islands()
    suit = islands == np.bincount(islands[tights]).argmax()
    feet = tights & ~suit
    upper, torso = (
        _above(mesh.vertices, mesh.faces, suit, WAISTLINE),
        ~_above(mesh.vertices, mesh.faces, suit, NECKLINE),
    )

    trousers = _widened(_draped(_cut(bodies, suit & ~upper, Surface.TROUSERS)), bodies.bones)
    waist, *ankles = _borders(trousers)
    trousers = _hemmed(trousers, waist, (0, 1, 0), TUCKED_IN, Surface.TROUSERS)
    for ankle in ankles:
        trousers = _hemmed(trousers, ankle, (0, -1, 0), TROUSER_HEM, Surface.TROUSERS)

    top = _draped(_cut(bodies, upper & torso, Surface.TOP))
    for loop in _borders(top)[1:]:
        x = top.shapes[0, loop, 0].mean()
        if abs(x) < 0.1:
            band = slice(top.shapes.shape[1], None)
            top = _hemmed(_over(top, loop, trousers), loop, (0, -1, 0), WAISTBAND, Surface.TRIM)
            # The waistband is skinned as the trousers under it are, or a raised hip would poke through it.
            shares = cdist(trousers.shapes.mean(0), top.shapes[:, band].mean(0)) ** -6
            top.weights[:, band] = trousers.weights @ (shares / shares.sum(0))
        else:
            forearm = np.diff(bodies.bones[0, BONES.index(f"{SIDES[int(x < 0)]}ForeArm")], axis=0)[0]
            top.shapes[:, loop] -= CUFF_BACK_M * unit(forearm)
            top = _hemmed(top, loop, unit(forearm), CUFF, Surface.TRIM)

    shoes = _draped(_cut(bodies, feet, Surface.SHOES))
    heights = shoes.shapes[..., 1]
    heights[:] = np.maximum(heights, heights.min(1, keepdims=True) + 0.012)  # a flat sole
    return _subdivided(top), _subdivided(trousers), shoes


def _cut(bodies: makehuman.Bodies, chosen: np.ndarray, surface: Surface) -> Piece:
    mesh = bodies.mesh
    uvs = mesh.uv_points[mesh.uv_faces]
    piece = _kept(Piece(bodies.shapes, bodies.weights, mesh.faces, uvs, np.full(len(uvs), surface)), chosen)
    return replace(piece, uvs=fit_into(piece.uvs, (0.05, 0.05, 0.95, 0.95)))


def _kept(piece: Piece, chosen: np.ndarray) -> Piece:
    used, faces = np.unique(piece.faces[chosen], return_inverse=True)
    return Piece(
        piece.shapes[:, used], piece.weights[:, used], faces.reshape(-1, 4), piece.uvs[chosen], piece.surfaces[chosen]
    )


def _joined(pieces: list[Piece]) -> Piece:
    starts = np.cumsum([0, *(piece.shapes.shape[1] for piece in pieces)])
    return Piece(
        np.concatenate([piece.shapes for piece in pieces], 1),
        np.concatenate([piece.weights for piece in pieces], 1),
        np.concatenate([piece.faces + start for piece, start in zip(pieces, starts)]),
        np.concatenate([piece.uvs for piece in pieces]),
        np.concatenate([piece.surfaces for piece in pieces]),
    )


def _sides(faces: np.ndarray) -> np.ndarray:
    """Return the (4F, 2) half-edges."""
    return np.stack([faces, np.roll(faces, -1, 1)], -1).reshape(-1, 2)


def _above(vertices: np.ndarray, faces: np.ndarray, among: np.ndarray, height: float) -> np.ndarray:
    """Return a mask of the faces above the edge loop that crosses the front midline nearest to `height`."""
    sides = _sides(faces[among])
    half_edges = {(a, b): row for row, (a, b) in enumerate(sides.tolist())}
    starts, steps = vertices[sides[:, 0]], vertices[sides[:, 1]] - vertices[sides[:, 0]]
    crossing = (np.abs(starts[:, 0]) < 1e-4) & (starts[:, 2] > 0.3) & (unit(steps)[:, 0] > 0.7)
    loop = [int(np.where(crossing, np.abs(starts[:, 1] - height), np.inf).argmin())]

    def following(row: int) -> int:
        return row - row % 4 + (row + 1) % 4

    while (row := following(half_edges[tuple(sides[following(loop[-1]), ::-1])])) != loop[0]:
        loop.append(row)
    cut = {*loop, *(half_edges[tuple(sides[row, ::-1])] for row in loop)}
    pairs = [(row, half_edges[b, a]) for (a, b), row in half_edges.items() if (b, a) in half_edges and row not in cut]
    links = sparse.coo_matrix((np.ones(len(pairs)), np.transpose(pairs) // 4), (among.sum(),) * 2)
    labels, above = connected_components(links)[1], np.zeros(len(faces), bool)
    above[among] = labels == labels[loop[0] // 4]  # Seen from the front, a face lies above its edge that runs along +X.
    return above


def _borders(piece: Piece) -> list[np.ndarray]:
    """Return the vertices of each open border in the direction of its faces, the highest border first."""
    sides = set(map(tuple, _sides(piece.faces).tolist()))
    after, loops = {a: b for a, b in sorted(sides) if (b, a) not in sides}, []
    while after:
        loop = [next(iter(after))]
        while (vertex := after.pop(loop[-1])) != loop[0]:
            loop.append(vertex)
        loops.append(np.array(loop))
    return sorted(loops, key=lambda loop: -piece.shapes[0, loop, 1].mean())


def _neckline(top: Piece) -> np.ndarray:
    return _borders(top)[0]


def _draped(piece: Piece) -> Piece:
    """Let cloth bridge the body's hollows: Laplacian smoothing in which a vertex may only move outwards."""
    count, sides, triangles = piece.shapes.shape[1], _sides(piece.faces), piece.triangles
    surface, inner = Surface(piece.surfaces[0]), ~np.isin(np.arange(count), np.concatenate(_borders(piece)))[:, None]
    shapes = piece.shapes.copy()
    for shape in shapes:
        # Inverse lengths keep a dense patch of edges from holding the cloth back.
        pulls = 1 / np.linalg.norm(shape[sides[:, 0]] - shape[sides[:, 1]], axis=1)
        links = sparse.csr_matrix((pulls, sides.T), (count, count))
        links = sparse.diags(1 / np.asarray(links.sum(1)).ravel()) @ links
        for _ in range(DRAPE_STEPS[surface]):
            normals = vertex_normals(shape, triangles)
            shape += 0.7 * inner * normals * ((links @ shape - shape) * normals).sum(1, keepdims=True).clip(0)
        for _ in range(2):
            shape += 0.5 * inner * (links @ shape - shape)
        shape += EASE_M[surface] * vertex_normals(shape, triangles)
    weights = piece.weights.T
    for _ in range(WEIGHT_BLURS):
        weights = weights + 0.5 * inner * (links @ weights - weights)
    return replace(piece, shapes=shapes, weights=weights.T)


def _widened(trousers: Piece, bones: np.ndarray) -> Piece:
    """Let each trouser leg fall straight from the knee."""
    shapes = trousers.shapes.copy()
    for shape, ends in zip(shapes, bones):
        for side, sign in zip(SIDES, (1, -1)):
            knee, ankle = ends[BONES.index(f"{side}Leg")]
            rows = np.flatnonzero((sign * shape[:, 0] > 0) & (shape[:, 1] < knee[1] + 0.15))
            heights = shape[rows, 1:2]
            spokes = shape[rows] - ankle - (heights - ankle[1]) / (knee[1] - ankle[1]) * (knee - ankle)
            radii = np.linalg.norm(spokes, axis=1, keepdims=True)
            room = 0.008 * np.logaddexp(0, (TROUSER_LEG_RADIUS_M - radii) / 0.008)  # a soft maximum
            shape[rows] += unit(spokes) * room * smoothstep(knee[1] + 0.15, knee[1], heights)
    return replace(trousers, shapes=shapes)


def _over(top: Piece, edge: np.ndarray, trousers: Piece) -> Piece:
    """Level the top's lower edge and widen it, so that the waistband clears the hips."""
    shapes = top.shapes.copy()
    for shape, under in zip(shapes, trousers.shapes):
        level, middle = shape[edge, 1].mean() - 0.015, shape[edge].mean(0)
        hips = under[np.abs(under[:, 1] - level + 0.03) < 0.03] - middle
        outwards = unit((shape[edge] - middle) * [1, 0, 1])
        normals = unit(np.cross(np.roll(shape[edge], 1, 0) - np.roll(shape[edge], -1, 0), (0, 1, 0)))
        normals *= np.sign((normals * outwards).sum(1, keepdims=True))
        lacking = (hips @ normals.T).max(0) + 0.008 - ((shape[edge] - middle) * normals).sum(1)
        distances = np.linalg.norm(shape[:, None] - shape[edge], axis=2)
        shares = (distances + 0.01) ** -4
        at_edge = lacking.clip(0)[:, None] * normals + (level - shape[edge, 1:2]) * [0, 1, 0]
        moves = shares @ at_edge / shares.sum(1, keepdims=True)
        shape += moves * smoothstep(0.2, 0, distances.min(1, keepdims=True))
    return replace(top, shapes=shapes)


def _hemmed(piece: Piece, edge: np.ndarray, direction: tuple | np.ndarray, hem: tuple, surface: Surface) -> Piece:
    ring = piece.shapes[:, edge]
    middle = ring.mean(1, keepdims=True)
    rings = [middle + size * (ring - middle) + length * np.array(direction) for length, size in hem]
    return _extruded(piece, edge, rings, surface)


def _extruded(piece: Piece, edge: np.ndarray, rings: list[np.ndarray], surface: Surface) -> Piece:
    """Add a band of quads to a border for each of the (S, N, 3) rings. The new faces get a strip of UVs."""
    count, length = piece.shapes.shape[1], len(edge)
    rows = np.r_[edge, count + np.arange(length * len(rings))].reshape(-1, length)
    faces = np.concatenate([np.c_[np.roll(a, -1), a, b, np.roll(b, -1)] for a, b in pairwise(rows)])
    band, along = np.divmod(np.arange(len(faces)), length)
    uvs = np.stack([(along[:, None] + [1, 0, 0, 1]) / length, 0.04 * (band[:, None] + [0, 0, 1, 1]) / len(rings)], -1)
    return Piece(
        np.concatenate([piece.shapes, *rings], 1),
        np.concatenate([piece.weights, np.tile(piece.weights[:, edge], len(rings))], 1),
        np.concatenate([piece.faces, faces]),
        np.concatenate([piece.uvs, uvs]),
        np.concatenate([piece.surfaces, np.full(len(faces), surface)]),
    )


def _subdivided(piece: Piece) -> Piece:
    """Apply one Catmull-Clark step. The skin weights pass through it as if they were expressions."""
    weights, parts = np.repeat(piece.weights[..., None], 3, 2), np.zeros(piece.shapes.shape[1])
    fine = subdivide(Source(piece.shapes[0], piece.shapes, weights, (), piece.faces, piece.uvs, parts))
    return Piece(fine.identity, fine.expressions[..., 0], fine.faces, fine.uvs, np.repeat(piece.surfaces, 4))
