"""Give the default head ICT-FaceKit's modelled teeth and gums.

    uv run python -m tools.transfer_teeth

The head's own mesh keeps its two plain bands of teeth. They are shrunk to lie just inside the modelled teeth, for which
they then serve as the deformation cage, the UV layout and the lowest level of detail.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.interpolate import RegularGridInterpolator
from scipy.sparse.csgraph import connected_components, shortest_path

from blender_facefit.core.model.importers import ict, makehuman
from blender_facefit.core.model.importers.smiles import jaw_shares
from blender_facefit.core.model.importers.source import Source
from blender_facefit.core.model.morphable import Part

ARCH_CENTRE_M = 0.058  # the z about which angles around the arch are measured
GUMS_RECEDE_M = 0.002  # The kit's crowns are short, and would bare the gums in most smiles.
# Light diffuses through real enamel, which softens the gaps between teeth. So this share of each hollow is filled, down
# to this depth.
FILLED, HOLLOW_M = 0.65, 0.002
GUMS_END_M = 0.055  # Behind this z, the gums of the two jaws join the throat.
TEETH_A_SIDE = 7  # The wisdom teeth are left out.
CROWN_M, ROOT_M, GUMS_M = 0.0105, 0.0135, 0.018  # from the biting edge: a crown, and where the roots and gums are cut
# The heights of a band's rows above the biting edge, from the outer side over the edge to the inner side.
ROW_HEIGHTS_M = np.array([0.0135, 0.009, 0.0045, 0.0012, 0.0045, 0.009, 0.0135])
# Where its columns lie, in teeth from the midline. Each gap between two teeth has one, and the incisors have the most.
COLUMN_COUNTS = np.r_[np.arange(6) / 3, np.arange(4, 2 * TEETH_A_SIDE + 1) / 2]
INSET_M, SLICE_M = 0.0006, 0.0016  # how far a band lies inside the teeth; the half thickness of a measured slice
# A tooth reads the texture only between these heights, and the gums at the last.
ENAMEL_M, GUM_M = (0.0013, 0.0098), 0.013


@dataclass(frozen=True)
class Arch:
    """One jaw's teeth, in cylindrical coordinates."""

    up: int  # 1 for the upper jaw and -1 for the lower
    teeth: list[np.ndarray]  # each tooth's vertices, from the person's right to their left
    edge: np.polynomial.Polynomial  # the biting edge's y, by the squared angle

    def cylindrical(self, points: np.ndarray) -> np.ndarray:
        """Return the points' angles, radii and heights above the biting edge, as (3, N)."""
        angles, radii = _polar(points)
        return np.array([angles, radii, self.up * (points[:, 1] - self.edge(angles**2))])


