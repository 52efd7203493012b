"""Heat maps of a point attribute. The colours exist only while one is shown, so they reach no export."""

from __future__ import annotations

from dataclasses import dataclass

import bpy
import numpy as np

from .. import objects
from ..project import Person
from . import hair
from .edits import HEAT_COLOURS as COLOURS

UNCOVERING = "facefit_hidden_for_heat"  # a property of hair that is hidden only while a heat map is shown
RAMP = np.array([[44, 123, 182], [171, 217, 233], [255, 255, 191], [253, 174, 97], [215, 25, 28]]) / 255  # sRGB


@dataclass(frozen=True)
class Scale:
    title: str
    cold: float
    hot: float
    labels: tuple[str, ...]  # evenly spaced from cold to hot


SCALES = {
    "normal_deviation": Scale("Angle to the average face's normals", 0, 20, ("0°", "10°", "20°")),
    "confidence": Scale("Confidence in the shape", 1, 0, ("measured", "a guess")),
}


def colours(heat: np.ndarray) -> np.ndarray:
    """(N, 4) sRGB for values from 0 to 1."""
    stops = np.linspace(0, 1, len(RAMP))
    return np.stack([*(np.interp(heat, stops, channel) for channel in RAMP.T), np.ones(len(heat))], 1)


def paint(thing: bpy.types.Object | None, name: str) -> None:
    """Colour an object by the attribute `name`, or take the colours off if it has none of that name."""
    if thing is None:
        return
    mesh = thing.data
    with objects.editable(thing):
        if COLOURS in mesh.attributes:
            mesh.attributes.remove(mesh.attributes[COLOURS])
        if name in SCALES and name in mesh.attributes:
            values, scale = np.empty(len(mesh.vertices), np.float32), SCALES[name]
            mesh.attributes[name].data.foreach_get("value", values)
            layer = mesh.color_attributes.new(COLOURS, "BYTE_COLOR", "POINT")
            objects.write(layer.data, "color_srgb", colours((values - scale.cold) / (scale.hot - scale.cold)))
            mesh.color_attributes.active_color_name = COLOURS


def uncover(person: Person) -> None:
    """Hide the hair in the viewport while a heat map is shown, and unhide it after. It stays in renders and exports."""
    thing = hair.of(person.head) if person.head else None
    if thing and person.heat_map != "NONE" and thing.visible_get():
        thing[UNCOVERING] = True
        thing.hide_set(True)
    elif thing and person.heat_map == "NONE" and thing.pop(UNCOVERING, False):
        objects.unhide(thing)


def switch(person: Person) -> None:
    for thing in (person.head, *(entry.fit_object for entry in person.photos)):
        paint(thing, person.heat_map)
    uncover(person)
    space = bpy.context.space_data
    if space and space.type == "VIEW_3D":
        space.shading.type = "SOLID"
        space.shading.color_type = "TEXTURE" if person.heat_map == "NONE" else "VERTEX"
