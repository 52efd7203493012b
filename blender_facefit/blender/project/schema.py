"""Converts the core's values to and from the records that the project stores. docs/formats.md lists the same keys.

Every key is spelled out here, so the core's classes can change freely. To change a key or its meaning, raise
`FORMAT_VERSION` and add a step to `migrations`. Nothing stored depends on the model's modes or its triangles.
"""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ...core.geometry.camera import Camera
from ...core.geometry.products import dots
from ...core.model.morphable import MorphableModel
from ...core.values.hairstyle import Hairstyle
from ...core.values.job import Pin
from ...core.values.results import Groom, Hair, Head, Hidden, ModelPose, PhotoFit, Pose
from ...core.values.take import Take
from . import records

SAME_SHAPE_M = 1e-5  # This tolerance covers two computers rounding differently as they prepare one model.
REWEIGHTINGS = 8
PROJECTED_VERTICES = 2000  # This is many times the number of modes, yet few enough not to stall the UI.
PROJECTION_NOISE_M = 1e-4  # This regulariser keeps a mode at zero if the vertices do not constrain it.


@dataclass(frozen=True)
class FitLandmarks:
    """The part of a photo's fit that can be shown without the model."""

    found: np.ndarray
    fitted: np.ndarray
    used: np.ndarray
    camera: Camera


@dataclass(frozen=True)
class StoredTake:
    take: Take
    title: str  # which its Actions are named after
    first_frame: int  # of the scene, at the take's time 0
    filmed: bool  # whether it was tracked from a video, and so has the head's position


def topology(faces: np.ndarray) -> str:
    """Return a digest of the mesh's connectivity, which does not depend on the order or the winding of its faces."""
    corners = np.sort(faces, axis=1).astype("<i4")
    return records.digest(corners[np.lexsort(corners.T)].tobytes())


def write_vertices(vertices: np.ndarray) -> str:
    return records.dump({"vertices": vertices.astype(np.float32)})


def read_vertices(text: str) -> np.ndarray:
    return records.load(text)["vertices"]


def write_head(head: Head) -> str:
    record = {"vertices": head.vertices, "colours": head.colours, "confidence": head.confidence}
    record |= {} if head.smile is None else {"smile": head.smile}
    return records.dump({key: values.astype(np.float32) for key, values in record.items()})


def read_head(text: str) -> Head:
    """Read the head without its hair, and without its poses, which are stored with the photos."""
    record = records.load(text)
    return Head(
        vertices=record["vertices"],
        colours=record["colours"],
        poses=(),
        confidence=record["confidence"],
        smile=record.get("smile"),
    )


def write_hair(hair: Hair, scalp: np.ndarray) -> str:
    """`scalp` has the vertices of the head that the hair was grown on."""
    floats = {"vertices": hair.vertices, "uvs": hair.uvs, "scalp": scalp}
    integers = {"faces": hair.faces, "ids": hair.ids, "roots": hair.roots}
    return records.dump(
        {key: values.astype(np.float32) for key, values in floats.items()}
        | {key: values.astype(np.int32) for key, values in integers.items()}
        | {"style": np.array(astuple(hair.style))}
        | ({f"guide_{key}": values for key, values in vars(hair.groom).items()} if hair.groom else {})
        | ({} if hair.chains is None else {"chains": hair.chains})
    )


def read_hair(text: str) -> tuple[Hair, np.ndarray]:
    record = records.load(text)
    # Hair that has no stored style was grown before a head covering could be kept.
    style = Hairstyle(*record["style"].tolist()) if "style" in record else Hairstyle(headwear="remove")
    groom = (
        Groom(record["guide_points"], record["guide_uvs"], record["guide_locks"]) if "guide_points" in record else None
    )
    mesh = Hair(record["vertices"], record["faces"], record["uvs"], record["ids"], record["roots"])
    return replace(mesh, style=style, groom=groom, chains=record.get("chains")), record["scalp"]


