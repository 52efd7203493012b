"""Brings a project that an earlier release saved up to `FORMAT_VERSION`, one released version at a time.

A step works on stored keys alone. It uses none of the core's classes and no face model, so it goes on working however
those change.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

import bpy
import numpy as np

from .. import objects, project
from ..animation import actions, take_video
from ..photos import cameras
from . import Entry, Person, records, schema


def upgrade(person: Person) -> None:
    while person.version in STEPS:
        step, version = STEPS[person.version]
        step(person)
        person.version = version


# Version 1 stored expressions by position, in these orders.
ARKIT_1 = (  # noqa: SIM905
    "browDownLeft browDownRight browInnerUp browOuterUpLeft browOuterUpRight cheekPuff cheekSquintLeft "
    "cheekSquintRight eyeBlinkLeft eyeBlinkRight eyeLookDownLeft eyeLookDownRight eyeLookInLeft eyeLookInRight "
    "eyeLookOutLeft eyeLookOutRight eyeLookUpLeft eyeLookUpRight eyeSquintLeft eyeSquintRight eyeWideLeft eyeWideRight "
    "jawForward jawLeft jawOpen jawRight mouthClose mouthDimpleLeft mouthDimpleRight mouthFrownLeft mouthFrownRight "
    "mouthFunnel mouthLeft mouthLowerDownLeft mouthLowerDownRight mouthPressLeft mouthPressRight mouthPucker "
    "mouthRight mouthRollLower mouthRollUpper mouthShrugLower mouthShrugUpper mouthSmileLeft mouthSmileRight "
    "mouthStretchLeft mouthStretchRight mouthUpperUpLeft mouthUpperUpRight noseSneerLeft noseSneerRight tongueOut"
).split()
FLAME_JOINTS_1 = ["jawPitch", "jawYaw", "jawRoll", "neckPitch", "neckYaw", "neckRoll", "eyesPitch", "eyesYaw"]
MOST_NUMBERED_EXPRESSIONS_1 = 50


def _from_1(person: Person) -> None:
    """Version 1 stored trees of Python's class and field names, fits as coefficients, and pins by triangle."""
    meshes = _faces_by_digest_1()
    changes: list[tuple[Any, str, str]] = []  # These are applied last, so a failure leaves version 1 intact.
    if person.shape:
        head = _load_1(person.shape)
        record = {key: head[key].astype(np.float32) for key in ("vertices", "colours", "confidence")}
        changes.append((person, "shape", records.dump(record)))
    for name in ("merged", "held"):
        if text := getattr(person, name):
            changes.append((person, name, records.dump({"vertices": _load_1(text).astype(np.float32)})))
    for entry in person.photos:
        if entry.mask:
            bits, width = _load_1(entry.mask)
            changes.append((entry, "mask", records.dump({"bits": bits, "width": width})))
        if entry.pose:
            # These weights are for the model's own expressions. Converting them to shape key weights needs the model.
            pose = _pose_from_1(_load_1(entry.pose), person)
            changes.append((entry, "pose", records.dump(pose)))
        if entry.fit:
            changes.append((entry, "fit", records.dump(_fit_from_1(entry, person))))
        changes += [(entry, "pins", json.dumps(_pins_from_1(entry, meshes))), (entry, "fit_inputs", "")]
    topology = schema.topology(meshes[person.topology]) if person.topology in meshes else ""
    for holder, name, text in [*changes, (person, "topology", topology), (person, "model_sample", "")]:
        setattr(holder, name, text)
    for kind in ("colour", "normal", "roughness"):
        if image := getattr(person, kind):
            image["facefit_map"] = kind
    _find_gaze_targets_1(person)


def _load_1(text: str) -> Any:
    """Load a version 1 record, with a dictionary in place of each object."""
    arrays = records.load(text)

    def build(node: Any) -> Any:
        match node:
            case ["array", place]:
                return arrays[f"arr_{place}"]
            case ["tuple", entries]:
                return [build(entry) for entry in entries]
            case [_, dict(fields)]:
                return {key: build(entry) for key, entry in fields.items()}
        return node

    return build(json.loads(arrays["arr_0"].tobytes()))


def _pose_from_1(pose: dict[str, Any], person: Person) -> dict[str, Any]:
    camera, count, names = pose["camera"], len(pose["expression"]), ARKIT_1
    if count != len(ARKIT_1):
        is_flame = count > MOST_NUMBERED_EXPRESSIONS_1 or person.fitted_model.lower().endswith(".pkl")
        joints = FLAME_JOINTS_1 if is_flame else []
        names = [f"expression{number + 1:02}" for number in range(count - len(joints))] + joints
    return {
        "rotation": camera["rotation"],
        "translation": camera["translation"],
        "focal_px": camera["focal"],
        "principal_px": camera["principal"],
        "expression_names": np.array(names, str),
        "expression": pose["expression"],
    }


