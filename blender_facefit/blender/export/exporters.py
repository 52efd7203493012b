"""Writes the head with Blender's own exporters."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from functools import partial
from pathlib import Path

import bpy

from ...core.export.lod.normals import rebased
from ...core.export.staging import check_room
from ...core.system.atomic import move, scratch_folder
from ...core.values.errors import FaceFitError
from ...core.values.job import DENSITIES
from .. import objects, project
from ..animation import earlier_takes
from ..character import armature, body_rig, lashes, materials
from ..project import records
from . import avatar, belongings, clips, export_maps, export_meshes, fbx, gltf, lod, proxies, sidecars, stl, vrm

FBX_SIMPLIFY = 0.01  # thins out only the curves that stand still
# Unity heeds an FBX file's unit, and Unreal by default does not. Centimetres with no scaled node suit both.
FBX_PER_METRE = 100


def _gltf(path: Path, animated: bool) -> set[str]:
    with _enabled("io_scene_gltf2"):
        outcome = bpy.ops.export_scene.gltf(
            filepath=str(path),
            export_format="GLB" if path.suffix == ".glb" else "GLTF_SEPARATE",
            # glTF has roughness in another channel than OBJ, so the two can't share their files.
            export_texture_dir=f"{path.stem}_textures",
            use_selection=True,
            use_active_scene=True,
            export_tangents=True,
            export_vertex_color="NONE",
            export_morph_normal=False,  # `gltf.complete` adds smaller ones
            export_image_format="JPEG" if path.suffix == ".glb" else "AUTO",  # a map with alpha stays a PNG
            export_image_quality=export_maps.QUALITY,
            export_current_frame=True,
            export_animations=animated,
            export_animation_mode="SCENE",
            export_anim_scene_split_object=False,
        )
    used = {slot.material for thing in bpy.context.selected_objects for slot in thing.material_slots if slot.material}
    gltf.complete(path, {material.name: ior for material in used if (ior := materials.ior_of(material))})
    return outcome


def _fbx(path: Path, animated: bool) -> set[str]:
    with _enabled("io_scene_fbx"):
        outcome = bpy.ops.export_scene.fbx(
            filepath=str(path),
            use_selection=True,
            use_mesh_modifiers=False,  # the proxies have them applied
            mesh_smooth_type="FACE",
            colors_type="NONE",
            add_leaf_bones=False,
            bake_anim=animated,
            bake_anim_use_nla_strips=False,
            bake_anim_use_all_actions=False,
            bake_anim_simplify_factor=FBX_SIMPLIFY,
            global_scale=1 / FBX_PER_METRE,  # this cancels the exporter's own conversion from metres
            apply_scale_options="FBX_SCALE_NONE",
            path_mode="COPY",
            embed_textures=True,
        )
        fbx.complete(path)
    return outcome


def _obj(path: Path, animated: bool) -> set[str]:
    return bpy.ops.wm.obj_export(
        filepath=str(path), export_selected_objects=True, export_pbr_extensions=True, path_mode="COPY"
    )


def _usd(path: Path, animated: bool) -> set[str]:
    if not bpy.app.build_options.usd:  # Debian's build has none
        raise FaceFitError("this Blender was built without USD")
    with chdir(Path.cwd()):  # Blender 4.2 leaves the process in another folder after packing a .usdz
        return bpy.ops.wm.usd_export(
            filepath=str(path),
            selected_objects_only=True,
            export_animation=animated,
            export_mesh_colors=False,
            export_custom_properties=False,
            convert_world_material=False,
            convert_orientation=True,
        )


EXPORTERS: dict[str, Callable[[Path, bool], set[str]]] = {
    ".glb": _gltf,
    ".gltf": _gltf,
    ".fbx": _fbx,
    ".obj": _obj,
    ".usdz": _usd,
    ".usdc": _usd,
    ".usda": _usd,
    ".usd": _usd,
}
SUFFIXES = (*EXPORTERS, ".vrm", ".stl")


def export_head(obj: bpy.types.Object, path: Path) -> None:
    """Write the head and all that belongs with it, in the format that the suffix names. A person's head is written
    at their level of detail, and their notice lists anything that the file could not hold."""
    person = project.person_with(obj)
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise FaceFitError(f"Cannot export {path.name}: the name has to end in one of {', '.join(SUFFIXES)}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The drafts lie beside the target, so that they arrive by renaming and a full disk changes nothing.
        with scratch_folder(path.parent) as scratch:
            level, stem = person.density if person else DENSITIES[0], _plain_name(path.stem)
            if suffix == ".stl":
                project.require("" if person else "only a person's own head can be printed")
                assert person
                draft, notes = scratch / "bust.stl", list[str]()
                (scratch / "export").mkdir()
                stl.write(person, draft)
            elif suffix == ".vrm":
                with vrm.at_rest(person) as avatar_of:
                    draft, notes = _write_draft(obj, scratch, f"{stem}.glb", level, still=True)
                vrm.complete(draft, avatar_of)
            else:
                draft, notes = _write_draft(obj, scratch, stem + suffix, level)
            sidecars.move_in(scratch / "export", path.parent)
            move(draft, path)
    except (OSError, RuntimeError, FaceFitError) as error:
        raise FaceFitError(f"Could not write {path}: {_cause(error)}") from error
    if person:
        for note in notes:
            project.tell(person, note)


def _cause(error: Exception) -> str:
    """The reason for a failure, without the scratch folder's name or an exporter's traceback."""
    last = re.findall(r"^\w+Error: (?:\[Errno \d+\] )?(.*?)(?:: '.*')?$", str(error), re.MULTILINE)
    return getattr(error, "strerror", None) or (last[-1] if last else str(error).strip())


def _write_draft(
    obj: bpy.types.Object, scratch: Path, name: str, level: str, *, still: bool = False
) -> tuple[Path, list[str]]:
    """Returns the main file, and notes for the artist. The folder `export` is left with whatever belongs beside it."""
    draft, maps = scratch / "export" / name, scratch / "maps"
    draft.parent.mkdir()
    maps.mkdir()
    exporter, things = EXPORTERS[draft.suffix], lod.needed(obj, belongings.of(obj), level)
    frames, notes = range(0) if still or exporter == _obj else clips.frames_of(things), list(belongings.losses(things))
    # Only glTF can ask a renderer to draw both sides of a face. Unity and Quick Look draw one in the other formats.
    ribbons = None if exporter == _gltf else lashes.of(obj)
    try:
        with ExitStack() as stack:
            takes: dict[str, range] = {}
            if exporter == _gltf and not still and (person := project.person_with(obj)) and person.all_takes:
                takes = stack.enter_context(earlier_takes.in_a_row(person, frames))
                frames = (
                    range(min(each.start for each in takes.values()), max(each.stop for each in takes.values()))
                    if takes
                    else frames
                )
            for thing in things:
                stack.enter_context(objects.editable(thing))
            made, more_notes = stack.enter_context(proxies.made_for(things, frames))
            shown = {thing: proxy.thing for thing, proxy in made.items()}
            notes += belongings.comb_cards(obj, shown)
            meshes, lod_notes = lod.coarse_meshes(obj, level, shown, lash_sides=2 if ribbons else 1)
            rebase = None
            if obj in meshes:
                rebase = partial(rebased, full=lod.frames(shown[obj].data), coarse=lod.frames(meshes[obj]))
            for thing, mesh in meshes.items():
                proxies.replace_mesh(shown[thing], mesh, stack)
            if ribbons:
                export_meshes.add_back_faces(shown[ribbons].data)
            packing = export_maps.PACKINGS[level] if draft.suffix == ".glb" else None
            stack.enter_context(export_maps.on_disk(list(shown.values()), maps, draft.stem, packing, rebase))
            per_metre = FBX_PER_METRE if exporter == _fbx else 1
            chosen = stack.enter_context(proxies.posed(made, frames, per_metre=per_metre, for_gltf=exporter == _gltf))
            stack.enter_context(bpy.context.temp_override(selected_objects=chosen))  # also outside a local view
            if "FINISHED" not in exporter(draft, bool(frames)) or not draft.is_file():
                raise RuntimeError("Blender's exporter gave up")
        if takes:
            gltf.split_animation(draft, takes, bpy.context.scene.render.fps / bpy.context.scene.render.fps_base)
        if exporter == _gltf and (rig := armature.rig_of(obj)) and body_rig.is_humanoid(rig):
            avatar.complete(draft, rig.name)
    finally:
        check_room(scratch)
    move(draft, scratch / draft.name)
    return scratch / draft.name, notes + more_notes + lod_notes


def _plain_name(stem: str) -> str:
    """A stem for the files that an export refers to. In an OBJ, quotes, spaces, # and a leading - are syntax."""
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
