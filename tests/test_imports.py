"""Imports point one way: ui -> scene, worker -> core. Only the Blender half knows bpy."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "blender_facefit"
BLENDER = {"bpy", "bpy_extras", "bmesh", "mathutils", "gpu", "gpu_extras", "blf"}
MAY_IMPORT = {
    "core": set(),
    "cli": {"core", "scene"},
    "__main__": {"cli"},
    "worker": {"core", "cli"},
    "scene": {"core", *BLENDER},
    "jobs": {"core", "scene", "worker", *BLENDER},
    "api": {"core", "scene", "jobs", *BLENDER},
}
ABOVE_THE_REST = {"ui", "__init__"}
PARTS = {path.stem for path in PACKAGE.iterdir() if path.suffix == ".py" or (path / "__init__.py").exists()}


def imports_of(path):
    package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{module}.{alias.name}", node.level > 0) for alias in node.names)


@pytest.mark.parametrize("part", sorted(PARTS - ABOVE_THE_REST))
def test_a_part_imports_only_what_lies_below_it(part):
    files = [*(PACKAGE / part).rglob("*.py"), *PACKAGE.glob(f"{part}.py")]
    used = {name.split(".")[relative] for file in files for name, relative in imports_of(file)}
    assert files
    assert used & (PARTS | BLENDER) <= MAY_IMPORT.get(part, set()) | {part}


def test_the_package_never_names_itself():
    """Blender gives an extension's package a name of its own."""
    absolute = {name for file in PACKAGE.rglob("*.py") for name, relative in imports_of(file) if not relative}
    assert not {name for name in absolute if name.split(".")[0] in (PACKAGE.name, "tools")}
