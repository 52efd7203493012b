"""Transfer ICT-FaceKit's scanned expressions to the default head.

    uv run python -m tools.transfer_expressions

The default head is registered to ICT's mean, so each soft vertex takes the displacement of the nearest point of ICT's
skin. Where the two meshes differ, as inside the mouth, displacements are interpolated over the mesh.
"""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from blender_facefit.core.geometry.mesh import smoothstep
from blender_facefit.core.geometry.smoothing import SmoothMesh
from blender_facefit.core.model import calibration
from blender_facefit.core.model.importers import ict, makehuman
from blender_facefit.core.model.importers.smiles import SOFT, descriptors, jaw_shares
from blender_facefit.core.model.importers.source import Source
from blender_facefit.core.model.morphable import Part, SurfacePoints
from blender_facefit.core.model.openings import EYES
from blender_facefit.core.model.tongue import KEY as TONGUE_KEY

SIDE = 5  # Each of ICT's triangles is sampled on a grid with this many steps along a side.
UNLIKE_M = (0.002, 0.006)  # Over these distances to the nearest point, the smoothing length grows from least to most.
SMOOTHING_M = (0.0008, 0.008)


def _soft_moves(head: Source, scans: Source) -> np.ndarray:
    """Return (V, 3E), the displacements of the skin and the linings."""
    steps = np.array([(i, j, SIDE - i - j) for i in range(SIDE + 1) for j in range(SIDE + 1 - i)]) / SIDE
    soft = np.flatnonzero((np.isin(scans.parts, SOFT) & ~ict.gums(scans))[scans.triangles].all(1))
    samples = SurfacePoints(np.repeat(soft, len(steps)), np.tile(steps, (len(soft), 1)))
    distances, rows = cKDTree(samples.at(descriptors(scans), scans.triangles)).query(descriptors(head))
    moves = SurfacePoints(samples.triangles[rows], samples.weights[rows]).at(scans.expressions, scans.triangles)
    reach = np.interp(smoothstep(*UNLIKE_M, distances), (0, 1), SMOOTHING_M)
    return SmoothMesh(head.mean, head.triangles).relax(moves.transpose(1, 0, 2).reshape(len(rows), -1), reach)


def transferred(head: Source, scans: Source) -> np.ndarray:
    """Return the (E, V, 3) expressions of `scans` on `head`, in the order of the head's own."""
    moves = _soft_moves(head, scans).reshape(len(head.mean), -1, 3).transpose(1, 0, 2)
    eyes = np.isin(head.parts, EYES)
    moves[:, eyes] = scans.expressions[:, np.isin(scans.parts, EYES)]  # Both have the same spheres.
    # The lower teeth and the tongue move as one body with the jaw.
    jaw = (scans.parts == Part.TEETH) & (jaw_shares(scans) > 0.1)
    rigid = np.linalg.pinv(np.c_[scans.mean[jaw], np.ones(jaw.sum())]) @ scans.expressions[:, jaw]
    carried = (head.parts == Part.TONGUE) | (head.parts == Part.TEETH) & (jaw_shares(head) > 0.1)
    moves[:, head.parts == Part.TEETH] = 0
    moves[:, carried] = np.c_[head.mean[carried], np.ones(carried.sum())] @ rigid
    moves = moves[[scans.expression_names.index(name) for name in head.expression_names]]
    tongue = head.expression_names.index(TONGUE_KEY)  # The kit has no such scan.
    moves[tongue] = head.expressions[tongue] * (head.parts == Part.TONGUE)[:, None]
    return moves


def main() -> None:
    head = makehuman.registered_head()
    with np.load(makehuman.TEETH_FILE) as teeth:
        head.mean[head.parts == Part.TEETH] = teeth["bands"]
    moves = transferred(head, ict.read_source())
    np.savez_compressed(makehuman.EXPRESSIONS_FILE, moves=calibration.quantised(moves))


if __name__ == "__main__":
    main()
