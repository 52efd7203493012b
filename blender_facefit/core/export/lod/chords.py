"""Takes whole strips of quads out of a mesh, so that quads stay quads and edge loops stay loops.

A chord is a strip of quads, and its rungs are the edges between them. Collapsing every rung onto one of its ends
removes the strip (Daniels et al. 2008). The vertices that are left are the mesh's own, with their own UVs, shape keys
and weights. Among triangles each edge is a chord by itself, and this is plain edge collapse.

A wedge is a vertex on one side of a UV seam. Here a face is four wedges, and a triangle repeats its last.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import quadrics

UV_STEPS = 2**18  # corners of a vertex whose UVs round alike are one wedge
UV_WEIGHT = 0.5  # the cost of texture sliding, relative to an equal error in the surface
POSE_WEIGHT = 0.5
BORDER_WEIGHT = 4.0  # A border or seam counts as a strip of surface this many edge lengths wide.
ROUND_SHARE = 0.3  # A round tries only the cheapest chords that make up this share of the excess faces.
LAST_ROUNDS_SHARE = 0.1  # A round tries at least this share of the target face count.
STAGES = 4  # Each stage retries rejected rungs, since the faces around them have changed.
MOST_EDGES = 6  # the highest valence allowed among quads


@dataclass(frozen=True)
class Coarse:
    faces: np.ndarray  # (F, 4) vertices of the full mesh; a triangle has -1 in its last column
    sources: np.ndarray  # (F,) ascending: the face of the full mesh that each came from
    corners: np.ndarray  # (F, 4) indices into the full mesh's `faces.ravel()`: where each corner's UV comes from


def coarsen(
    vertices: np.ndarray, faces: np.ndarray, uvs: np.ndarray, moves: np.ndarray, care: np.ndarray, triangles: int
) -> Coarse:
    """Decimate to at most `triangles` triangles, if enough chords can collapse. `moves` (V, 3) is an expression to
    preserve as well, and `care` (V,) weights the error at each vertex."""
    corners = np.arange(faces.size).reshape(-1, 4)
    corners[:, 3] -= faces[:, 3] < 0
    names = np.c_[faces.ravel(), np.rint(uvs.reshape(-1, 2) * UV_STEPS)].astype(np.int64)[corners.ravel()]
    order = np.lexsort(names.T[::-1])
    starts = np.r_[True, np.diff(names[order], axis=0).any(1)]
    wedges = np.empty(faces.size, np.int64)  # Pairs get packed into one number; Windows' `int` may be 32-bit.
    wedges[order] = np.cumsum(starts) - 1
    firsts = corners.ravel()[order[starts]]
    mesh = _Mesh(
        wedges.reshape(-1, 4), faces.ravel()[firsts].astype(np.int64), vertices, uvs.reshape(-1, 2)[firsts], moves, care
    )
    for goal in np.geomspace(max(mesh.triangles(), triangles), triangles, STAGES + 1)[1:].round():
        mesh.banned = mesh.banned[:0]
        while (excess := mesh.triangles() - goal) > 0 and mesh.collapse(excess):
            pass
    kept = mesh.vertex[mesh.faces]
    kept[kept[:, 3] == kept[:, 2], 3] = -1
    return Coarse(kept, mesh.sources, firsts[mesh.faces])


class _Mesh:
    def __init__(
        self,
        faces: np.ndarray,
        vertex: np.ndarray,
        vertices: np.ndarray,
        uvs: np.ndarray,
        moves: np.ndarray,
        care: np.ndarray,
    ) -> None:
        self.faces, self.vertex, self.sources, self.size = faces, vertex, np.arange(len(faces)), len(vertices)
        self.places, self.uvs = (vertices - vertices.mean(0))[vertex].astype(float), uvs.astype(float)
        self.banned = np.zeros(0, np.int64)  # rejected rungs, each encoded as start * size + end
        normals, turns = _normals(self.places[faces]), _turns(self.uvs[faces])
        areas = np.linalg.norm(normals, axis=1) / 2
        self.winding = np.sign(turns.sum(1))
        metres_per_uv = np.sqrt(areas.sum() / max(np.abs(turns.sum(1)).sum() / 4, 1e-12))
        self.points = np.c_[self.places, POSE_WEIGHT * moves[vertex], UV_WEIGHT * metres_per_uv * self.uvs]
        weights = areas * care[vertex[faces]].mean(1)
        middles = (self.points[faces] + self.points[np.roll(faces, 1, 1)])[:, :3] / 2  # coplanar even in a bent quad
        self.quadrics = quadrics.summed(quadrics.of_spans(middles, weights), faces, len(vertex))
        self.quadrics += quadrics.of_points(self.points, np.bincount(faces.ravel(), np.repeat(weights, 4)))
        sides = np.c_[faces.ravel(), np.roll(faces, -1, 1).ravel()]
        sides = sides[~np.isin(sides @ [len(vertex), 1], sides @ [1, len(vertex)])]
        strips = BORDER_WEIGHT * (np.diff(self.places[sides], axis=1) ** 2).sum((1, 2)) * care[vertex[sides]].mean(1)
        self.quadrics += quadrics.summed(quadrics.of_spans(self.points[sides], strips), sides, len(vertex))
        # The middles of a bent quad's sides are not quite level with its corners, and staying put must cost nothing.
        self.quadrics[:, -1, -1] -= quadrics.errors(self.quadrics, self.points)

    def triangles(self) -> int:
        return int(len(self.faces) + (self.faces[:, 3] != self.faces[:, 2]).sum())

    def collapse(self, excess: int) -> bool:
        """Collapse cheap, disjoint chords to remove up to `excess` triangles. Return False if no chord is left."""
        rungs = _Rungs(self)
        chosen = rungs.cheapest(excess, max(ROUND_SHARE * excess, LAST_ROUNDS_SHARE * (self.triangles() - excess)))
        if not len(chosen):
            return False
        while len(chosen):
            goal = rungs.goals(chosen)
            faces = goal[self.faces]
            gone, harmed = self._judge(faces)
            moved = np.zeros(self.size, bool)
            moved[self.vertex[self.faces[harmed]]] = True
            guilty = chosen[moved[rungs.start[chosen]]]
            if not len(guilty):
                rows = np.flatnonzero(goal != np.arange(len(goal)))
                np.add.at(self.quadrics, goal[rows], self.quadrics[rows])
                self.faces, self.sources = faces[~gone], self.sources[~gone]
                break
            self.banned = np.r_[self.banned, rungs.start[guilty] * self.size + rungs.end[guilty]]
            chosen = chosen[~np.isin(rungs.chord[chosen], rungs.chord[guilty])]
        return True

    def _judge(self, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return two masks over the collapsed faces: those removed, and those flipped, pinched or of bad valence."""
        corners, changed = self.vertex[faces], (faces != self.faces).any(1)
        is_quad = self.faces[:, 3] != self.faces[:, 2]
        distinct = 1 + (np.diff(np.sort(corners, 1), axis=1) > 0).sum(1)
        gone = distinct < 3
        rows = np.flatnonzero(changed & ~gone)
        convex = _turns(self.uvs[faces[rows]]) * self.winding[self.sources[rows], None] >= 0
        harmed = ~gone & is_quad & (distinct < 4)
        harmed[rows] |= ~(convex[:, ::2].all(1) | convex[:, 1::2].all(1) & is_quad[rows])
        harmed[rows] |= ~is_quad[rows] & ~convex[:, 0]
        harmed[rows] |= (_normals(self.places[faces[rows]]) * _normals(self.places[self.faces[rows]])).sum(1) <= 0
        # An edge that two faces traverse in the same direction marks a non-manifold pinch.
        starts, ends = corners[~gone], np.roll(corners[~gone], -1, 1)
        sides, places, uses = np.unique(starts * self.size + ends, return_inverse=True, return_counts=True)
        pinched = (uses[places.reshape(-1, 4)] > 1) & (starts != ends)
        open_, among_triangles = np.zeros((2, self.size), bool)
        open_[sides[~np.isin(sides % self.size * self.size + sides // self.size, sides)] // self.size] = True
        among_triangles[corners[~is_quad & ~gone]] = True
        edges, before = (np.bincount(each.ravel(), minlength=self.size) for each in (starts, self.vertex[self.faces]))
        unclean = (edges != before) & ((edges < 3) & ~open_ | (edges > MOST_EDGES) & ~among_triangles)
        harmed[~gone] |= (pinched | unclean[starts]).any(1)
        # A vertex of bad valence may have no changed faces other than the removed ones.
        harmed |= gone & (unclean & (edges > 0))[corners].any(1)
        return gone, harmed & changed


class _Rungs:
    """The mesh's edges as directed collapses from `start` to `end`. Moves 2e and 2e + 1 are opposite."""

    def __init__(self, mesh: _Mesh) -> None:
        self._mesh = mesh
        here, there = mesh.faces.ravel(), np.roll(mesh.faces, -1, 1).ravel()
        a, b = mesh.vertex[here], mesh.vertex[there]
        edges, edge_of = np.unique(np.minimum(a, b) * mesh.size + np.maximum(a, b), return_inverse=True)
        ends = np.stack(np.divmod(edges, mesh.size), 1)
        self.start, self.end = ends.ravel(), ends[:, ::-1].ravel()
        move, count = 2 * edge_of + (a > b), 2 * len(edges)
        quads = move.reshape(-1, 4)[mesh.faces[:, 3] != mesh.faces[:, 2]]
        self.chord = _components(count, np.r_[quads[:, :2], quads[:, :2] ^ 1], np.r_[quads[:, 2:] ^ 1, quads[:, 2:]])
        # A move takes the wedge on either side of its edge to the one at the edge's other end.
        self._from, self._to = np.empty((2, count, 2), int)
        moves, sources, goals = np.r_[move, move ^ 1], np.r_[here, there], np.r_[there, here]
        self._from[moves], self._to[moves] = sources[:, None], goals[:, None]  # a border has just one side
        sides = np.tile(move & 1, 2)
        self._from[moves, sides], self._to[moves, sides] = sources, goals
        uses = np.repeat(np.bincount(edge_of), 2)
        on_border, wedges = np.zeros(mesh.size, bool), np.bincount(mesh.vertex[np.unique(here)], minlength=mesh.size)
        on_border[self.start[(uses == 1) & (self.start != self.end)]] = True
        split = self._from[:, 0] != self._from[:, 1]
        # A vertex on a seam or a border can only move along it.
        legal = (wedges[self.start] == 1 + split) & (split | (self._to[:, 0] == self._to[:, 1]))
        legal &= (uses == 2 - on_border[self.start]) & (self.start != self.end)
        legal &= ~np.isin(self.start * mesh.size + self.end, mesh.banned)
        costs = quadrics.errors(mesh.quadrics[self._from[:, 0]], mesh.points[self._to[:, 0]])
        costs[split] += quadrics.errors(mesh.quadrics[self._from[split, 1]], mesh.points[self._to[split, 1]])
        # Where a rung cannot go its chord's way, it goes the other.
        way = np.arange(count) ^ ~legal
        self.start, self.end, self._from, self._to = (
            each[way] for each in (self.start, self.end, self._from, self._to)
        )
        self._gains = np.bincount(self.chord, uses, count)  # the triangles that each chord removes
        self._costs = np.bincount(self.chord, np.where(legal, costs, np.inf)[way], count)

    def cheapest(self, wanted: int, tried: float) -> np.ndarray:
        """Return the moves of disjoint chords that remove `wanted` triangles. The candidates are the cheapest chords
        per triangle, up to a total of `tried` triangles. Every chord is listed twice, once for each direction."""
        chords = np.flatnonzero((self._gains > 0) & np.isfinite(self._costs))
        chords = chords[np.argsort(self._costs[chords] / self._gains[chords], kind="stable")]
        chords = chords[: np.searchsorted(np.cumsum(self._gains[chords]), 4 * tried) + 1]
        order = np.argsort(self.chord, kind="stable")
        bounds = np.searchsorted(self.chord[order], [chords, chords + 1])
        ends, touched, chosen = np.c_[self.start, self.end][order], np.zeros(self._mesh.size, bool), [order[:0]]
        for chord, first, last in zip(chords, *bounds):
            if wanted > 0 and not touched[ends[first:last]].any():
                touched[ends[first:last]] = True
                chosen.append(order[first:last])
                wanted -= self._gains[chord]
        return np.concatenate(chosen)

    def goals(self, moves: np.ndarray) -> np.ndarray:
        """Return the wedge that each wedge collapses onto. In a chord that crosses itself, some move twice."""
        goal = np.arange(len(self._mesh.vertex))
        goal[self._from[moves]] = self._to[moves]
        for _ in range(3):
            goal = goal[goal]
        return goal


def _components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Label the connected components of the pairs (`first`, `second`), each by its lowest index, as (count,)."""
    labels, first, second = np.arange(count), first.ravel(), second.ravel()
    while len(first):
        labels[np.maximum(first, second)] = np.minimum(first, second)
        while (labels != (labels := labels[labels])).any():
            pass
        first, second = labels[first], labels[second]
        first, second = first[first != second], second[first != second]
    return labels


def _normals(corners: np.ndarray) -> np.ndarray:
    """Return each face's normal, whose length is twice the face's area."""
    return np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])


def _turns(corners: np.ndarray) -> np.ndarray:
    """(F, 4) twice the signed area of the triangle at each corner of flat faces."""
    after, before = np.roll(corners, -1, 1) - corners, np.roll(corners, 1, 1) - corners
    return after[..., 0] * before[..., 1] - after[..., 1] * before[..., 0]
