"""Puts a job's result into the project. Each `yield` is a moment at which the window may redraw."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..core.merge import blend, quality
from ..core.model import variation
from ..core.values.delivery import Delivery
from ..core.values.results import Result
from . import heat, photos, project, shape, stored, textures
from .project import Person


def apply_fits(person: Person, rows: Sequence[int], result: Result, inputs: Mapping[int, str]) -> Iterator[None]:
    """`rows` are the job's photos in the person's list. `inputs` has the digest of each one that was fitted anew."""
    person.notice = ""
    _switch_model(person, project.chosen_model(person))
    model = stored.model(person)
    for cached in (variation.typical_deviation, blend.segment_weights):  # so that no later step has to pay for both
        yield
        cached(model)
    yield
    for index, row in enumerate(rows):
        entry, fit = person.photos[row], result.fits[index]
        entry.reason = result.reasons[index] or ""
        if index in inputs or not fit:
            entry.fit, entry.fit_inputs = stored.dump(fit), inputs.get(index, "")
            photos.show_fit(entry)
            heat.paint(entry.fit_object, person.heat_map)
        if fit:
            quality.rate(model, fit)  # cached too
        yield
    if any(entry.fit and project.shapes_head(entry) for entry in person.photos):
        shape.rate(person)


def apply_head(person: Person, rows: Sequence[int], delivery: Delivery, inputs: Mapping[int, str]) -> Iterator[None]:
    result = delivery.result
    yield from apply_fits(person, rows, result, inputs)
    yield
    for row, pose in zip(rows, result.head.poses):
        entry = person.photos[row]
        entry.posed = pose is not None
        if pose:
            entry.pose = stored.dump(pose)
    vertices, colours = result.head.vertices.astype(np.float32), result.head.colours.astype(np.float32)
    person.shape = stored.dump(replace(result.head, vertices=vertices, colours=colours, poses=(), advice=()))
    person.merged = stored.dump(result.merged.vertices)
    person.advice = "\n".join(dict.fromkeys((*result.head.advice, *result.merged.notes)))
    shape.settle(person)
    yield
    shape.show(person, create=True)
    yield
    yield from textures.update(person, delivery.maps)


def _switch_model(person: Person, name: str) -> None:
    """Fits and shapes mean nothing under another model. Pins are kept for each topology, and the old head stays."""
    model = stored.prepared_model(name)
    topology = stored.digest(model.faces.astype(np.int32).tobytes())
    if not stored.was_fitted_with(person, model):
        person.shape = person.merged = ""
        for entry in person.photos:
            entry.fit, entry.posed = "", False
            if not entry.use:
                photos.show_fit(entry)
    if topology != person.topology:
        person.held = ""
        textures.release(person)
    person.fitted_model, person.topology = name, topology
    person.model_sample = stored.dump(stored.model_sample(model))
