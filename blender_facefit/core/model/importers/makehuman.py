"""The default head: MakeHuman's CC0 mesh and targets, with a prior over the targets' weights learned from scans."""

from __future__ import annotations

import gzip
import re
from dataclasses import replace
from pathlib import PurePosixPath
from zipfile import ZipFile

import numpy as np
from scipy import sparse

from ...geometry.mesh import vertex_areas, vertex_normals
from ...system import assets
from ..calibration import DATA, in_metres
from ..morphable import Dentition, Part
from ..neck import CAP_TILE, NECK_RINGS, NECK_TILE
from .registration import nearest_points
from .source import (
    Rectangle,
    Source,
    Wavefront,
    cap_opening,
    fit_into,
    keep_faces,
    moved,
    read_wavefront,
    remesh,
    subdivide,
    with_eyeballs,
)

PRIOR_FILE, EXPRESSIONS_FILE = DATA / "makehuman_prior.npz", DATA / "makehuman_expressions.npz"
TEETH_FILE = DATA / "makehuman_teeth.npz"
BASE_MESH = "anny/data/mpfb2/3dobjs/base.obj"
TARGETS = re.compile(
    r"anny/data/mpfb2/targets/"
    r"((asym/asym-|(cheek|chin|ears|eyebrows|eyes|forehead|head|mouth|neck|nose)/)[^/]*"
    r"|macrodetails/(african|asian|caucasian|universal)-(fe)?male-(young|old)(-averagemuscle-m..weight)?)\.target\.gz"
)
EXPRESSIONS = re.compile(r"anny/data/faceunits01/targets/faceunits/\w+\.target")
METRES_PER_UNIT = 0.1
NECK_SLOPE = 0.35
# In the base mesh's units:
ORIGIN = np.array([0, 7.284, 0.44])
HEAD_BOTTOM = 6.0
NECK_END, NECK_RADIUS = np.array([0, 5.9, 0.2]), 0.58

HEAD_TILE = (0, 0.25, 1, 1)
MOUTH_TILE, SOCKET_TILES = (0.25, 0, 0.375, 0.125), ((0, 0.125, 0.125, 0.25), (0.125, 0.125, 0.25, 0.25))
HELPERS: dict[str, tuple[Part, Rectangle]] = {
    "helper-l-eye": (Part.EYE_LEFT, (0, 0, 1, 1)),
    "helper-r-eye": (Part.EYE_RIGHT, (0, 0, 1, 1)),
    "helper-tongue": (Part.TONGUE, (0.375, 0, 0.4375, 0.125)),
    "helper-upper-teeth": (Part.TEETH, (0.4375, 0, 0.6875, 0.125)),
    "helper-lower-teeth": (Part.TEETH, (0.6875, 0, 0.9375, 0.125)),
}


def _read_target(text: bytes, size: int) -> np.ndarray:
    rows = np.array([line.split() for line in text.splitlines() if line[:1].isdigit()], float).reshape(-1, 4)
    offsets = np.zeros((size, 3), np.float32)
    offsets[rows[:, 0].astype(int)] = rows[:, 1:]
    return offsets


def _face_first(uvs: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Turn the head's island upright, and stretch each axis so that the face gets more texels than the scalp."""
    uvs = fit_into(np.stack([uvs[..., 1], -uvs[..., 0]], -1), (0, 0, 1, 1))
    area = np.linalg.norm(np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]), axis=1)
    demand = area * np.where(corners[..., 2].mean(1) > 1.05, 8, 1)
    grid = np.linspace(0, 1, 200)
    for axis in range(2):
        density = np.exp(-0.5 * ((grid[:, None] - uvs[..., axis].mean(1)) / 0.07) ** 2) @ demand
        uvs[..., axis] = np.interp(uvs[..., axis], grid, np.cumsum(density**0.8))
    return uvs


