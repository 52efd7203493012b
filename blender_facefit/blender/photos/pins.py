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
from ..character import keys, shape
from ..project import Entry, Person, stored
from . import gallery


def posed_head(entry: Entry) -> np.ndarray:
    """The fitted head with this photo's expression."""
    person = project.owner(entry)
    model = stored.model(person)
    return keys.posed(model, shape.fitted(person), stored.pose(entry, model).expression)


def why_not(entry: Entry) -> str:
    person = project.owner(entry)
    if not person.shape:
        return "Reconstruct the head first"
    return stored.why_no_model(person) if entry.image else f"{entry.name} could not be read"


def grab(entry: Entry, pixel: Sequence[float], reach: float = 0) -> Drag | None:
    """Take the pin within `reach` pixels, or else put a new one on the head. None off the head."""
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
    """Whether a fit has enough to go on in this photo."""
    return entry.use and (entry.posed or len(stored.pins(entry)) >= drag.PINS_TO_PLACE)


def on_head(entry: Entry) -> np.ndarray:
    """(pins, 2): the pixels where the pinned points of the head are now."""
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
    """One pin on the move. The project changes only at `commit`."""

    def __init__(self, entry: Entry, pins: tuple[Pin, ...], index: int) -> None:
        project.require(why_not(entry))
        person, row = project.owner(entry), project.row_of(entry)
        self.row, self.pins, self._index = row, pins, index
        self._model = stored.model(person)
        self.neutral = shape.fitted(person)
        self.poses = {row: stored.pose(entry, self._model)}
        self._vertices = posed_head(entry)
        self._expression = self._vertices - self.neutral
        # Until a fit has placed the photo, or where it has no say in the shape, its pins move the camera alone.
        self._solver = None
        if entry.posed and project.shapes_head(entry):
            self._solver = shape.pin_solver(person, {row: drag.PinnedView(self.poses[row], pins)})

    @property
    def posed(self) -> np.ndarray:
        """As the solver sees it: the shape keys are those of the head at the start of the drag."""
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