def _fit_from_1(entry: Entry, person: Person) -> dict[str, Any]:
    """Take the fit's shape from its mesh. If that was edited, rebuild a few vertices from the stored model sample."""
    fit = _load_1(entry.fit)
    mesh = entry.fit_object.data if entry.fit_object and entry.fit_object.type == "MESH" else None
    untouched = mesh is not None and mesh.get("facefit_digest") == records.digest(objects.positions(mesh).tobytes())
    if untouched:
        vertices = objects.to_core(objects.positions(mesh))
    else:
        sample, vertices = _load_1(person.model_sample), np.full((len(fit["colours"]), 3), np.nan, np.float32)
        rows = np.linspace(0, len(vertices) - 1, sample.shape[1]).astype(int)
        vertices[rows] = sample[0] + np.tensordot(fit["identity"], sample[1:], 1)
    return {
        **_pose_from_1(fit["pose"], person),
        "size_px": fit["size"],
        "vertices": vertices,
        "vertices_have_expression": untouched,
        "identity": fit["identity"],
        "colours": fit["colours"].astype(np.float32),
        "image_error": fit["image_error"],
        "landmarks_found": fit["landmarks"],
        "landmarks_fitted": fit["landmarks_fitted"],
        "landmarks_used": fit["landmarks_used"],
    }


def _faces_by_digest_1() -> dict[str, np.ndarray]:
    """Map version 1's topology names, which are digests of the faces, to the faces of the file's heads and fits."""
    found = (objects.quads(mesh) for mesh in bpy.data.meshes if "segment" in mesh.attributes)
    return {records.digest(faces.tobytes()): faces for faces in found if faces is not None}


def _pins_from_1(entry: Entry, meshes: dict[str, np.ndarray]) -> dict[str, list[dict[str, Any]]]:
    pins = {}
    for digest, rows in json.loads(entry.pins).items():
        if (faces := meshes.get(digest)) is not None:
            triangles = np.concatenate([faces[:, :3], faces[faces[:, 3] >= 0][:, [0, 2, 3]]])
            pins[schema.topology(faces)] = [
                {"vertices": triangles[triangle].tolist(), "weights": weights, "pixel": pixel}
                for triangle, weights, pixel in rows
            ]
        elif rows:
            project.tell(project.owner(entry), f"Pins on {entry.name} were dropped: their mesh is not in this file")
    return pins


def _find_gaze_targets_1(person: Person) -> None:
    """Record each head's gaze target, which version 1 referenced only through Warp modifiers. Those keep working until
    `shape.add_rig` has the model and can replace them. Copies of the head are included, as they may be picked later."""
    for thing in {person.head, *person.id_data.all_objects} - {None}:
        aims = [warp.object_to for warp in thing.modifiers if project.is_eye_warp(warp) and warp.object_to]
        targets = [rule.target for aim in aims for rule in aim.constraints if rule.type == "DAMPED_TRACK"]
        if any(targets):
            thing["facefit_gaze"] = next(filter(None, targets))


def _from_4(person: Person) -> None:
    """Version 4 did not record its cameras' placement or which Actions were takes, and tied a sound to its head by
    name. It also lacked the photos' digests, which the next job computes."""
    for entry in person.photos:
        for thing, record in ((entry.camera, entry.pose), (entry.fit_camera, entry.fit)):
            if thing and record:  # The record has the original placement, even if the artist has moved the camera.
                camera = schema.read_camera(record)
                cameras.remember(thing, cameras.matrix_of(camera), camera.focal * cameras.SENSOR_MM / max(entry.size))
            elif thing:
                cameras.remember(thing, thing.matrix_basis, thing.data.lens)
    for thing in {person.head, *person.id_data.all_objects} - {None}:
        video = thing.get("facefit_video_camera")
        holders = (getattr(thing.data, "shape_keys", None), thing.get("facefit_rig"), video and video.data)
        for animation in (holder.animation_data for holder in holders if holder and "facefit_rig" in thing):
            if animation and animation.action and re.search(r" (Face|Head|Video)(\.\d+)?$", animation.action.name):
                animation.action[actions.TAKE] = True
        if video and video.parent == thing:
            cameras.remember(video, video.matrix_basis, video.data.lens)
            files = {background.image.filepath for background in video.data.background_images if background.image}
            for strip in (strip for scene in bpy.data.scenes for strip in take_video.strips(scene)):
                name = strip.get("facefit_head")
                renamed = name and name not in bpy.data.objects and strip.sound.filepath in files
                if name == thing.name or renamed:
                    strip.sound[take_video.HEAD] = thing


# This maps a version to its upgrade step and the version that results. Versions 2 and 3 were never released.
STEPS: dict[int, tuple[Callable[[Person], None], int]] = {1: (_from_1, 4), 4: (_from_4, 5)}
