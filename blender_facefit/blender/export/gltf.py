"""Completes a file from Blender's glTF exporter with morph normals, and with each material's index of refraction.

A glTF viewer never recomputes normals, so without morph normals a closed lid is shaded as an open one. The exporter's
own take longer to write and are more than twice as large, since they hold every change however small.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from ...core.geometry.mesh import unit
from ...core.system.parallel import each

LEAST_TURN = np.radians(1)  # a normal that a morph target turns less is left out of its sparse accessor
DEFAULT_IOR, IOR = 1.5, "KHR_materials_ior"
UNSIGNED_SHORT, UNSIGNED_INT, FLOAT = 5123, 5125, 5126
COMPONENTS = {5121: "u1", UNSIGNED_SHORT: "<u2", UNSIGNED_INT: "<u4", FLOAT: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4}
GLB_HEADER, CHUNK_HEADER = struct.Struct("<4sII"), struct.Struct("<I4s")


class Document:
    """The JSON tree and the one buffer of a .glb or a .gltf, as Blender lays them out."""

    def __init__(self, path: Path) -> None:
        self.path, content = path, path.read_bytes()
        if path.suffix == ".glb":
            start = GLB_HEADER.size + CHUNK_HEADER.size
            end = start + CHUNK_HEADER.unpack_from(content, GLB_HEADER.size)[0]
            self.tree, self._buffer = json.loads(content[start:end]), content[end + CHUNK_HEADER.size :]
        else:
            self.tree = json.loads(content)
            self._buffer = self._buffer_path().read_bytes()
        self._added = bytearray(-len(self._buffer) % 4)

    def read(self, index: int) -> np.ndarray:
        """An accessor's (count, width) values."""
        accessor = self.tree["accessors"][index]
        kind, shape = COMPONENTS[accessor["componentType"]], (accessor["count"], WIDTHS[accessor["type"]])
        values = self._view(accessor, kind, shape).copy() if "bufferView" in accessor else np.zeros(shape, kind)
        if sparse := accessor.get("sparse"):
            rows = self._view(sparse["indices"], COMPONENTS[sparse["indices"]["componentType"]], (sparse["count"], 1))
            values[rows[:, 0]] = self._view(sparse["values"], kind, (sparse["count"], shape[1]))
        return values

    def add_sparse(self, vectors: np.ndarray) -> int:
        """Add an accessor that stores only the non-zero rows of (count, 3) vectors, and return its index."""
        rows = np.flatnonzero(vectors.any(1)) if vectors.any() else np.zeros(1, int)  # it needs at least one
        kind = UNSIGNED_SHORT if len(vectors) < 2**16 else UNSIGNED_INT
        sparse = {
            "count": len(rows),
            "indices": {"bufferView": self._add_view(rows.astype(COMPONENTS[kind])), "componentType": kind},
            "values": {"bufferView": self._add_view(vectors[rows].astype(COMPONENTS[FLOAT]))},
        }
        self.tree["accessors"].append({"componentType": FLOAT, "type": "VEC3", "count": len(vectors), "sparse": sparse})
        return len(self.tree["accessors"]) - 1

    def add_times(self, seconds: np.ndarray) -> int:
        """Add an accessor for a sampler's input, and return its index."""
        times = seconds.astype(COMPONENTS[FLOAT])
        stored = {"bufferView": self._add_view(times), "componentType": FLOAT, "type": "SCALAR", "count": len(times)}
        self.tree["accessors"].append(stored | {"min": times[:1].tolist(), "max": times[-1:].tolist()})
        return len(self.tree["accessors"]) - 1

    def save(self) -> None:
        buffer = self._buffer + self._added
        self.tree["buffers"][0]["byteLength"] = len(buffer)
        if self.path.suffix != ".glb":
            self._buffer_path().write_bytes(buffer)
            self.path.write_bytes(json.dumps(self.tree, indent=1).encode())
            return
        text = json.dumps(self.tree, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        chunks = [CHUNK_HEADER.pack(len(text), b"JSON"), text, CHUNK_HEADER.pack(len(buffer), b"BIN\0"), buffer]
        self.path.write_bytes(b"".join([GLB_HEADER.pack(b"glTF", 2, GLB_HEADER.size + sum(map(len, chunks))), *chunks]))

    def _buffer_path(self) -> Path:
        return self.path.with_name(unquote(self.tree["buffers"][0]["uri"]))

    def _view(self, user: Mapping[str, Any], kind: str, shape: tuple[int, int]) -> np.ndarray:
        start = self.tree["bufferViews"][user["bufferView"]].get("byteOffset", 0) + user.get("byteOffset", 0)
        return np.frombuffer(self._buffer, kind, shape[0] * shape[1], start).reshape(shape)

    def _add_view(self, values: np.ndarray) -> int:
        start = len(self._buffer) + len(self._added)
        self.tree["bufferViews"].append({"buffer": 0, "byteOffset": start, "byteLength": values.nbytes})
        self._added += values.tobytes() + bytes(-values.nbytes % 4)
        return len(self.tree["bufferViews"]) - 1


def complete(path: Path, iors: Mapping[str, float]) -> None:
    """`iors` is by material name. The exporter writes an IOR only beside certain other extensions."""
    document = Document(path)
    tree = document.tree
    for mesh in tree.get("meshes", ()):
        if mesh["primitives"][0].get("targets"):
            _add_morph_normals(document, mesh["primitives"])
    for material in tree.get("materials", ()):
        if (ior := iors.get(material["name"], DEFAULT_IOR)) != DEFAULT_IOR:
            material.setdefault("extensions", {})[IOR] = {"ior": round(max(ior, 1), 4)}
            tree["extensionsUsed"] = sorted({IOR, *tree.get("extensionsUsed", ())})
    document.save()


def split_animation(path: Path, clips: Mapping[str, range], rate: float) -> None:
    """Cut the file's one animation into named ones. `clips` has their frames, which follow each other with no gap."""
    document, (first, *_) = Document(path), clips.values()
    accessors, frame_count = document.tree["accessors"], sum(map(len, clips.values()))
    whole = document.tree["animations"].pop()
    for name, frames in clips.items():
        times = np.arange(len(frames)) / rate
        every_frame, ends, samplers = document.add_times(times), document.add_times(times[[0, -1]]), []
        for sampler in whole["samplers"]:
            if accessors[sampler["input"]]["count"] < frame_count:  # The exporter keys a constant only at its ends.
                samplers.append(sampler | {"input": ends})
                continue
            output = accessors[sampler["output"]]
            per_frame = output["count"] // frame_count
            skipped = (frames.start - first.start) * per_frame * WIDTHS[output["type"]] * np.float32().itemsize
            accessors.append(
                output | {"byteOffset": output.get("byteOffset", 0) + skipped, "count": len(frames) * per_frame}
            )
            samplers.append(sampler | {"input": every_frame, "output": len(accessors) - 1})
        document.tree["animations"].append({"name": name, "channels": whole["channels"], "samplers": samplers})
    document.save()


def _add_morph_normals(document: Document, primitives: list[dict[str, Any]]) -> None:
    def joined(accessors: list[int]) -> np.ndarray:
        return np.concatenate([document.read(accessor) for accessor in accessors])

    rest, normals = (joined([part["attributes"][name] for part in primitives]) for name in ("POSITION", "NORMAL"))
    starts = np.cumsum(
        [0, *(document.tree["accessors"][part["attributes"]["POSITION"]]["count"] for part in primitives)]
    )
    corners = [document.read(part["indices"]).astype(int) + start for part, start in zip(primitives, starts)]
    # The exporter splits vertices at UV seams and between materials. Those that share a normal are shaded as one.
    _, firsts, welded = np.unique(np.hstack([rest, normals]), axis=0, return_index=True, return_inverse=True)
    welded, rest, normals = welded.ravel(), rest[firsts], normals[firsts]
    triangles = welded[np.concatenate(corners)].reshape(-1, 3)
    partners = _quad_partners(triangles)
    at_rest = _weighted_normals(rest, triangles, triangles[partners])
    sums = _vertex_sums(at_rest, triangles, len(rest))
    # Adding the change, and not the new normal itself, keeps any custom normals.
    custom = normals - unit(sums)

    def turns(targets: tuple[dict[str, int], ...]) -> np.ndarray:
        moves = joined([target["POSITION"] for target in targets])[firsts]
        touched = moves.any(1)[triangles].any(1)
        moved = np.flatnonzero(touched | touched[partners])
        differences = _weighted_normals(rest + moves, triangles[moved], triangles[partners[moved]]) - at_rest[moved]
        turned = unit(sums + _vertex_sums(differences, triangles[moved], len(rest)))
        changes = unit(turned + custom) - normals
        changes[np.einsum("vc,vc->v", changes, changes) < LEAST_TURN**2] = 0
        return changes

    morphs = list(zip(*(part["targets"] for part in primitives)))
    for targets, changes in zip(morphs, each(turns, morphs)):
        for target, rows in zip(targets, np.split(changes[welded], starts[1:-1])):
            target["NORMAL"] = document.add_sparse(rows)


def _quad_partners(triangles: np.ndarray) -> np.ndarray:
    """Return the other half of each triangle's quad, or itself. The exporter writes the two one after the other."""
    rows, partners = np.arange(len(triangles) - 1), np.arange(len(triangles))
    joined = (triangles[:-1, :, None] == triangles[1:, None]).sum((1, 2)) == 2
    firsts = rows[joined & ((rows - np.maximum.accumulate(np.where(joined, 0, rows + 1))) % 2 == 0)]
    partners[firsts], partners[firsts + 1] = firsts + 1, firsts
    return partners


def _weighted_normals(vertices: np.ndarray, triangles: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """(T, 3 corners, 3) each face's normal times the triangle's angle at the corner, which is how Blender weights them.
    `halves` are the triangles that complete the faces."""
    corners, others = vertices.take(triangles, 0), vertices.take(halves, 0)
    areas = np.add(*(np.cross(each[:, 1] - each[:, 0], each[:, 2] - each[:, 0]) for each in (corners, others)))
    edges = unit(np.roll(corners, -1, 1) - corners)
    angles = np.arccos(np.clip(-np.einsum("tkc,tkc->tk", edges, np.roll(edges, 1, 1)), -1, 1))
    return angles[..., None] * unit(areas)[:, None]


def _vertex_sums(at_corners: np.ndarray, triangles: np.ndarray, count: int) -> np.ndarray:
    return np.stack([np.bincount(triangles.ravel(), axis, count) for axis in at_corners.reshape(-1, 3).T], 1)
