"""The images of an export, as files. Most exporters miss packed images and unsaved paint."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import bpy
import numpy as np

from ...core.export.lod.palette import paletted_png
from ..character import edits, sharing, textures

Change = Callable[[np.ndarray], np.ndarray]  # of (h, w, 3) pixels in [0, 1], bottom row first
QUALITY, NORMAL_QUALITY = 92, 97  # JPEG qualities; a normal map's detail is only a few levels deep


@dataclass(frozen=True)
class Packing:
    """How a glb holds its maps, which are most of its size."""

    sides: dict[str, int]  # the longest that each kind of FaceFit's own maps may have
    normal_quality: int = NORMAL_QUALITY


PACKINGS = {
    "high": Packing({}),
    "medium": Packing({}),
    "low": Packing({"colour": 2048, "normal": 2048, "roughness": 1024, "hair": 1024}, QUALITY),
}


@contextmanager
def on_disk(
    things: Sequence[bpy.types.Object], folder: Path, prefix: str, packing: Packing | None, rebase: Change | None
) -> Iterator[None]:
    """Point the materials at image files for the moment. Without `packing` the files are lossless. `rebase` is applied
    to the normal maps of the first object."""
    materials = {slot.material for thing in things for slot in thing.material_slots if slot.material}
    nodes = {node for material in materials for node in sharing.image_nodes(material)}
    images, normals = {node.image for node in nodes}, {node.image for node in nodes if _is_normal_map(node)}
    changed = normals & sharing.images_of(things[0]) if rebase else set()
    unsaved = {image for image in images if image.packed_file or image.is_dirty or (image in changed and image.size[0])}
    # All the maps end up in one folder, where Windows and macOS ignore case.
    taken = {bpy.path.basename(image.filepath).casefold() for image in images - unsaved}
    see_through = {node.image for node in nodes if node.outputs["Alpha"].is_linked}
    scratch = lru_cache(maxsize=1)(partial(np.empty, dtype=np.float32))  # Fresh pages cost more than filling them does.
    with ExitStack() as undo:
        for image in sorted(unsaved, key=lambda image: image.name_full):
            # A map that the artist has painted may have more colours than a palette holds.
            packed = None if image in see_through and edits.is_painted(image) else packing
            is_jpeg = packed and image not in see_through
            path = folder / f"{prefix}_{bpy.path.clean_name(image.name)}.{'jpg' if is_jpeg else 'png'}"
            while path.exists() or path.name.casefold() in taken:
                path = path.with_stem(f"{path.stem}_")
            was_loaded = image.has_data
            _write(image, path, packed, rebase if image in changed else None, scratch, is_normal=image in normals)
            copy = bpy.data.images.load(str(path))
            undo.callback(bpy.data.images.remove, copy)
            if image.colorspace_settings.is_data or not image.is_float:  # linear floats were saved as sRGB
                copy.colorspace_settings.name = image.colorspace_settings.name
            if not was_loaded:  # this comes last, since `is_float` would decode the image again
                image.buffers_free()
            for node in nodes:
                if node.image == image:
                    undo.callback(setattr, node, "image", image)
                    node.image = copy
                    if packing and image.get(textures.KIND) == "roughness":
                        undo.enter_context(_from_green(node))
        scratch.cache_clear()
        yield


@contextmanager
def _from_green(node: bpy.types.Node) -> Iterator[None]:
    """glTF has roughness in the green channel and metalness in the blue. Unless a material takes both from there, the
    exporter decodes the grey map and encodes it again, for each material."""
    tree, colour = node.id_data, node.outputs["Color"]
    sockets = [link.to_socket for link in colour.links if link.to_socket.name == "Roughness"]
    channels, nothing = tree.nodes.new("ShaderNodeSeparateColor"), tree.nodes.new("ShaderNodeMath")
    nothing.operation, nothing.inputs[1].default_value = "MULTIPLY", 0
    try:
        tree.links.new(colour, channels.inputs["Color"])
        tree.links.new(channels.outputs["Blue"], nothing.inputs[0])
        for socket in sockets:
            tree.links.new(channels.outputs["Green"], socket)
            if (metal := socket.node.inputs.get("Metallic")) and not (metal.is_linked or metal.default_value):
                tree.links.new(nothing.outputs[0], metal)
        yield
    finally:
        tree.nodes.remove(nothing)
        tree.nodes.remove(channels)
        for socket in sockets:
            tree.links.new(colour, socket)


def _is_normal_map(node: bpy.types.Node) -> bool:
    return any(link.to_node.type == "NORMAL_MAP" and link.to_node.space == "TANGENT" for link in node.outputs[0].links)


def _write(
    image: bpy.types.Image,
    path: Path,
    packing: Packing | None,
    change: Change | None,
    scratch: Callable[[tuple[int, ...]], np.ndarray],
    *,
    is_normal: bool,
) -> None:
    """Save a copy, since saving the image itself would clear the mark that says the artist has painted on it."""
    if not (packing or change or image.is_dirty) and image.packed_file.data.startswith(b"\x89PNG"):
        path.write_bytes(image.packed_file.data)
        return
    pixels = scratch((*image.size[:][::-1], 4))
    image.pixels.foreach_get(pixels.ravel())
    side = packing.sides.get(image.get(textures.KIND)) if packing else None
    while side and max(pixels.shape) > side and not any(length % 2 for length in pixels.shape):
        pixels = (pixels[::2, ::2] + pixels[1::2, ::2] + pixels[::2, 1::2] + pixels[1::2, 1::2]) / 4
    if change:
        pixels[..., :3] = change(pixels[..., :3])
    if packing and path.suffix == ".png":
        pixels *= 255  # in place: a copy would be the export's peak of memory
        pixels += 0.5
        pixels = pixels[::-1].astype(np.uint8)
        path.write_bytes(paletted_png(pixels))
        return
    is_jpeg, space = path.suffix == ".jpg", image.colorspace_settings
    canvas = bpy.data.images.new(
        path.name,
        *pixels.shape[1::-1],
        alpha=image.depth in (32, 128) and not is_jpeg,
        float_buffer=image.is_float,
        is_data=space.is_data,
    )
    try:
        canvas.pixels.foreach_set(pixels.ravel())
        canvas.file_format = "JPEG" if is_jpeg else "PNG"
        quality = packing.normal_quality if packing and is_normal else QUALITY
        canvas.save(filepath=str(path), **({"quality": quality} if is_jpeg else {}))
    finally:
        bpy.data.images.remove(canvas)
