"""Lays out the glTF file of a head with a body as avatar players, such as TalkingHead, expect.

They look for a node named Armature that holds the skeleton and the skinned meshes, and for Mixamo's names for the eyes.
"""

from __future__ import annotations

from pathlib import Path

from ...core.model.skeleton import EYE_BONES
from .gltf import Document

ROOT = "Armature"
EYE_NAMES = dict(zip(EYE_BONES, ("LeftEye", "RightEye")))


def complete(path: Path, rig_name: str) -> None:
    document = Document(path)
    nodes, scene = document.tree["nodes"], document.tree["scenes"][0]
    root = next(node for node in nodes if node.get("name") == rig_name)
    for joint in {joint for skin in document.tree.get("skins", ()) for joint in skin["joints"]}:
        nodes[joint]["name"] = EYE_NAMES.get(nodes[joint]["name"], nodes[joint]["name"])
    # glTF ignores the transforms above a skinned mesh, so the meshes do not move.
    skinned = [index for index in scene["nodes"] if "skin" in nodes[index] and "children" not in nodes[index]]
    root["name"], root["children"] = ROOT, root["children"] + skinned
    scene["nodes"] = [index for index in scene["nodes"] if index not in skinned]
    document.save()