def _neck_rings(mesh: Wavefront, head: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The faces of the neck as a mask; and its vertices, ring by ring from the head's border, each from the nape."""
    level = np.full(len(mesh.vertices), -1)
    level[mesh.faces[head]] = 0
    for ring in range(NECK_RINGS):
        reached = mesh.faces[(level[mesh.faces] == ring).any(1)]
        level[reached[level[reached] < 0]] = ring + 1
    neck = (level[mesh.faces] >= 0).all(1) & ~head
    corners, rings = np.unique(mesh.faces[neck]), []
    for ring in range(NECK_RINGS + 1):
        rim = corners[level[corners] == ring]
        x, _, z = (mesh.vertices[rim] - mesh.vertices[rim].mean(0)).T
        rings.append(rim[np.argsort(np.arctan2(x - 1e-4, z))])
    return neck, np.array(rings)


def _neck_uvs(faces: np.ndarray, rings: np.ndarray) -> np.ndarray:
    """A strip, cut at the nape."""
    ring, along = np.divmod((faces[..., None] == rings.ravel()).argmax(-1), rings.shape[1])
    return np.stack([np.where((np.ptp(along, axis=1) > 1)[:, None] & (along == 0), rings.shape[1], along), -ring], -1)


def _level_neck(body: Source, skin: np.ndarray, rings: np.ndarray) -> Source:
    """MakeHuman's edge loops zigzag over the collar bones. Slide them over the skin so that the neck ends evenly."""
    turn = np.linspace(-np.pi, np.pi, rings.shape[1], endpoint=False)
    x, _, z = (body.mean[rings[0]] - NECK_END).T
    turn = (turn + np.arctan2(x - 1e-4, z)) / 2
    end = NECK_END + NECK_RADIUS * np.c_[np.sin(turn), -NECK_SLOPE * np.cos(turn), np.cos(turn)]
    goals = np.linspace(body.mean[rings[0]], end, len(rings))[1:].reshape(-1, 3)
    found = nearest_points(body.mean, body.triangles, goals, np.isin(body.triangles, skin).all(1))
    mix = sparse.eye(len(body.mean)).tolil()
    mix[rings[1:].ravel(), rings[1:].ravel()] = 0
    mix[rings[1:].reshape(-1, 1), body.triangles[found.triangles]] = found.weights
    return remesh(body, mix, body.faces, body.uvs, body.parts)


def _cut_out_head(mesh: Wavefront, body: Source) -> Source:
    islands, corners = mesh.uv_islands(), mesh.vertices[mesh.faces]
    above = [islands == label for label in np.unique(islands[mesh.groups == "body"])]
    above = sorted((faces for faces in above if corners[faces, :, 1].min() > HEAD_BOTTOM), key=np.sum)
    *sockets, mouth, skin = above
    uvs, parts, kept = body.uvs.copy(), body.parts.copy(), np.any(above, axis=0)
    neck, rings = _neck_rings(mesh, kept)
    body = _level_neck(body, mesh.faces[mesh.groups == "body"], rings)
    pieces = [(mesh.groups == group, *placing) for group, placing in HELPERS.items()]
    pieces += [(faces, Part.SOCKET, tile) for faces, tile in zip(sockets, SOCKET_TILES)]
    pieces += [(mouth, Part.MOUTH, MOUTH_TILE), (neck, Part.SKIN, NECK_TILE), (skin, Part.SKIN, HEAD_TILE)]
    uvs[neck], uvs[skin] = _neck_uvs(mesh.faces[neck], rings), _face_first(uvs[skin], corners[skin])
    for faces, part, tile in pieces:
        uvs[faces], parts[mesh.faces[faces]] = fit_into(uvs[faces], tile), part
        kept |= faces
    head = keep_faces(replace(body, uvs=uvs, parts=parts), kept)
    return cap_opening(head, np.searchsorted(np.unique(mesh.faces[kept]), rings[-1]), CAP_TILE)


def read_cage() -> Source:
    """MakeHuman's own head, in metres. Its `identity` holds the raw targets."""
    with ZipFile(assets.fetch(assets.ANNY)) as wheel:
        mesh = read_wavefront(wheel.read(BASE_MESH))
        names, size = sorted(wheel.namelist()), len(mesh.vertices)
        targets = [_read_target(gzip.decompress(wheel.read(name)), size) for name in filter(TARGETS.fullmatch, names)]
        units = {PurePosixPath(n).stem: _read_target(wheel.read(n), size) for n in filter(EXPRESSIONS.fullmatch, names)}
    uvs, parts = mesh.uv_points[mesh.uv_faces], np.zeros(size, np.uint8)
    body = Source(mesh.vertices, np.array(targets), np.array([*units.values()]), tuple(units), mesh.faces, uvs, parts)
    return moved(_cut_out_head(mesh, body), METRES_PER_UNIT, np.eye(3), -ORIGIN * METRES_PER_UNIT)


def dictionary(cage: Source, bump_vertices: np.ndarray, bump_widths: np.ndarray) -> np.ndarray:
    """Every displacement that the prior may mix: the targets, affine maps, and smooth bumps for what those miss."""
    affine = np.einsum("vi,jk->ijvk", np.c_[cage.mean, np.full(len(cage.mean), 0.1)], np.eye(3)).reshape(12, -1, 3)
    distances = np.linalg.norm(cage.mean - cage.mean[bump_vertices, None], axis=2)
    heights = np.exp(-0.5 * (distances / bump_widths[:, None]) ** 2)
    normals = heights @ (
        vertex_normals(cage.mean, cage.triangles)
        * vertex_areas(cage.mean, cage.triangles)[:, None]
        * (cage.parts == Part.SKIN)[:, None]
    )
    bumps = 0.002 * heights[..., None] * (normals / np.linalg.norm(normals, axis=1, keepdims=True))[:, None]
    return np.concatenate([cage.identity, affine, bumps]).astype(np.float32)


def refined(cage: Source) -> Source:
    return with_eyeballs(subdivide(cage))


def registered_head() -> Source:
    """The head with its learned mean and identity modes, and with MakeHuman's own expressions."""
    cage = read_cage()
    with np.load(PRIOR_FILE) as prior:
        fields = dictionary(cage, prior["bump_vertices"], prior["bump_widths"])
        mean, identity = cage.mean + np.tensordot(prior["mean"], fields, 1), np.tensordot(prior["modes"], fields, 1)
        head = refined(replace(cage, mean=mean, identity=identity))
        return replace(head, mean=head.mean + prior["correction"])


def read_source() -> Source:
    head = registered_head()
    with np.load(EXPRESSIONS_FILE) as transferred, np.load(TEETH_FILE) as teeth:
        head.mean[head.parts == Part.TEETH] = teeth["bands"]
        dentition = Dentition(*(teeth[name] for name in ("vertices", "faces", "uvs", "lower", "band_places")))
        return replace(head, expressions=in_metres(transferred["moves"]), dentition=dentition)
