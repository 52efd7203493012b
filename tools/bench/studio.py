"""A head in an empty Blender scene, under lamps that no photo of it had."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import bpy
import numpy as np
from mathutils import Matrix, Vector
from PIL import Image

from blender_facefit.blender import objects
from blender_facefit.blender.character import hair, head, lashes, materials, teeth
from blender_facefit.blender.character.textures import new_map
from blender_facefit.blender.photos import cameras
from blender_facefit.blender.project import schema
from blender_facefit.core.export.encode import maps
from blender_facefit.core.geometry.camera import Camera
from blender_facefit.core.model.morphable import MorphableModel
from blender_facefit.core.values.results import Hair, Textures

# A lamp's place in the camera's axes, from the head; its watts, colour and width.
Lamp = tuple[tuple[float, float, float], float, tuple[float, float, float], float]
SOFT: tuple[Lamp, ...] = (
    ((-0.6, 0.55, 1.1), 15, (1, 0.98, 0.95), 0.6),
    ((0.9, 0.0, 0.9), 4, (0.95, 0.97, 1), 1.0),
    ((0.7, 0.6, -0.9), 9, (1, 1, 1), 0.5),
)
DUSK: tuple[Lamp, ...] = (((0.95, 0.35, 0.7), 17, (1, 0.8, 0.6), 0.3), ((-0.9, 0.3, -0.45), 14, (0.45, 0.65, 1), 0.6))


def stage(
    model: MorphableModel,
    vertices: np.ndarray,
    textures: Textures,
    grown: Hair | None = None,
    smile: np.ndarray | None = None,
) -> bpy.types.Object:
    """Empty the scene, and put the textured head, its lashes, teeth and hair in it as the add-on would."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    made = head.build("Head", model, vertices, smile, bpy.context.scene.collection)
    images = {kind: new_map(kind, kind, png) for kind, png in maps(textures).items()}
    for material in materials.make_materials("Head", images):
        made.data.materials.append(material)
    objects.write(made.data.polygons, "material_index", materials.material_indices(model))
    lashes.add(made, model)
    teeth.add(made, model)
    teeth.dress(made, model, images["colour"], None)
    if grown:
        hair.add(made, model, schema.write_hair(grown, vertices))
        hair.dress(hair.of(made), images.get("hair"))
    return made


def photograph(
    subject: bpy.types.Object,
    camera: Camera,
    size: tuple[int, int],
    lamps: Sequence[Lamp] = SOFT,
    expression: Mapping[str, float] | None = None,
    *,
    samples: int = 48,
    engine: str = "CYCLES",
) -> np.ndarray:
    """(h, w, 3) uint8."""
    scene = bpy.context.scene
    scene.render.engine, scene.render.resolution_x, scene.render.resolution_y = engine, *size
    scene.cycles.samples = scene.eevee.taa_render_samples = samples
    scene.view_settings.view_transform = "Standard"
    scene.world = bpy.data.worlds.new("Studio")
    scene.world.color = (0.035, 0.037, 0.042)
    for key in subject.data.shape_keys.key_blocks:
        key.value = (expression or {}).get(key.name, 0)

    scene.camera = objects.new_object("Camera", bpy.data.cameras.new("Camera"), scene.collection)
    cameras.place(scene.camera, camera, size, None, Matrix())
    props = [scene.camera]
    for place, watts, colour, width in lamps:
        light = bpy.data.lights.new("Lamp", "AREA")
        light.energy, light.color, light.size, light.shape = watts, colour, width, "DISK"
        lamp = objects.new_object("Lamp", light, scene.collection)
        lamp.location = Vector(objects.to_blender(np.array(place) @ camera.rotation))
        lamp.rotation_euler = lamp.location.to_track_quat("Z", "Y").to_euler()
        props.append(lamp)
    with TemporaryDirectory() as folder:
        scene.render.filepath = str(Path(folder) / "render.png")
        bpy.ops.render.render(write_still=True)
        pixels = np.array(Image.open(scene.render.filepath).convert("RGB"))
    for prop in props:
        objects.remove(prop)
    return pixels
