"""Makes a VRM 1.0 avatar of the .glb of a head with a full body, by adding the VRMC_vrm extension.

The specification is at https://github.com/vrm-c/vrm-specification.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import bpy

from ...core.body.humanoid import SIDES
from ...core.model.hair_bones import CHAINS, bone_names
from ...core.values.avatar import USERS, USES, AvatarTerms
from ...core.values.expressions import ARKIT_NAMES, PRESETS, VISEMES
from .. import project
from ..character import armature, key_names
from ..project import Person
from .gltf import Document

EXTENSION, LICENCE = "VRMC_vrm", "https://vrm.dev/licenses/1.0/"
SPRINGS, SPRING = "VRMC_springBone", {"stiffness": 1.2, "dragForce": 0.6, "hitRadius": 0.005}
# Each capsule runs from one joint to another, and has a radius in metres.
COLLIDERS = (("Neck", "Head", 0.045), *((f"{side}Shoulder", f"{side}Arm", 0.04) for side in SIDES))
GAZE_DEG = (30, 20)  # how far the eyes turn sideways, and up or down
# VRM's name for each of Mixamo's bones. The jaw is left out, since players that are given one let it hang open.
TRUNK = {"Hips": "hips", "Spine": "spine", "Spine1": "chest", "Spine2": "upperChest", "Neck": "neck", "Head": "head"}
LIMBS = {"Shoulder": "Shoulder", "Arm": "UpperArm", "ForeArm": "LowerArm", "Hand": "Hand", "Eye": "Eye"}
LIMBS |= {"UpLeg": "UpperLeg", "Leg": "LowerLeg", "Foot": "Foot", "ToeBase": "Toes"}
LIMBS |= {f"HandThumb{n}": f"Thumb{joint}" for n, joint in enumerate(("Metacarpal", "Proximal", "Distal"), 1)}
LIMBS |= {
    f"Hand{finger}{n}": finger.replace("Pinky", "Little") + joint
    for finger in ("Index", "Middle", "Ring", "Pinky")
    for n, joint in enumerate(("Proximal", "Intermediate", "Distal"), 1)
}
HUMAN_BONES = TRUNK | {side + ours: side.lower() + theirs for side in SIDES for ours, theirs in LIMBS.items()}
VOWELS = {"aa": "aa", "ih": "I", "ou": "U", "ee": "E", "oh": "O"}
EXPRESSIONS: dict[str, Mapping[str, float]] = {
    "happy": PRESETS["smile"],
    "relaxed": {name: weight / 2 for name, weight in PRESETS["smile"].items()},
    **{name: PRESETS[name] for name in ("angry", "sad", "surprised")},
    **{name: VISEMES[f"viseme_{viseme}"] for name, viseme in VOWELS.items()},
    **{f"blink{side}": {f"eyeBlink{side}": 1} for side in SIDES},
    "blink": {f"eyeBlink{side}": 1 for side in SIDES},
    "neutral": {},
}


@contextmanager
def at_rest(person: Person | None) -> Iterator[Person]:
    """Put the character in its T-pose, at life size on the origin and facing forwards, as VRM requires."""
    rig = armature.rig_of(person.head) if person and person.body == "full" else None
    project.require("" if rig else "a VRM avatar needs the full body, so add that first")
    assert person and rig
    layer, owner = bpy.context.view_layer, person.head
    with ExitStack() as undo:
        undo.callback(layer.update)
        layer.update()
        # Only the inverse is changed, since an Action may set the head's own transform again at any moment.
        holder = bpy.data.objects.new("FaceFit", None)
        undo.callback(bpy.data.objects.remove, holder)
        inverse = rig.matrix_world.inverted() @ owner.matrix_world @ owner.matrix_basis.inverted()
        undo.callback(setattr, owner, "matrix_parent_inverse", owner.matrix_parent_inverse.copy())
        undo.callback(setattr, owner, "parent", owner.parent)
        undo.callback(setattr, rig.data, "pose_position", rig.data.pose_position)
        owner.parent, owner.matrix_parent_inverse, rig.data.pose_position = holder, inverse, "REST"
        layer.update()
        yield person


def complete(path: Path, person: Person) -> None:
    """`path` is a .glb that `avatar.complete` has laid out."""
    document = Document(path)
    tree, nodes = document.tree, document.tree["nodes"]
    joints = {nodes[joint]["name"]: joint for skin in tree["skins"] for joint in skin["joints"]}
    if missing := [name for name in HUMAN_BONES if name not in joints]:
        project.require(f"a VRM avatar needs the bone {missing[0]}, which has been renamed or deleted")
    for holder in (*tree["meshes"], *nodes):
        holder.pop("weights", None)  # The avatar's face starts out neutral.
    eyes = [nodes[joints[f"{side}Eye"]]["translation"] for side in SIDES]
    ranges = [{"inputMaxValue": degrees, "outputScale": degrees} for degrees in GAZE_DEG]
    targets = _morph_targets(tree, person)
    tree.setdefault("extensions", {})[EXTENSION] = {
        "specVersion": "1.0",
        "meta": _meta(person),
        "humanoid": {"humanBones": {theirs: {"node": joints[ours]} for ours, theirs in HUMAN_BONES.items()}},
        "firstPerson": {"meshAnnotations": [{"node": i, "type": "auto"} for i, n in enumerate(nodes) if "mesh" in n]},
        "lookAt": {
            "type": "bone",
            "offsetFromHeadBone": [(left + right) / 2 for left, right in zip(*eyes)],
            **{f"rangeMapHorizontal{way}": ranges[0] for way in ("Inner", "Outer")},
            **{f"rangeMapVertical{way}": ranges[1] for way in ("Down", "Up")},
        },
        "expressions": {
            "preset": {name: _expression(mixture, targets) for name, mixture in EXPRESSIONS.items()},
            "custom": {name: _expression({name: 1}, targets) for name in ARKIT_NAMES},
        },
    }
    if springs := _springs(nodes, joints):
        tree["extensions"][SPRINGS] = springs
    tree["extensionsUsed"] = sorted({*tree["extensions"], *tree.get("extensionsUsed", ())})
    document.save()


def _springs(nodes: list[dict[str, Any]], joints: Mapping[str, int]) -> dict[str, Any] | None:
    """Return the spring bones of long hair, with capsules that keep it out of the neck and the shoulders."""
    chains = [names for names in map(bone_names, range(len(CHAINS))) if joints.keys() >= set(names)]
    if not chains:
        return None
    capsules = [
        {
            "node": joints[bone],
            "shape": {"capsule": {"offset": [0, 0, 0], "radius": radius, "tail": nodes[joints[end]]["translation"]}},
        }
        for bone, end, radius in COLLIDERS
    ]
    return {
        "specVersion": "1.0",
        "colliders": capsules,
        "colliderGroups": [{"name": "Body", "colliders": list(range(len(capsules)))}],
        "springs": [
            {"name": names[0], "joints": [{"node": joints[name], **SPRING} for name in names], "colliderGroups": [0]}
            for names in chains
        ],
    }


def _meta(person: Person) -> dict[str, Any]:
    terms = AvatarTerms(**{field.name: getattr(person.avatar, field.name) for field in fields(AvatarTerms)})
    changes = "allowModificationRedistribution" if terms.redistribution else "allowModification"
    return {
        "name": terms.title or person.id_data.name,
        "authors": [terms.author or "Unknown"],
        "licenseUrl": LICENCE,
        "avatarPermission": USERS[terms.users],
        "commercialUsage": USES[terms.use],
        "allowRedistribution": terms.redistribution,
        "modification": changes if terms.modification else "prohibited",
        "creditNotation": "required",
        **dict.fromkeys(("allowExcessivelyViolentUsage", "allowExcessivelySexualUsage"), False),
        **dict.fromkeys(("allowPoliticalOrReligiousUsage", "allowAntisocialOrHateUsage"), False),
    }


def _morph_targets(tree: Mapping[str, Any], person: Person) -> dict[str, list[dict[str, int]]]:
    """For each ARKit name, the node and the index of its morph target in every mesh that has one."""
    spellings = {key.name: name for name, key in key_names.find(person.head, ARKIT_NAMES).items()}
    targets: dict[str, list[dict[str, int]]] = {name: [] for name in ARKIT_NAMES}
    for node, each in enumerate(tree["nodes"]):
        names = tree["meshes"][each["mesh"]].get("extras", {}).get("targetNames", ()) if "mesh" in each else ()
        for index, name in enumerate(names):
            targets.get(spellings.get(name, name), []).append({"node": node, "index": index})
    return targets


def _expression(mixture: Mapping[str, float], targets: Mapping[str, list[dict[str, int]]]) -> dict[str, Any]:
    binds = [target | {"weight": weight} for name, weight in mixture.items() for target in targets[name]]
    return {"morphTargetBinds": binds} if binds else {}
