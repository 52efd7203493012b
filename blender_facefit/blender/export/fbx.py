"""Completes a file from Blender's FBX exporter, where that has no option for what is needed."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

# FBX's code for each type of value, and the name that Blender's encoder has for it.
KINDS = dict(zip(b"BCZYILFDRS", "bool char int8 int16 int32 int64 float32 float64 bytes string".split()))  # noqa: SIM905
KINDS |= dict(zip(b"bcilfd", (f"{kind}_array" for kind in ("bool", "byte", "int32", "int64", "float32", "float64"))))
PATH_NODES = {b"FileName", b"Filename", b"RelativeFilename"}
PATH_PROPERTIES = {b"Path", b"Original|ApplicationNativeFile"}


def complete(path: Path) -> None:
    """Cut each path down to its file name, since the textures are embedded and the folders are private. And connect
    each alpha map to TransparentColor too: Unity draws a material opaque unless that property has a map."""
    from io_scene_fbx import encode_bin, parse_fbx

    def copy(node: Any) -> Any:
        made, values = encode_bin.FBXElem(node.id), list(node.props)
        if node.id in PATH_NODES or (node.id == b"P" and values[0] in PATH_PROPERTIES):
            values[-1] = re.split(rb"[/\\]", values[-1])[-1]
        for code, value in zip(node.props_type, values):
            getattr(made, f"add_{KINDS[code]}")(value)
        made.elems = [copy(child) for child in node.elems]
        return made

    root, version = parse_fbx.parse(str(path))
    (connections,) = (node.elems for node in root.elems if node.id == b"Connections")
    alphas = [link for link in connections if link.props[-1] == b"TransparencyFactor"]
    connections += [link._replace(props=[*link.props[:-1], b"TransparentColor"]) for link in alphas]
    encode_bin.write(str(path), copy(root), version)
