"""The places that an export can be meant for. Their order gives the numbers that a .blend stores, so only append."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ExportDestination:
    title: str
    suffix: str
    density: str  # the level of detail that choosing it sets
    about: str


DESTINATIONS = {
    "WEB": ExportDestination("Web", "glb", "medium", "For three.js and talking avatars. Tested in a browser."),
    "VRM": ExportDestination("VRM Avatar", "vrm", "medium", "For streaming and social VR. Tested in three-vrm."),
    "UNITY": ExportDestination("Unity", "fbx", "medium", "Follows Unity's documentation, and was not run there."),
    "UNREAL": ExportDestination("Unreal", "fbx", "high", "Follows its users' reports, and was not run in Unreal."),
    "GODOT": ExportDestination("Godot", "glb", "medium", "A valid glTF file, which was not run in Godot."),
    "PRINT": ExportDestination("3D Print", "stl", "", "One watertight bust with a flat base."),
    "USD": ExportDestination("USD", "usdz", "high", "For film tools. Tested by reading it back."),
    "OBJ": ExportDestination("OBJ", "obj", "high", "A still mesh with its textures, for any program."),
}
