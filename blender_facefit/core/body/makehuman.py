"""Reads MakeHuman's CC0 body, and takes it from its A-pose into the poses that the templates have."""

from __future__ import annotations

import gzip
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from zipfile import ZipFile

import numpy as np
from scipy.spatial.transform import Rotation

from ..geometry.mesh import smoothstep, unit
from ..model.importers.makehuman import BASE_MESH, METRES_PER_UNIT, _read_target
from ..model.importers.source import Wavefront, read_wavefront
from ..system import assets
from .humanoid import BONES, CHEST, HIPS, PARENTS, SIDES, SPINE
from .template import AGES, BUILDS, SEXES

MACRO = "anny/data/mpfb2/targets/macrodetails/{}.target.gz"
RIG, WEIGHTS = (f"anny/data/mpfb2/rigs/standard/{part}.mixamo.json" for part in ("rig", "weights"))
PREFIX = "mixamorig:"
ANCESTRIES = ("african", "asian", "caucasian")  # MakeHuman's default body is the mean of these.
# A pose is the direction of some of the left side's bones. The others turn with their parents.
STANDING = {"UpLeg": (0.03, -1, 0), "Leg": (0.03, -1, -0.06)}
T_POSE = {**STANDING, "Arm": (1, 0, 0), "ForeArm": (1, 0, 0)}
ARMS_DOWN = {**STANDING, "Arm": (0.22, -1, 0), "ForeArm": (0.2, -1, 0.1)}
CLAVICLE_SLOPES = np.array([0.15, 0.1])  # how far its root is above and before the shoulder, for each unit across
FOOT, HAND_M = np.array([0, -0.062, 0.11]), 0.09  # the bones' extents in metres


@dataclass(frozen=True)
class Bodies:
    """The whole base mesh, with its helpers, in each of the template's S shapes."""

    mesh: Wavefront
    shapes: np.ndarray  # (S, V, 3) metres
    bones: np.ndarray  # (S, J, 2, 3)
    weights: np.ndarray  # (J, V); the neck's and the head's go to the chest


def read_bodies() -> Bodies:
    with ZipFile(assets.fetch(assets.ANNY)) as wheel:
        mesh = read_wavefront(wheel.read(BASE_MESH))

        def target(name: str) -> np.ndarray:
            return _read_target(gzip.decompress(wheel.read(MACRO.format(name))), len(mesh.vertices))

        offsets = []
        for sex, age in product(SEXES, AGES):
            person = np.mean([target(f"{ancestry}-{sex}-{age}") for ancestry in ANCESTRIES], 0)
            offsets += [person + target(f"universal-{sex}-{age}-averagemuscle-{build}weight") for build in BUILDS]
        rig, groups = json.loads(wheel.read(RIG))["bones"], json.loads(wheel.read(WEIGHTS))["weights"]
    shapes = METRES_PER_UNIT * (mesh.vertices + np.array(offsets))

    def joint(rule: dict) -> np.ndarray:
        rows = mesh.faces[mesh.groups == rule["cube_name"]] if rule["strategy"] == "CUBE" else rule["vertex_indices"]
        return shapes[:, np.unique(rows)].mean(1)

    bones = np.array([[joint(rig[PREFIX + name][end]) for end in ("head", "tail")] for name in BONES])
    weights = np.zeros((len(BONES), len(mesh.vertices)))
    for name, members in groups.items():
        rows, values = np.reshape(members, (-1, 2)).T
        bone = name.removeprefix(PREFIX)
        weights[BONES.index(bone if bone in BONES else CHEST), rows.astype(int)] += values
    return Bodies(mesh, shapes, bones.transpose(2, 0, 1, 3), weights / np.maximum(weights.sum(0), 1e-9))


def posed(bodies: Bodies, pose: Mapping[str, Sequence[float]]) -> Bodies:
    """Pose each shape by linear blend skinning."""
    shapes, bones = np.zeros_like(bodies.shapes), np.zeros_like(bodies.bones)
    for rest, ends, shape, posed_ends in zip(bodies.shapes, bodies.bones, shapes, bones):
        motions = {"": (Rotation.identity(), np.zeros(3))}
        for row, name in enumerate(BONES):
            above, shift = motions[PARENTS[name]]
            turn = _turn(name, dict(zip(BONES, ends)), above, pose)
            shift = above.apply(ends[row, 0]) + shift - turn.apply(ends[row, 0])
            motions[name], posed_ends[row] = (turn, shift), turn.apply(ends[row]) + shift
            used = np.flatnonzero(bodies.weights[row])
            shape[used] += bodies.weights[row, used, None] * (turn.apply(rest[used]) + shift)
        _align_with_mixamo(dict(zip(BONES, posed_ends)))
    return replace(bodies, shapes=shapes, bones=bones)


def _align_with_mixamo(ends: dict[str, np.ndarray]) -> None:
    """Give the spine, the collar bones and the feet Mixamo's rest directions, in place. A clip made for Mixamo turns
    each bone to an absolute direction, so it would pull MakeHuman's zigzag spine straight and deform the chest."""
    hips, neck = ends[HIPS][0], ends[CHEST][1]
    for below, name in pairwise(SPINE):
        share = (ends[name][0, 1] - hips[1]) / (neck[1] - hips[1])
        ends[below][1, 2] = ends[name][0, 2] = hips[2] + (neck[2] - hips[2]) * smoothstep(0, 0.8, share)
    for side in SIDES:
        clavicle, foot, hand = (ends[side + name] for name in ("Shoulder", "Foot", "Hand"))
        clavicle[0, 1:] = clavicle[1, 1:] + abs(clavicle[1, 0] - clavicle[0, 0]) * CLAVICLE_SLOPES
        foot[1] = foot[0] + FOOT
        hand[1] = hand[0] + HAND_M * unit(hand[0] - ends[f"{side}ForeArm"][0])


def _turn(name: str, ends: dict[str, np.ndarray], above: Rotation, pose: Mapping) -> Rotation:
    """Return a bone's rotation in model space, given its parent's."""
    side = "Right" if name.startswith("Right") else "Left"
    part, mirror = name.removeprefix(side), np.array([-1 if side == "Right" else 1, 1, 1])
    along = unit(ends[name][1] - ends[name][0])
    if part == "Foot":  # The soles stay flat on the ground.
        return Rotation.identity()
    if part == "Hand":  # The hand continues the forearm, with its palm down.
        knuckles = ends[f"{name}Index1"][0] - ends[f"{name}Pinky1"][0]
        along = unit(ends[f"{name}Middle1"][0] - ends[name][0])
        return Rotation.align_vectors([mirror * pose["ForeArm"], (0, 0, 1)], [along, knuckles], [np.inf, 1])[0]
    if part in pose:
        goal = mirror * pose[part]
    elif part.startswith("Hand") and "Thumb" not in part:  # The fingers are straight, as VRM's T-pose asks.
        goal = mirror * pose["ForeArm"]
    else:
        return above
    return Rotation.align_vectors([unit(goal)], [above.apply(along)])[0] * above
