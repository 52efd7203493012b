"""Puts a job's result into the project. Each `yield` is a moment at which the window may redraw."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ..core.merge import blend, quality
from ..core.merge.grade import grade
from ..core.model import variation
from ..core.values.delivery import Delivery
from ..core.values.job import TextureSettings
from . import project
from .aside import aside
from .character import hair, heat, shape, textures
from .photos import gallery, masks
from .project import Person, schema, stored


def apply_fits(person: Person, rows: Sequence[int], delivery: Delivery, inputs: Mapping[int, str]) -> Iterator[None]:
    """`rows` are the job's photos in the person's list. `inputs` has the input digest of each newly fitted one."""
    result, person.notice = delivery.result, ""
    yield from aside(stored.prepared_model, project.chosen_model(person))
    _switch_model(person, project.chosen_model(person))
    model = stored.model(person)
    for cached in (variation.typical_deviation, blend.segment_weights, quality.reference_of):
        yield from aside(cached, model)
    for index, row in enumerate(rows):
        entry, fit = person.photos[row], result.fits[index]
        entry.reason = result.reasons[index] or ""
        cutout = delivery.cutouts.get(index)
        if (cutout and cutout.jpeg) or (entry.reason and entry.image and entry.image.packed_file):
            gallery.set_copy(entry, cutout)
        if index in inputs or not fit:
            entry.fit, entry.fit_inputs = schema.write_fit(fit, model) if fit else "", inputs.get(index, "")
            stored.fit(entry)  # This fills the cache.
            yield
            gallery.show_fit(entry)
            heat.paint(entry.fit_object, person.heat_map)
            yield
        masks.remember(entry, result.hidden[index])
        entry.grade = entry.grade_reason = ""
        if kept := stored.fit(entry):
            graded = grade(model, kept, result.hidden[index])
            entry.grade, entry.grade_reason = graded.word, graded.why
            quality.rate(model, kept)  # This fills the cache.
        yield
    if any(entry.fit and project.shapes_head(entry) for entry in person.photos):
        shape.rate(person)


def apply_head(person: Person, rows: Sequence[int], delivery: Delivery, inputs: Mapping[int, str]) -> Iterator[None]:
    result = delivery.result
    yield from apply_fits(person, rows, delivery, inputs)
    yield
    for row, pose in zip(rows, result.head.poses):
        entry = person.photos[row]
        entry.posed = pose is not None
        if pose:
            stored.set_pose(entry, pose)
    person.shape = schema.write_head(result.head)
    person.merged = schema.write_vertices(result.merged.vertices)
    person.advice = "\n".join(dict.fromkeys((*result.head.advice, *result.merged.notes)))
    yield
    shape.meet_pins(person)
    yield
    grown = schema.write_hair(result.head.hair, result.head.vertices) if result.head.hair else ""
    yield from shape.create(person, grown)
    yield
    if delivery.maps:
        tell_texture_photo(person, rows, result.settings.texture)
    yield from textures.update(person, delivery.maps)


def apply_maps(person: Person, maps: Mapping[str, bytes]) -> Iterator[None]:
    """Apply new texture maps, after moving the hair and lashes onto any skin that was sculpted."""
    yield from hair.prepare(stored.model(person), person.hair_shape)
    shape.seat_companions(person)
    yield
    yield from textures.update(person, maps)


def tell_texture_photo(person: Person, rows: Sequence[int], texture: TextureSettings | None) -> None:
    """Tell the user which photo the texture is from, if FaceFit chose it."""
    if texture and texture.best and texture.photo is not None:
        project.tell(person, f"The texture is from the best-rated photo, {person.photos[rows[texture.photo]].name}")


def _switch_model(person: Person, name: str) -> None:
    """Drop the fits and shapes if the model's topology differs. Pins are kept per topology, and the old head stays."""
    topology = stored.topology(stored.prepared_model(name))
    if topology != person.topology:
        person.shape = person.merged = person.held = person.hair_shape = ""
        for entry in person.photos:
            entry.fit, entry.grade, entry.grade_reason, entry.posed = "", "", "", False
            if not entry.use:
                gallery.show_fit(entry)
        textures.release(person)
    person.fitted_model, person.topology = name, topology
