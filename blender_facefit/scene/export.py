"""Writes the head with Blender's own exporters."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy

from ..core.atomic import replacing
from ..core.errors import FaceFitError


def _gltf(path: Path) -> set[str]:
    return bpy.ops.export_scene.gltf(
        filepath=str(path),
        export_format="GLB" if path.suffix == ".glb" else "GLTF_SEPARATE",
        use_selection=True,
        use_active_scene=True,
        export_tangents=True,
        export_morph_normal=False,
        export_vertex_color="NONE",
    )


def _fbx(path: Path) -> set[str]:
    return bpy.ops.export_scene.fbx(
        filepath=str(path),
        use_selection=True,
        use_mesh_modifiers=False,  # applying them would drop the shape keys
        mesh_smooth_type="FACE",
        colors_type="NONE",
        bake_anim=False,
        path_mode="COPY",
        embed_textures=True,
    )


def _obj(path: Path) -> set[str]:
    return bpy.ops.wm.obj_export(
        filepath=str(path), export_selected_objects=True, export_pbr_extensions=True, path_mode="COPY"
    )


def _usd(path: Path) -> set[str]:
    return bpy.ops.wm.usd_export(filepath=str(path), selected_objects_only=True, export_mesh_colors=False)


EXPORTERS: dict[str, Callable[[Path], set[str]]] = {
    ".glb": _gltf,
    ".gltf": _gltf,
    ".fbx": _fbx,
    ".obj": _obj,
    ".usdz": _usd,
    ".usdc": _usd,
    ".usda": _usd,
    ".usd": _usd,
}


def export_head(obj: bpy.types.Object, path: Path) -> None:
    """Write the object, its textures and its shape keys in the format that the suffix names."""
    suffix = path.suffix.lower()
    if suffix not in EXPORTERS:
        raise FaceFitError(f"Cannot export {path.name}: the name has to end in one of {', '.join(EXPORTERS)}.")
    try:
        with TemporaryDirectory() as folder, _alone(obj):
            scratch = Path(folder) / (path.stem + suffix)
            if "FINISHED" not in EXPORTERS[suffix](scratch) or not scratch.is_file():
                raise RuntimeError("Blender's exporter gave up")
            with ExitStack() as renames:
                for file in filter(Path.is_file, scratch.parent.rglob("*")):
                    target = path if file == scratch else path.parent / file.relative_to(folder)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, renames.enter_context(replacing(target)))
    except (OSError, RuntimeError) as error:
        raise FaceFitError(f"Could not write {path}: {str(error).strip()}") from error


@contextmanager
def _alone(obj: bpy.types.Object) -> Iterator[None]:
    layer = bpy.context.view_layer
    selected, active = list(layer.objects.selected), layer.objects.active
    for other in selected:
        other.select_set(False)
    obj.select_set(True)
    try:
        yield
    finally:
        obj.select_set(False)
        for other in selected:
            other.select_set(True)
        layer.objects.active = active
