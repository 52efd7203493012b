"""Learn the mean and covariance of MakeHuman's target weights from ICT-FaceKit.

    uv run python -m tools.learn_prior

MakeHuman's head is registered to ICT's mean, which ties each of its vertices to a point on every ICT head. Fitting
the targets to a head is then linear, and ICT's heads are linear in N(0, 1) coefficients, so the fit to each ICT mode
gives the exact mean and covariance of the weights over all the heads that ICT can draw.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import cKDTree

from blender_facefit.core.geometry.mesh import edges_of, smoothstep, spread_evenly, unit, vertex_areas, vertex_normals
from blender_facefit.core.model.importers import ict, makehuman
from blender_facefit.core.model.importers.registration import nearest_points, seen_landmarks
from blender_facefit.core.model.importers.source import Source
from blender_facefit.core.model.morphable import Part, SurfacePoints
from blender_facefit.core.values.landmarks import EYE_RINGS, INNER_LIPS, OUTER_LIPS, OVAL

BUMPS = 320
TANGENT_WEIGHT = 0.3  # sliding along the surface matters less than leaving it
RIDGE = 2e-11  # square metres, for each squared unit of weight
EYES = [Part.EYE_LEFT, Part.EYE_RIGHT]


def frontness(points: np.ndarray) -> np.ndarray:
    """1 on the face, 0 on the skull and neck."""
    return smoothstep(0.02, 0.06, points[:, 2]) * smoothstep(0.07, 0.04, points[:, 1])


def choose_bumps(cage: Source) -> tuple[np.ndarray, np.ndarray]:
    outside = np.flatnonzero((cage.parts == Part.SKIN) & (cage.mean[:, 1] > -0.13))
    density = 1 + 1.5 * frontness(cage.mean[outside])
    chosen, spacing = spread_evenly(cage.mean[outside], BUMPS, density)
    return outside[chosen], 0.9 * spacing / density[chosen]


class Registration:
    """Ties MakeHuman's vertices to ICT's surface."""

    def __init__(self, head: Source, scans: Source) -> None:
        self.head, self.scans = head, scans
        self.triangles, self.scan_triangles = head.triangles, scans.triangles
        self.scan_normals = vertex_normals(scans.mean, self.scan_triangles)
        normals = vertex_normals(head.mean, self.triangles)
        cap = (normals[:, 1] < -0.5) & (head.mean[:, 1] < -0.115) & (head.mean[:, 2] < 0.04)
        self.skin = (head.parts == Part.SKIN) & ~cap
        self.eyes = np.isin(head.parts, EYES)
        self.areas = vertex_areas(head.mean, self.triangles)

    def ties(self, vertices: np.ndarray) -> SurfacePoints:
        corner_parts = self.scans.parts[self.scan_triangles[:, 0]]
        rows, weights = np.zeros(len(vertices), int), np.zeros((len(vertices), 3))
        for part in Part:
            mine = self.head.parts == part
            found = nearest_points(self.scans.mean, self.scan_triangles, vertices[mine], corner_parts == part)
            rows[mine], weights[mine] = found.triangles, found.weights
        return SurfacePoints(rows, weights)

    def goals(self, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each vertex should be, the surface's normal there, and the area that this speaks for."""
        ties = self.ties(vertices)
        goals, normals = ties.at(self.scans.mean, self.scan_triangles), ties.at(self.scan_normals, self.scan_triangles)
        agreement = smoothstep(0.4, 0.8, (vertex_normals(vertices, self.triangles) * unit(normals)).sum(1))
        goals[self.eyes] = self.scans.mean[np.isin(self.scans.parts, EYES)]  # both have the same spheres
        return goals, unit(normals), self.areas * np.where(self.eyes, 1, agreement * self.skin)


def fit_weights(
    fields: np.ndarray, offsets: np.ndarray, normals: np.ndarray, weights: np.ndarray, ridge: float
) -> np.ndarray:
    """(N, D) mixtures of `fields` (D, V, 3) that best give each of `offsets` (N, V, 3)."""
    root = np.sqrt(weights / weights.sum()).astype(np.float32)[:, None]

    def rows(values: np.ndarray) -> np.ndarray:
        across = (values * normals.astype(np.float32)).sum(-1, keepdims=True)
        return (np.concatenate([across, TANGENT_WEIGHT * values], -1) * root).reshape(len(values), -1).astype(float)

    design = rows(fields)
    return np.linalg.solve(design @ design.T + ridge * np.eye(len(fields)), design @ rows(offsets).T).T