def write_binding(points: np.ndarray, skin: np.ndarray, topology: str) -> str:
    """Store the vertices of a mesh that the artist has edited, and the head's vertices at the time of binding."""
    return records.dump({"vertices": points.astype(np.float32), "scalp": skin.astype(np.float32), "topology": topology})


def read_binding(text: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the bound points and the head's vertices. This also reads a record from `write_hair`."""
    record = records.load(text)
    return record["vertices"], record["scalp"]


def read_bound_topology(text: str) -> str:
    return str(records.load(text)["topology"])


def is_hair(text: str) -> bool:
    """Whether a binding is a full record from `write_hair`."""
    return "roots" in records.load(text)


def write_take(take: Take, title: str, first_frame: int) -> str:
    """The video is no part of the record: its camera and its sound strip hold that."""
    floats = {"weights": take.weights, "rotations": take.rotations, "shifts": take.shifts}
    record = {"times": take.times, "expression_names": np.array(take.names, str), "filmed": bool(take.footage)}
    record |= {key: values.astype(np.float32) for key, values in floats.items()}
    return records.dump(record | {"title": title, "first_frame": first_frame})


def read_take(text: str) -> StoredTake:
    record = records.load(text)
    names, rotations = tuple(record["expression_names"].tolist()), record["rotations"].astype(float)
    take = Take(record["times"], names, record["weights"], rotations, record["shifts"].astype(float))
    return StoredTake(take, str(record["title"]), int(record["first_frame"]), bool(record["filmed"]))


def write_mask(mask: np.ndarray) -> str:
    return records.dump(_mask_record(mask))


def read_mask(text: str) -> np.ndarray:
    record = records.load(text)
    return np.unpackbits(record["bits"], axis=1, count=int(record["width"])).astype(bool)


def write_hidden(hidden: Hidden) -> str:
    return records.dump({**_mask_record(hidden.mask), "box_px": hidden.box})


def read_hidden(text: str) -> Hidden:
    left, top, right, bottom = records.load(text)["box_px"].tolist()
    return Hidden(read_mask(text), (left, top, right, bottom))


def write_pose(pose: Pose, model: MorphableModel) -> str:
    return records.dump(_pose_record(pose, model))


def read_camera(text: str) -> Camera:
    """Read the camera from a pose record or a fit record."""
    record = records.load(text)
    return Camera(record["rotation"], record["translation"], float(record["focal_px"]), record["principal_px"])


def with_camera(text: str, camera: Camera) -> str:
    """Return the pose record with its camera replaced."""
    return records.dump(records.load(text) | _camera_record(camera))


def read_pose(text: str, model: MorphableModel) -> Pose:
    """Read the pose from a pose or fit record. Expressions that the model lacks are dropped; its new ones get 0."""
    record = records.load(text)
    weights = dict(zip(record["expression_names"].tolist(), record["expression"].tolist()))
    return Pose(read_camera(text), np.array([weights.get(name, 0.0) for name in model.expression_names]))


def write_fit(fit: PhotoFit, model: MorphableModel) -> str:
    return records.dump(
        {
            **_pose_record(fit.pose, model),
            "size_px": fit.size,
            "vertices": model.shape(fit.identity).astype(np.float32),
            "vertices_have_expression": False,
            "identity": fit.identity,
            "colours": fit.colours.astype(np.float32),
            "image_error": fit.image_error,
            "landmarks_found": fit.landmarks,
            "landmarks_fitted": fit.landmarks_fitted,
            "landmarks_used": fit.landmarks_used,
        }
    )


@lru_cache(maxsize=128)
def read_fit(text: str, model: MorphableModel) -> PhotoFit:
    record, pose, marks = records.load(text), read_pose(text, model), read_landmarks(text)
    expression = pose.expression * record["vertices_have_expression"]
    width, height = record["size_px"].tolist()
    return PhotoFit(
        size=(width, height),
        pose=ModelPose(pose.camera, pose.expression),
        identity=_identity(model, record["vertices"], expression, record["identity"]),
        colours=record["colours"],
        image_error=record["image_error"],
        landmarks=marks.found,
        landmarks_fitted=marks.fitted,
        landmarks_used=marks.used,
    )


def read_landmarks(text: str) -> FitLandmarks:
    fit = records.load(text)
    return FitLandmarks(fit["landmarks_found"], fit["landmarks_fitted"], fit["landmarks_used"], read_camera(text))


def write_pin(pin: Pin, model: MorphableModel) -> dict[str, Any]:
    return {"vertices": model.triangles[pin.triangle].tolist(), "weights": list(pin.weights), "pixel": list(pin.pixel)}


def read_pin(row: dict[str, Any], model: MorphableModel) -> Pin:
    x, y = row["pixel"]
    return Pin(*_on_triangle(model, tuple(row["vertices"]), tuple(row["weights"])), (x, y))


def _mask_record(mask: np.ndarray) -> dict[str, Any]:
    return {"bits": np.packbits(mask, axis=1), "width": mask.shape[1]}


def _camera_record(camera: Camera) -> dict[str, Any]:
    return {
        "rotation": camera.rotation,
        "translation": camera.translation,
        "focal_px": camera.focal,
        "principal_px": camera.principal,
    }


def _pose_record(pose: Pose | ModelPose, model: MorphableModel) -> dict[str, Any]:
    return {
        **_camera_record(pose.camera),
        "expression_names": np.array(model.expression_names, str),
        "expression": pose.expression,
    }


def _identity(model: MorphableModel, vertices: np.ndarray, expression: np.ndarray, hint: np.ndarray) -> np.ndarray:
    """The model's coefficients for a shape whose unknown vertices are NaN: the `hint`, if that still gives the shape,
    and otherwise the projection onto the modes. That is reweighted, so that it passes over the parts of the model that
    have changed since, such as an expression or the teeth."""
    rows = np.flatnonzero(np.isfinite(vertices[:, 0]))
    rows = rows[:: max(len(rows) // PROJECTED_VERTICES, 1)]
    neutral = model.express(vertices, -expression) if expression.any() else vertices
    if len(hint) == len(model.identity) and np.allclose(model.shape(hint)[rows], neutral[rows], 0, SAME_SHAPE_M):
        return hint
    offsets = (neutral[rows] - model.mean[rows]).ravel()
    modes = model.identity[:, rows].reshape(len(model.identity), -1).astype(float)
    weighted = modes
    for _ in range(REWEIGHTINGS):
        identity = np.linalg.solve(
            dots(weighted, modes) + PROJECTION_NOISE_M**2 * np.eye(len(modes)), weighted @ offsets
        )
        misses = np.linalg.norm((identity @ modes - offsets).reshape(-1, 3), axis=1).repeat(3)
        weighted = modes / (1 + (misses / (np.median(misses) + SAME_SHAPE_M)) ** 2)
    return identity


@lru_cache(maxsize=1024)  # The overlay calls this on every redraw.
def _on_triangle(
    model: MorphableModel, vertices: tuple[int, ...], weights: tuple[float, ...]
) -> tuple[int, tuple[float, float, float]]:
    """Return the model's triangle and barycentric weights for a point given by three vertices of one face."""
    shared = np.isin(model.triangles, vertices).sum(1)
    if shared.max() == 3:
        triangle = int(shared.argmax())
        a, b, c = (weights[vertices.index(corner)] for corner in model.triangles[triangle].tolist())
        return triangle, (a, b, c)

    # The quad is now split along its other diagonal.
    point, nearby = np.array(weights) @ model.mean[list(vertices)], np.flatnonzero(shared == 2)
    corners = model.mean[model.triangles[nearby]].astype(float)
    along = np.einsum("nc,nck->nk", point - corners[:, 0], np.linalg.pinv(corners[:, 1:] - corners[:, :1]))
    blends = np.column_stack([1 - along.sum(1), along]).clip(0)
    blends /= blends.sum(1, keepdims=True)
    best = np.linalg.norm(np.einsum("nk,nkc->nc", blends, corners) - point, axis=1).argmin()
    a, b, c = blends[best].tolist()
    return int(nearby[best]), (a, b, c)
