"""The core's value types as bytes, between Blender and its child process. Needs numpy alone.

The bytes are an .npz whose first array is a JSON tree that points at the others. They hold the names of classes and
fields, so only the same release can read them: what is to be kept goes through `blender/project/schema.py`.
"""

from __future__ import annotations

import dataclasses
import io
import json
import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ..core import values
from ..core.geometry import camera

_MODULES = [import_module(f"{values.__name__}.{found.name}") for found in pkgutil.iter_modules(values.__path__)]
_TYPES = {
    name: kind
    for module in (camera, *_MODULES)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and dataclasses.is_dataclass(kind)
}


def pack(value: Any) -> bytes:
    arrays: list[np.ndarray] = []

    def tree(item: Any) -> Any:
        if isinstance(item, np.generic):
            return item.item()
        if isinstance(item, np.ndarray | bytes):
            arrays.append(np.frombuffer(item, np.uint8) if isinstance(item, bytes) else item)
            return ["bytes" if isinstance(item, bytes) else "array", len(arrays)]
        if isinstance(item, Path):
            return ["path", str(item)]
        if isinstance(item, dict):
            return ["dict", [[tree(key), tree(entry)] for key, entry in item.items()]]
        if isinstance(item, tuple | list | frozenset):
            return ["set" if isinstance(item, frozenset) else "tuple", [tree(entry) for entry in item]]
        if dataclasses.is_dataclass(item):
            return [type(item).__name__, {f.name: tree(getattr(item, f.name)) for f in dataclasses.fields(item)}]
        return item

    index = np.frombuffer(json.dumps(tree(value)).encode(), np.uint8)
    stream = io.BytesIO()
    np.savez(stream, index, *arrays)
    return stream.getvalue()


def unpack(data: bytes) -> Any:
    """The packed value, with lists turned into tuples."""
    arrays = np.load(io.BytesIO(data))

    def build(node: Any) -> Any:
        match node:
            case ["array", place]:
                return arrays[f"arr_{place}"]
            case ["bytes", place]:
                return arrays[f"arr_{place}"].tobytes()
            case ["path", text]:
                return Path(text)
            case ["dict", pairs]:
                return {build(key): build(entry) for key, entry in pairs}
            case ["set", entries]:
                return frozenset(map(build, entries))
            case ["tuple", entries]:
                return tuple(map(build, entries))
            case [name, fields]:
                return _TYPES[name](**{key: build(entry) for key, entry in fields.items()})
        return node

    return build(json.loads(arrays["arr_0"].tobytes()))
