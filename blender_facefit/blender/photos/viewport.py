"""Points a 3D viewport at a person, or through one of their photos. The panel asks on every redraw, so no numpy here.

Looking through a photo is the viewport's own camera view, so Blender's zoom and pan apply, and there is no state of
ours to lose in an undo or a saved file.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass

import bpy
from mathutils import Euler, Vector

from .. import project
from ..project import Entry, Person

HEAD_BOX = (Vector((-0.12, 0, -0.2)), Vector((0.12, 0, 0.16)))  # metres from the person's origin
BOXES = {"bust": (Vector((-0.26, 0, -0.38)), HEAD_BOX[1]), "full": (Vector((-0.95, 0, -1.75)), Vector((0.95, 0, 0.2)))}
STUDIO_LIGHT = "paint.sl"  # the brightest and most even of Blender's, which suits a texture with its own detail
VIEW_SENSOR_MM = 72  # Blender's viewport camera has twice the usual sensor width.


@dataclass(frozen=True)
class Canvas:
    """Where a photo lies in a region. Region pixels count from the bottom left."""

    left: float
    top: float
    scale: float

    def to_photo(self, x: float, y: float) -> tuple[float, float]:
        return (x - self.left) / self.scale, (self.top - y) / self.scale

    def to_region(self, x: float, y: float) -> tuple[float, float]:
        return self.left + x * self.scale, self.top - y * self.scale


def looked_at(space: bpy.types.Space | None, person: Person | None) -> Entry | None:
    """The photo that this viewport looks through."""
    if not (person and space and space.type == "VIEW_3D" and space.use_local_camera and space.camera):
        return None
    if space.region_3d.view_perspective != "CAMERA":
        return None
    return next((entry for entry in person.photos if entry.camera == space.camera and entry.image), None)


def canvas(area: bpy.types.Area, entry: Entry) -> Canvas:
    region, view = main_region(area), area.spaces.active.region_3d
    zoom = (math.sqrt(2) + view.view_camera_zoom / 50) ** 2 / 4  # Blender's BKE_screen_view3d_zoom_to_fac
    scale = zoom * _unzoomed_scale(region, entry)
    x = region.width * (0.5 - 2 * zoom * view.view_camera_offset[0])
    y = region.height * (0.5 - 2 * zoom * view.view_camera_offset[1])
    return Canvas(x - scale * entry.size[0] / 2, y + scale * entry.size[1] / 2, scale)


def look_through(area: bpy.types.Area, entry: Entry, centre: tuple[float, float], span: tuple[float, float]) -> None:
    """Show `span` pixels of the photo around `centre`, in the part of the area that the sidebar leaves free."""
    space, region = area.spaces.active, main_region(area)
    view, covered = space.region_3d, _covered_width(area)
    space.use_local_camera, space.camera, space.lock_camera = True, entry.camera, False
    view.view_perspective = "CAMERA"
    scale = min((region.width - covered) / span[0], region.height / span[1])
    view.view_camera_zoom = 50 * (2 * math.sqrt(scale / _unzoomed_scale(region, entry)) - math.sqrt(2))
    view.view_camera_offset = (0, 0)
    shown = canvas(area, entry)
    (x, y), zoom = shown.to_region(*centre), shown.scale / _unzoomed_scale(region, entry)
    view.view_camera_offset = (
        (x - (region.width - covered) / 2) / (2 * zoom * region.width),
        (y - region.height / 2) / (2 * zoom * region.height),
    )


def leave(space: bpy.types.SpaceView3D) -> None:
    space.use_local_camera, space.camera = False, bpy.context.scene.camera
    space.region_3d.view_perspective = "PERSP"


def face_person(area: bpy.types.Area, person: Person) -> None:
    """Show the head and the photos from the front, with textures."""
    space, region = area.spaces.active, main_region(area)
    if looked_at(space, person):
        leave(space)
    planes = [entry.plane for entry in person.photos if project.present(entry.plane) and entry.plane.visible_get()]
    low, high = (Vector(person.origin) + corner for corner in BOXES.get(person.body, HEAD_BOX))
    high.x = max([high.x, *(plane.location.x + 1.4 * plane.empty_display_size for plane in planes)])
    covered = _covered_width(area)
    metres_per_pixel = 1.15 * max((high.x - low.x) / (region.width - covered), (high.z - low.z) / region.height)
    view = space.region_3d
    view.view_perspective, view.view_rotation = "ORTHO", Euler((math.pi / 2, 0, 0)).to_quaternion()
    view.view_location = (low + high) / 2 + Vector((covered / 2 * metres_per_pixel, 0, 0))
    view.view_distance = metres_per_pixel * max(region.width, region.height) * space.lens / VIEW_SENSOR_MM
    space.shading.color_type = "TEXTURE" if person.heat_map == "NONE" else "VERTEX"
    space.overlay.show_cursor = space.overlay.show_object_origins = False  # Both would sit between the eyes.
    if space.shading.type == "SOLID" and space.shading.light == "STUDIO" and space.shading.studio_light == "Default":
        with suppress(TypeError):  # A build of Blender may lack it.
            space.shading.studio_light = STUDIO_LIGHT


def main_region(area: bpy.types.Area) -> bpy.types.Region:
    return next(region for region in area.regions if region.type == "WINDOW")


def _covered_width(area: bpy.types.Area) -> float:
    sidebar = next(region for region in area.regions if region.type == "UI")
    return min(sidebar.width, main_region(area).width / 2) * bpy.context.preferences.system.use_region_overlap


def _unzoomed_scale(region: bpy.types.Region, entry: Entry) -> float:
    return region.height / entry.size[1] if entry.camera.data.sensor_fit == "VERTICAL" else region.width / entry.size[0]