def main() -> None:
    scans, cage = ict.read_source(), makehuman.read_cage()
    bump_vertices, bump_widths = choose_bumps(cage)
    head = makehuman.refined(replace(cage, identity=makehuman.dictionary(cage, bump_vertices, bump_widths)))
    registration = Registration(head, scans)
    outside = (head.parts[registration.triangles] == Part.SKIN).all(1)

    # The landmarker pairs the lids, lips and nose, along which nearest points would slide.
    wanted = np.setdiff1d(np.arange(468), OVAL)
    marks = nearest_points(head.mean, registration.triangles, seen_landmarks(head)[wanted], outside)
    mark_goals = seen_landmarks(scans)[wanted]
    mark_weights = np.where(np.isin(wanted, [*EYE_RINGS.ravel(), *INNER_LIPS, *OUTER_LIPS]), 4e-5, 1e-5)
    fields = np.concatenate([head.identity, marks.at(head.identity, registration.triangles)], 1)
    starts = np.concatenate([head.mean, marks.at(head.mean, registration.triangles)])
    vertices = head.mean + (mark_goals - starts[len(head.mean) :]).mean(0)
    for ridge in np.geomspace(3e-6, 2e-8, 7):
        goals, normals, weights = registration.goals(vertices)
        mean = fit_weights(
            fields,
            (np.concatenate([goals, mark_goals]) - starts)[None],
            np.concatenate([normals, np.zeros_like(mark_goals)]),
            np.concatenate([weights, mark_weights / TANGENT_WEIGHT**2]),
            ridge,
        )[0]
        vertices = head.mean + np.tensordot(mean, head.identity, 1)

    # What the targets can't reach of ICT's mean becomes a smooth correction. Teeth and tongue ride on the skin.
    edges = edges_of(registration.triangles)
    loose = np.flatnonzero(np.isin(head.parts, [Part.TEETH, Part.TONGUE]))[::8]
    anchors = np.flatnonzero(registration.skin)
    edges = np.concatenate([edges, np.c_[loose, anchors[cKDTree(vertices[anchors]).query(vertices[loose])[1]]]])
    springs = np.r_[np.ones(len(edges) - len(loose)), np.full(len(loose), 0.01)]
    difference = sparse.diags(springs) @ (
        sparse.eye(len(vertices)).tocsr()[edges[:, 0]] - sparse.eye(len(vertices)).tocsr()[edges[:, 1]]
    )
    correction = np.zeros_like(vertices)
    for length in np.geomspace(0.008, 0.0012, 6):
        goals, _, weights = registration.goals(vertices + correction)
        system = length**2 * difference.T @ difference + sparse.diags(weights + 1e-12)
        correction = splu(system.tocsc()).solve(weights[:, None] * (goals - vertices))
    twin = cKDTree(head.mean).query(head.mean * [-1, 1, 1])[1]
    corrected = vertices + correction
    correction = (corrected + corrected[twin] * [-1, 1, 1]) / 2 - vertices

    goals, normals, _ = registration.goals(vertices + correction)
    offsets = (
        registration.ties(vertices + correction).at(scans.identity, registration.scan_triangles).astype(np.float32)
    )
    weights = registration.areas * np.where(registration.skin | registration.eyes, 1 + 7 * frontness(vertices), 0.1)
    modes = fit_weights(head.identity, offsets, normals, weights, RIDGE)

    face = registration.areas * registration.skin * frontness(vertices)
    missed = (((np.tensordot(modes, head.identity, 1) - offsets) * normals).sum(-1) ** 2).sum(0)
    for name, squares in ("mean", ((goals - vertices - correction) ** 2).sum(1)), ("random heads", missed):
        print(f"{name}: {1000 * np.sqrt(np.average(squares, weights=face)):.2f} mm RMS from ICT's over the face")
    np.savez_compressed(
        makehuman.PRIOR_FILE,
        bump_vertices=bump_vertices,
        bump_widths=bump_widths,
        mean=mean.astype(np.float32),
        modes=modes.astype(np.float32),
        correction=correction.astype(np.float16),
    )


if __name__ == "__main__":
    main()