def _polar(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, z = points[:, 0], points[:, 2] - ARCH_CENTRE_M
    return np.arctan2(x, z).astype(float), np.hypot(x, z)


def _links(faces: np.ndarray, count: int) -> sparse.coo_matrix:
    ends = np.stack([faces.ravel(), np.roll(faces, 1, 1).ravel()])
    ends = ends[:, ends.min(0) >= 0]
    return sparse.coo_matrix((np.ones(ends.shape[1]), ends), (count, count))


def _arch(scans: Source, up: int) -> Arch:
    pieces = connected_components(_links(scans.faces, len(scans.mean)), directed=False)[1]
    own = (scans.parts == Part.TEETH) & ((jaw_shares(scans) < 0.1) == (up > 0))
    teeth = [np.flatnonzero(pieces == piece) for piece in np.unique(pieces[own])]
    teeth.sort(key=lambda tooth: _polar(scans.mean[tooth])[0].mean())
    teeth = teeth[len(teeth) // 2 - TEETH_A_SIDE : len(teeth) // 2 + TEETH_A_SIDE]
    tips = scans.mean[[tooth[(up * scans.mean[tooth, 1]).argmin()] for tooth in teeth]]
    return Arch(up, teeth, np.polynomial.Polynomial.fit(_polar(tips)[0] ** 2, tips[:, 1], 2))


def _grid(head: Source, band: np.ndarray) -> np.ndarray:
    """Return the band's vertices as (rows, columns): from the outer side inwards, and from the right to the left."""
    faces = np.searchsorted(band, head.faces[np.isin(head.faces[:, 0], band)])
    corners = np.flatnonzero(np.bincount(faces.ravel()) == 1)
    outer, inner = corners[np.argsort(head.mean[band[corners], 0])[:2]]
    steps = shortest_path(_links(faces, len(band)), directed=False, unweighted=True, indices=[outer, inner]).astype(int)
    rows = (steps[0] - steps[1] + steps[0, inner]) // 2
    return band[np.lexsort((steps[0] - rows, rows))].reshape(len(ROW_HEIGHTS_M), -1)


def _band(scans: Source, arch: Arch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the band's (rows, columns, 3) positions, and each column's angle and count of teeth from the midline."""
    teeth = [arch.cylindrical(scans.mean[tooth]) for tooth in arch.teeth]
    spans = np.array([np.percentile(angle[height < CROWN_M / 2], (0, 100)) for angle, _, height in teeth])
    borders = np.r_[spans[0, 0], (spans[:-1, 1] + spans[1:, 0]) / 2, spans[-1, 1]]
    counts = np.r_[-COLUMN_COUNTS[:0:-1], COLUMN_COUNTS]
    angles, rows = np.interp(counts, np.arange(-TEETH_A_SIDE, TEETH_A_SIDE + 1), borders), []
    for row, wanted in enumerate(ROW_HEIGHTS_M):
        slices = [radius[np.abs(height - min(wanted, ROW_HEIGHTS_M[1])) < SLICE_M] for _, radius, height in teeth]
        outer, inner = (np.array([extreme(radii) for radii in slices]) for extreme in (np.max, np.min))
        middle, side = (outer + inner) / 2, np.sign(len(ROW_HEIGHTS_M) // 2 - row)
        radii = middle + side * ((outer - inner) / 2 - INSET_M * (1 + 3 * (wanted > ROW_HEIGHTS_M[2]))).clip(1e-4)
        radii = np.polynomial.Polynomial.fit(spans.mean(1) ** 2, radii, 3)(angles.clip(*spans.mean(1)[[0, -1]]) ** 2)
        y = arch.edge(angles**2) + arch.up * wanted
        rows.append(np.c_[radii * np.sin(angles), y, ARCH_CENTRE_M + radii * np.cos(angles)])
    return np.array(rows), angles, counts


def main() -> None:
    head, scans = makehuman.registered_head(), ict.read_source()
    vertex_uvs = np.zeros((len(head.mean), 2))
    vertex_uvs[head.faces] = head.uvs  # Each band is one UV island.
    bands, places, uvs = head.mean.copy(), np.zeros((len(head.mean), 2)), np.zeros((len(scans.mean), 2))
    kept, gums, lower = np.zeros(len(scans.mean), bool), ict.gums(scans), jaw_shares(scans) > 0.1
    for up in (1, -1):
        arch = _arch(scans, up)
        grid = _grid(head, np.flatnonzero((head.parts == Part.TEETH) & ((jaw_shares(head) < 0.1) == (up > 0))))
        bands[grid], angles, counts = _band(scans, arch)
        places[grid, 0], places[grid, 1] = counts, ROW_HEIGHTS_M[:, None] / CROWN_M
        own = np.isin(np.arange(len(kept)), np.concatenate(arch.teeth)) | gums & (lower == (up < 0))
        scans.mean[own & gums, 1] += up * GUMS_RECEDE_M
        angle, radius, height = arch.cylindrical(scans.mean[own])
        kept[own] = (height < np.where(gums[own], GUMS_M, ROOT_M)) & (scans.mean[own, 2] > GUMS_END_M)
        if_flat = np.interp(angle, angles, _polar(bands[grid[2]])[1] + INSET_M)
        fill = FILLED * (if_flat - radius).clip(0, HOLLOW_M) * ~gums[own]
        scans.mean[own] += fill[:, None] * np.c_[np.sin(angle), 0 * angle, np.cos(angle)]
        outside = RegularGridInterpolator((ROW_HEIGHTS_M[3::-1], angles), vertex_uvs[grid[3::-1]])
        uvs[own] = outside((np.where(gums[own], GUM_M, height.clip(*ENAMEL_M)), angle.clip(angles[0], angles[-1])))
    faces = scans.faces[kept[scans.faces].sum(1, where=scans.faces >= 0) > 2]
    faces = faces[(lower[faces] == lower[faces[:, :1]]).all(1, where=faces >= 0)]
    used, teeth = np.unique(faces[faces >= 0]), head.parts == Part.TEETH
    floats = {"vertices": scans.mean[used], "uvs": uvs[used], "bands": bands[teeth], "band_places": places[teeth]}
    arrays: dict[str, Any] = {name: values.astype(np.float32) for name, values in floats.items()}
    renumbered = np.where(faces >= 0, np.searchsorted(used, faces), -1).astype(np.int32)
    np.savez_compressed(makehuman.TEETH_FILE, faces=renumbered, lower=lower[used], **arrays)


if __name__ == "__main__":
    main()
