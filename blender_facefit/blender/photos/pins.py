"""Pins on a photo, and the drag that moves one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.fit import drag
from ...core.geometry.camera import rotation_matrix
from ...core.values.job import Pin
from .. import project
from ..character import shape
from ..project import Entry, Person, stored
from . import gallery


def posed_head(entry: Entry) -> np.ndarray:
    """The fitted head with this photo's expression."""
    person = project.owner(entry)
    weights = stored.pose(entry, stored.model(person)).expression.astype(np.float32)
    return shape.fitted(person) + np.einsum("e,evc->vc", weights, shape.pinned_keys(person))


def why_not(entry: Entry) -> str:
    person = project.owner(entry)
    if not person.shape:
        return "Reconstruct the head first"
    return stored.why_no_model(person) if entry.image else f"{entry.name} could not be read"


def grab(entry: Entry, pixel: Sequence[float], reach: float = 0) -> Drag | None:
    """Start dragging the pin within `reach` pixels, or else a new pin on the head. Return None if off the head."""
    project.require(why_not(entry))
    pins, index = stored.pins(entry), nearest(entry, pixel, reach)
    if index is not None:
        return Drag(entry, pins, index)
    new = drag.pick(stored.model(project.owner(entry)), posed_head(entry), stored.camera(entry), pixel)
    return Drag(entry, (*pins, new), len(pins)) if new else None


def nearest(entry: Entry, pixel: Sequence[float], reach: float) -> int | None:
    distances = [math.dist(pin.pixel, pixel) for pin in stored.pins(entry)]
    return distances.index(min(distances)) if distances and min(distances) < reach else None


def can_refine(entry: Entry) -> bool:
    """Whether the photo is posed, or has enough pins, for a fit to refine it."""
    return entry.use and (entry.posed or len(stored.pins(entry)) >= drag.PINS_TO_PLACE)


def on_head(entry: Entry) -> np.ndarray:
    """Return the (pins, 2) pixels to which the head's pinned points now project."""
    triangles = stored.model(project.owner(entry)).triangles
    return stored.camera(entry).project(drag.pin_points(stored.pins(entry)).at(posed_head(entry), triangles))


def turn(entry: Entry, angle: float) -> None:
    """Turn the head about its own axis, in radians, to bring the side of it into reach of a pin."""
    pose = stored.pose(entry, stored.model(project.owner(entry)))
    rotation = pose.camera.rotation @ rotation_matrix(np.array([0, angle, 0]))
    stored.set_pose(entry, replace(pose, camera=replace(pose.camera, rotation=rotation)))
    entry.posed = False
    gallery.place_camera(entry)


class Drag:
    """A drag of one pin. The project changes only at `commit`."""

    def __init__(self, entry: Entry, pins: tuple[Pin, ...], index: int) -> None:
        project.require(why_not(entry))
        person, row = project.owner(entry), project.row_of(entry)
        self.row, self.pins, self._index = row, pins, index
        self._model = stored.model(person)
        self.neutral = shape.fitted(person)
        self.poses = {row: stored.pose(entry, self._model)}
        self._vertices = posed_head(entry)
        self._expression = self._vertices - self.neutral
        # If no fit has placed the photo yet, or it is not used for the shape, its pins move only the camera.
        self._solver = None
        if entry.posed and project.shapes_head(entry):
            self._solver = shape.pin_solver(person, {row: drag.PinnedView(self.poses[row], pins)})

    @property
    def posed(self) -> np.ndarray:
        """The posed head as the solver sees it, with the shape keys frozen at the start of the drag."""
        return self.neutral + self._expression

    def move(self, pixel: Sequence[float]) -> None:
        moved = replace(self.pins[self._index], pixel=(float(pixel[0]), float(pixel[1])))
        self.pins = (*self.pins[: self._index], moved, *self.pins[self._index + 1 :])
        if self._solver:
            self.neutral, self.poses = self._solver.solve({self.row: self.pins})
        else:
            pose = self.poses[self.row]
            self.poses = {
                self.row: replace(pose, camera=drag.place(self._model, self._vertices, pose.camera, self.pins))
            }

    def commit(self, person: Person) -> None:
        stored.set_pins(person.photos[self.row], self.pins)
        shape.store(person, self.neutral, self.poses)
        shape.show(person)
