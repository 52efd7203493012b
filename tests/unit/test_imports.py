"""Imports point one way: ui -> api -> blender -> worker -> core, and never in a circle."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "blender_facefit"
BLENDER = {"bpy", "bpy_extras", "bmesh", "mathutils", "gpu", "gpu_extras", "blf", "addon_utils", "io_scene_fbx"}
MAY_IMPORT = {
    "core": set(),
    "cli": {"core", "blender", "worker"},
    "__main__": {"cli"},
    "worker": {"core"},
    "blender": {"core", "worker", "api", *BLENDER},  # the buttons make the calls that scripts do
    "api": {"core", "blender", *BLENDER},
}
ABOVE_THE_REST = {"__init__"}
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


def test_only_the_ui_imports_the_ui_or_the_api_and_only_the_jobs_the_worker():
    below = [file for file in (PACKAGE / "blender").rglob("*.py") if "ui" not in file.relative_to(PACKAGE).parts]
    users = {
        wanted: {
            file.stem for file in below for name, _ in imports_of(file) if name.startswith(f"{PACKAGE.name}.{wanted}")
        }
        for wanted in ("blender.ui", "api", "worker")
    }
    assert users == {"blender.ui": set(), "api": set(), "worker": {"job_runner"}}


def test_the_package_never_names_itself():
    """Blender gives an extension's package a name of its own."""
    absolute = {name for file in PACKAGE.rglob("*.py") for name, relative in imports_of(file) if not relative}
    assert not {name for name in absolute if name.split(".")[0] in (PACKAGE.name, "tools")}


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and those for type checking count too."""
    files = {module_name(file): file for file in PACKAGE.rglob("*.py")}
    graph = {
        module: {name if name in files else name.rpartition(".")[0] for name, relative in imports_of(file) if relative}
        for module, file in files.items()
    }
    assert set(TopologicalSorter(graph).static_order()) == set(files)  # a CycleError names the circle


def test_only_the_child_process_imports_by_name():
    """Anywhere else that would hide an import from these tests."""
    users = [file for file in PACKAGE.rglob("*.py") if "import_module(" in file.read_text("utf-8")]
    assert {file.parent.name for file in users} == {"worker"}


def test_outside_the_core_a_class_has_a_name_of_its_own():
    homes = defaultdict(list)
    for file in PACKAGE.rglob("*.py"):
        for node in ast.parse(file.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(module_name(file))
    twice = {name: found for name, found in homes.items() if len(found) > 1}
    assert {name: found for name, found in twice.items() if not all(".core." in home for home in found)} == {}
