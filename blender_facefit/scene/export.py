"""Writes the head with Blender's own exporters."""

from __future__ import annotations

import filecmp
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy
import numpy as np

from ..core.system.atomic import replacing
from ..core.values.errors import FaceFitError
from . import objects


def _gltf(path: Path) -> set[str]:
    return bpy.ops.export_scene.gltf(
        filepath=str(path),
        export_format="GLB" if path.suffix == ".glb" else "GLTF_SEPARATE",
        use_selection=True,
        use_active_scene=True,
        export_tangents=True,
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
        apply_scale_options="FBX_SCALE_ALL",
        path_mode="COPY",
        embed_textures=True,
    )


def _obj(path: Path) -> set[str]:
    return bpy.ops.wm.obj_export(
        filepath=str(path), export_selected_objects=True, export_pbr_extensions=True, path_mode="COPY"
    )


def _usd(path: Path) -> set[str]:
    with chdir(Path.cwd()):  # Blender 4.2 leaves the process in another folder after packing a .usdz
        return bpy.ops.wm.usd_export(
            filepath=str(path),
            selected_objects_only=True,
            export_mesh_colors=False,
            export_custom_properties=False,
            convert_world_material=False,
            convert_orientation=True,
        )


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
        with TemporaryDirectory() as folder, TemporaryDirectory() as maps:
            scratch = Path(folder) / (path.stem + suffix)
            with _alone(obj), objects.editable(obj), _images_on_disk(obj, Path(maps), path.stem):
                if "FINISHED" not in EXPORTERS[suffix](scratch) or not scratch.is_file():
                    raise RuntimeError("Blender's exporter gave up")
            files = {file: path.parent / file.relative_to(folder) for file in Path(folder).rglob("*") if file.is_file()}
            files[scratch] = path
            # Whoever agreed to replace an export agreed to replace its textures, but not those of anything else.
            for file, target in files.items():
                if not path.exists() and target.exists() and not filecmp.cmp(file, target, shallow=False):
                    raise RuntimeError(f"it would replace {target.name}. Choose another name or folder.")
            # Every copy is complete before the first rename, so a full disk changes nothing.
            with ExitStack() as renames:
                for file, target in files.items():
                    shutil.copyfile(file, renames.enter_context(replacing(target)))
    except (OSError, RuntimeError) as error:
        raise FaceFitError(f"Could not write {path}: {str(error).strip()}") from error


@contextmanager
def _alone(obj: bpy.types.Object) -> Iterator[None]:
    """Make it the one selected object, even if it or its collection is hidden."""
    layer, root = bpy.context.view_layer, bpy.context.scene.collection
    with ExitStack() as undo:
        undo.callback(layer.update)
        layer.update()
        for other in [thing for thing in layer.objects if thing.select_get()]:
            undo.callback(other.select_set, True)
            other.select_set(False)
        if obj.name not in root.objects:
            root.objects.link(obj)
            undo.callback(root.objects.unlink, obj)
        for flag in ("hide_viewport", "hide_select", "hide_render"):
            undo.callback(setattr, obj, flag, getattr(obj, flag))
            setattr(obj, flag, False)
        layer.update()
        undo.callback(obj.hide_set, obj.hide_get())
        obj.hide_set(False)
        undo.callback(obj.select_set, False)
        obj.select_set(True)
        yield


@contextmanager
def _images_on_disk(obj: bpy.types.Object, folder: Path, prefix: str) -> Iterator[None]:
    """Most exporters miss packed images and unsaved paint, so show them files for the moment."""
    trees = {material.node_tree for material in obj.data.materials if material and material.node_tree}
    nodes = [node for tree in trees for node in tree.nodes if node.type == "TEX_IMAGE" and node.image]
    with ExitStack() as undo:
        for image in {node.image for node in nodes if node.image.packed_file or node.image.is_dirty}:
            copy = _saved_copy(image, folder / f"{prefix}_{bpy.path.clean_name(image.name)}.png")
            undo.callback(bpy.data.images.remove, copy)
            for node in nodes:
                if node.image == image:
                    undo.callback(setattr, node, "image", image)
                    node.image = copy
        yield


def _saved_copy(image: bpy.types.Image, path: Path) -> bpy.types.Image:
    """Saving the image itself would clear the mark that says the artist has painted on it."""
    while path.exists():
        path = path.with_stem(f"{path.stem}_")
    if image.is_dirty or not image.packed_file.data.startswith(b"\x89PNG"):
        pixels = np.empty(len(image.pixels), np.float32)
        image.pixels.foreach_get(pixels)
        canvas = bpy.data.images.new(
            path.name,
            *image.size,
            alpha=image.depth in (32, 128),
            float_buffer=image.is_float,
            is_data=image.colorspace_settings.is_data,
        )
        try:
            canvas.pixels.foreach_set(pixels)
            canvas.save(filepath=str(path))
        finally:
            bpy.data.images.remove(canvas)
    else:
        path.write_bytes(image.packed_file.data)
    copy = bpy.data.images.load(str(path))
    if image.colorspace_settings.is_data:
        copy.colorspace_settings.name = image.colorspace_settings.name
    return copy
