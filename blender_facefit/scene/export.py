"""Writes the head with Blender's own exporters."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy
import numpy as np
from mathutils import Matrix

from ..core.output.staging import check_room
from ..core.values.errors import FaceFitError
from . import companions, fbx, head, objects, records, sharing, sidecars


def _gltf(path: Path) -> set[str]:
    with _enabled("io_scene_gltf2"):
        return bpy.ops.export_scene.gltf(
            filepath=str(path),
            export_format="GLB" if path.suffix == ".glb" else "GLTF_SEPARATE",
            # glTF has roughness in another channel than OBJ, so the two can't share their files.
            export_texture_dir=f"{path.stem}_textures",
            use_selection=True,
            use_active_scene=True,
            export_tangents=True,
            export_vertex_color="NONE",
        )


def _fbx(path: Path) -> set[str]:
    with _enabled("io_scene_fbx"):
        outcome = bpy.ops.export_scene.fbx(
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
        fbx.drop_folders(path)
    return outcome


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
    """Write the head and its companions, with their textures and shape keys, in the format that the suffix names."""
    suffix = path.suffix.lower()
    if suffix not in EXPORTERS:
        raise FaceFitError(f"Cannot export {path.name}: the name has to end in one of {', '.join(EXPORTERS)}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Beside the target, so that the files arrive by renaming, and a full disk changes nothing.
        with TemporaryDirectory(prefix=".facefit-", dir=path.parent) as scratch:
            draft = _write_draft(obj, Path(scratch), _plain_name(path.stem), suffix)
            sidecars.move_in(Path(scratch, "export"), path.parent)
            draft.replace(path)
    except (OSError, RuntimeError, FaceFitError) as error:
        raise FaceFitError(f"Could not write {path}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    """Without the scratch folder's name, or the traceback that Blender passes on from an exporter."""
    last = re.findall(r"^\w+Error: (?:\[Errno \d+\] )?(.*?)(?:: '.*')?$", str(error), re.MULTILINE)
    return getattr(error, "strerror", None) or (last[-1] if last else str(error).strip())


def _write_draft(obj: bpy.types.Object, scratch: Path, stem: str, suffix: str) -> Path:
    """Returns the main file. The folder `export` is left with whatever belongs beside it."""
    draft, maps = scratch / "export" / (stem + suffix), scratch / "maps"
    draft.parent.mkdir()
    maps.mkdir()
    try:
        with ExitStack() as stack:
            things = companions.with_head(obj)
            stack.enter_context(_alone(things))
            for thing in things:
                stack.enter_context(objects.editable(thing))
            stack.enter_context(_in_metres(things))
            stack.enter_context(_images_on_disk(things, maps, stem))
            stack.enter_context(_animated_alike(things))
            if "FINISHED" not in EXPORTERS[suffix](draft) or not draft.is_file():
                raise RuntimeError("Blender's exporter gave up")
    finally:
        check_room(scratch)
    return draft.replace(scratch / draft.name)


def _plain_name(stem: str) -> str:
    """For the files that the export names inside itself. In an OBJ, quotes, spaces, # and a leading - are syntax."""
    plain = re.sub(r"^[-.]|[^\w.-]", "_", stem)
    return stem if plain == stem else f"{plain}_{records.digest(stem.encode(errors='replace'))[:4]}"


@contextmanager
def _enabled(add_on: str) -> Iterator[None]:
    """Switch one of Blender's own add-ons on for the moment, and leave the preferences as they were."""
    import addon_utils  # which the bpy module puts on the path only as it loads

    preferences = bpy.context.preferences
    listed, loaded = addon_utils.check(add_on)
    with ExitStack() as undo:
        if not loaded:
            undo.callback(setattr, preferences, "is_dirty", preferences.is_dirty)
            if not addon_utils.enable(add_on, default_set=True):
                raise RuntimeError(f"Blender's add-on {add_on} cannot be enabled")
            undo.callback(addon_utils.disable, add_on, default_set=not listed)
        yield


@contextmanager
def _in_metres(things: Sequence[bpy.types.Object]) -> Iterator[None]:
    """FaceFit builds a head with a Blender unit as a metre, and an artist may or may not have scaled it to the scene's
    unit since. Some exporters heed that unit and some don't, so give them all the reading that is nearer life size."""
    units = bpy.context.scene.unit_settings
    unit = units.scale_length
    size = abs((things[0].matrix_world @ head.frame(things[0])).determinant()) ** (1 / 3)
    with ExitStack() as undo:
        if unit != 1:
            undo.callback(setattr, units, "scale_length", unit)
            units.scale_length = 1
        if size and abs(np.log(size * unit)) < abs(np.log(size)):
            for obj in (thing for thing in things if thing.parent not in things):
                for name in ("location", "rotation_euler", "rotation_quaternion", "rotation_axis_angle", "scale"):
                    undo.callback(setattr, obj, name, tuple(getattr(obj, name)))
                obj.matrix_world = Matrix.Scale(unit, 4) @ obj.matrix_world
            bpy.context.view_layer.update()
        yield


@contextmanager
def _animated_alike(things: Sequence[bpy.types.Object]) -> Iterator[None]:
    """No format holds the drivers by which companions follow, so lend them the action of the head's shape keys."""
    leader, *others = (getattr(getattr(thing.data, "shape_keys", None), "animation_data", None) for thing in things)
    with ExitStack() as undo:
        for follower in others:
            if leader and leader.action and follower and not follower.action:
                undo.callback(setattr, follower, "action", None)
                follower.action = leader.action
                if bpy.app.version >= (4, 4):
                    follower.action_slot = leader.action_slot
        yield


@contextmanager
def _alone(things: Sequence[bpy.types.Object]) -> Iterator[None]:
    """Select just these, even if they or their collections are hidden."""
    layer, root = bpy.context.view_layer, bpy.context.scene.collection
    with ExitStack() as undo:
        undo.callback(layer.update)
        layer.update()
        for other in [thing for thing in layer.objects if thing.select_get()]:
            undo.callback(other.select_set, True)
            other.select_set(False)
        for obj in things:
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
def _images_on_disk(things: Sequence[bpy.types.Object], folder: Path, prefix: str) -> Iterator[None]:
    """Most exporters miss packed images and unsaved paint, so show them files for the moment."""
    materials = {slot.material for thing in things for slot in thing.material_slots if slot.material}
    nodes = {node for material in materials for node in sharing.image_nodes(material)}
    images = {node.image for node in nodes}
    unsaved = {image for image in images if image.packed_file or image.is_dirty}
    taken = {bpy.path.basename(image.filepath) for image in images - unsaved}  # all end up in one folder
    with ExitStack() as undo:
        for image in sorted(unsaved, key=lambda image: image.name_full):
            path = folder / f"{prefix}_{bpy.path.clean_name(image.name)}.png"
            while path.exists() or path.name in taken:
                path = path.with_stem(f"{path.stem}_")
            copy = _saved_copy(image, path)
            undo.callback(bpy.data.images.remove, copy)
            for node in nodes:
                if node.image == image:
                    undo.callback(setattr, node, "image", image)
                    node.image = copy
        yield


def _saved_copy(image: bpy.types.Image, path: Path) -> bpy.types.Image:
    """Saving the image itself would clear the mark that says the artist has painted on it."""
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
    if image.colorspace_settings.is_data or not image.is_float:  # linear floats were saved as sRGB
        copy.colorspace_settings.name = image.colorspace_settings.name
    return copy
