"""The jobs that the child process does for a person: what to ask it, and how its answer enters the project."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import bpy

from ..core.body.portrait import frontal_photo
from ..core.merge.grade import best_for_texture
from ..core.values.delivery import Delivery, Registration, StandIn, UvLayout
from ..core.values.errors import FaceFitError
from ..core.values.figure import Figure
from ..core.values.job import Photo
from ..core.values.take import Take
from . import project, results
from .animation import takes
from .animation.take_state import why_no_arkit_keys
from .character import body, shape, textures, uvs
from .job_runner import JobRequest
from .photos import gallery, masks, replaced
from .project import Person, schema, stored


class Outdated(FaceFitError):
    """The answer is to a question that the project no longer asks."""


def add_photos(paths: Sequence[str | os.PathLike[str]] = (), images: Sequence[bpy.types.Image] = ()) -> JobRequest:
    """Return a job that reads photos from files, folders and videos, and from images in this .blend."""
    for image in images:
        if not image.packed_file and image.source not in ("FILE", "MOVIE"):
            raise FaceFitError(f"{image.name} is neither a file nor packed: save it or pack it first")
    packed = {stored.image_file(image): image.name_full for image in images if image.packed_file}
    files = [stored.image_file(image) for image in images if not image.packed_file]
    files += [project.absolute(os.fspath(path)) for path in paths]

    def apply(person: Person, stand_ins: Sequence[StandIn]) -> Iterator[None]:
        project.require(project.why_closed(person))
        known = {(photo.path, photo.frame) for photo in map(stored.photo, person.photos)}
        new = [stand_in for stand_in in stand_ins if (stand_in.photo.path, stand_in.photo.frame) not in known]
        person.notice = "" if new else "These photos are in the list already"
        for stand_in in new:
            entry = gallery.add(person, stand_in)
            if name := packed.get(stand_in.photo.path):
                entry.packed = next((image for image in bpy.data.images if image.name_full == name), None)
                entry.path = entry.packed.filepath if entry.packed else entry.path
            yield

    return JobRequest("read_photos", {"paths": files, "photos": [Photo(path) for path in packed]}, apply)


def _read_again(wanted: Callable[[Person], JobRequest], person: Person, rows: Sequence[int]) -> JobRequest:
    """Return a job that rereads the photos whose files have changed, and then runs the `wanted` job."""
    earlier = {row: replaced.as_last_seen(person.photos[row]) for row in rows}
    return JobRequest("read_again", {"earlier": earlier}, partial(_take_over, _inputs(person)), then=wanted)


def _take_over(
    asked: tuple[Any, ...], person: Person, found: Mapping[int, tuple[StandIn, Registration | None]]
) -> Iterator[None]:
    _check_unchanged(person, asked)
    person.notice = ""
    for row, (stand_in, moved) in found.items():
        entry = person.photos[row]
        if not (entry.packed and entry.packed.packed_file):
            entry.path = str(stand_in.photo.path)
        replaced.take_over(entry, stand_in, moved)
        yield


def relink(person: Person, place: Path) -> JobRequest:
    """Find the missing photos by name under a folder. A file stands for the selected photo, or else the first missing
    one, and the others are looked for beside it."""
    lost = {row: project.absolute(entry.path) for row, entry in enumerate(person.photos) if project.is_missing(entry)}
    project.require("" if lost else "No photo is missing")
    moves = {}
    if place.is_file():
        if all(path.name != place.name for path in lost.values()):
            moves[lost.get(person.active, next(iter(lost.values())))] = place
        place = place.parent
    earlier = {row: replaced.as_last_seen(person.photos[row]) for row in lost}
    for row, path in lost.items():
        earlier[row] = replace(earlier[row], photo=replace(earlier[row].photo, path=moves.get(path, path)))
    return JobRequest("find_photos", {"earlier": earlier, "folder": place}, partial(_take_over, _inputs(person)))


def load_model(name: str) -> JobRequest:
    return JobRequest("prepare_model", {"model": name}, lambda person, nothing: iter(()))


def once_loaded(person: Person, wanted: Callable[[Person], JobRequest]) -> JobRequest:
    """Return a job that prepares the model and then runs `wanted`. Stored fits and pins need the model, which another
    computer or a new release may not have prepared yet."""

    def then(person: Person) -> JobRequest:
        stored.prepared_model(project.fitted_model(person))  # Raise now, or `wanted` would loop asking for it.
        return wanted(person)

    return replace(load_model(project.fitted_model(person)), then=then)


def reconstruct(person: Person, stop_after: str = "texture") -> JobRequest:
    """Return a job that runs up to `stop_after`: "fit", "shape" or "texture". Only changed photos are refitted."""
    project.require(project.why_no_fit(person))
    same_model = project.chosen_model(person) == project.fitted_model(person)
    if same_model and stored.why_no_model(person) == stored.NOT_LOADED:
        return once_loaded(person, partial(reconstruct, stop_after=stop_after))
    rows = [row for row, entry in enumerate(person.photos) if entry.use]
    entries = [person.photos[row] for row in rows]
    given, settings = [stored.photo(entry) for entry in entries], stored.settings(person, entries)
    if stop_after == "texture":
        _check_texture_photo(person, settings.texture.photo if settings.texture else None)
    inputs = {index: stored.fit_inputs(entry) for index, entry in enumerate(entries)}
    known, poses = {}, {}
    if stored.keeps_model(person):
        for index, entry in enumerate(entries):
            if entry.fit and entry.fit_inputs == inputs[index]:
                known[index] = stored.fit(entry)
                del inputs[index]
            if given[index].pins:
                poses[index] = stored.pose(entry, stored.model(person))

    asked, textured = _inputs(person), stop_after == "texture" and _keeps_head(person)
    layout = textures.edited_layout(person) if textured else None

    def apply(person: Person, delivery: Delivery) -> Iterator[None]:
        _check_unchanged(person, asked)
        if textured and _keeps_head(person):
            _check_same_uvs(person, layout)
        if stop_after == "fit":
            return results.apply_fits(person, rows, delivery, inputs)
        return results.apply_head(person, rows, delivery, inputs)

    arguments: dict[str, Any] = {"photos": given, "settings": settings, "known_fits": known, "start_poses": poses}
    cut = [i for i, entry in enumerate(entries) if i in inputs or not (entry.posed and entry.image.packed_file)]
    arguments |= {"stop_after": stop_after, "cut": cut, "layout": layout}
    return JobRequest(
        "reconstruct",
        arguments,
        apply,
        rows,
        on_change=partial(_read_again, partial(reconstruct, stop_after=stop_after)),
    )


def refine(person: Person) -> JobRequest:
    """Return a job that refits the shape after pins change, from the last fit's evidence where it can."""
    request = reconstruct(person, "shape")
    return request if request.then else replace(request, task="refine")


def texture(person: Person) -> JobRequest:
    """Project the photos onto the head as the artist has it."""
    project.require(project.why_no_head(person) or project.why_no_fit(person))
    if stored.why_no_model(person) == stored.NOT_LOADED:
        return once_loaded(person, texture)
    model = stored.model(person)
    rows = [row for row, entry in enumerate(person.photos) if entry.use]
    entries = [person.photos[row] for row in rows]
    settings = replace(stored.settings(person, entries), model=project.fitted_model(person))
    if person.hair_shape:  # Existing hair needs its map, whatever the setting for the next fit.
        settings = replace(settings, hair="mesh", hairstyle=schema.read_hair(person.hair_shape)[0].style)
    _check_texture_photo(person, settings.texture.photo if settings.texture else None)
    if settings.texture and settings.texture.best:
        offered = [stored.fit(entry) if entry.for_texture and entry.posed else None for entry in entries]
        best = best_for_texture(model, offered, [masks.still_automatic(e, stored.unmask(e)) for e in entries])
        settings = replace(settings, texture=replace(settings.texture, photo=best))
    sculpted = shape.as_sculpted(person)
    intact = sculpted is not None
    asked, layout = _inputs(person), textures.edited_layout(person)

    def apply(person: Person, maps: Mapping[str, bytes]) -> Iterator[None]:
        _check_unchanged(person, asked)
        _check_same_uvs(person, layout)
        person.notice = "" if intact else "The topology has changed, so the photos were projected onto the fitted shape"
        results.tell_texture_photo(person, rows, settings.texture)
        return results.apply_maps(person, maps)

    arguments = {
        "photos": [stored.photo(entry) for entry in entries],
        "settings": settings,
        "neutral_vertices": sculpted if intact else shape.fitted(person),
        "poses": [stored.pose(entry, model) if entry.posed else None for entry in entries],
        "colours": schema.read_head(person.shape).colours,
        "layout": layout,
    }
    return JobRequest("retexture", arguments, apply, rows, on_change=partial(_read_again, texture))


def prepare_face_targets() -> JobRequest:
    return JobRequest("prepare_face_targets", {}, lambda person, nothing: iter(()))


def prepare_body(person: Person) -> JobRequest:
    """Return a job that prepares the body's templates, and guesses the sliders that nobody has set."""
    project.require(project.why_no_body(person))
    if stored.why_no_model(person) == stored.NOT_LOADED:
        return once_loaded(person, prepare_body)
    is_guessed = all(map(person.figure.is_property_set, ("sex", "top_colour")))
    entries = [] if is_guessed else [entry for entry in person.photos if entry.use and entry.posed]
    photo = frontal_photo((stored.photo(entry), stored.fit(entry)) for entry in entries)

    def apply(person: Person, guess: Figure) -> Iterator[None]:
        body.fill_in(person, guess)
        yield

    arguments = {"head": shape.fitted(person), "photo": photo, "landmarker": person.landmarker}
    return JobRequest("prepare_body", arguments, apply)


def set_body(person: Person, kind: str) -> JobRequest:
    """Return a job that gives the head a "bust" or a "full" body."""
    if (request := prepare_body(person)).then:
        return once_loaded(person, partial(set_body, kind=kind))
    shape.add_rig(person)
    body.require_possible(person)

    def apply(person: Person, guess: Figure) -> Iterator[None]:
        body.choose(person, kind, guess)
        yield

    return replace(request, apply=apply)


def track(person: Person, video: Path) -> JobRequest:
    project.require(why_no_arkit_keys(person))
    if stored.why_no_model(person) == stored.NOT_LOADED:
        return once_loaded(person, partial(track, video=video))
    arguments = {"video": video, "performer": takes.performer(person, video)}
    return JobRequest("worker.tracking.track", arguments, partial(_put_take, video))


def import_take(person: Person, path: Path) -> JobRequest:
    project.require(why_no_arkit_keys(person))
    return JobRequest("worker.tracking.read_take", {"path": path}, partial(_put_take, path))


def _put_take(source: Path, person: Person, take: Take) -> Iterator[None]:
    project.require(why_no_arkit_keys(person))
    return takes.put(person, take, source)


def _inputs(person: Person) -> tuple[Any, ...]:
    """Return the inputs that a job's result depends on, to check that they are unchanged when it arrives."""
    names = ("name", "use", "for_shape", "lock_focal", "focal_mm", "pins", "disabled_landmarks", "mask", "unmask")
    rows = [(*entry.face, *(getattr(entry, name) for name in names)) for entry in person.photos]
    return replace(stored.settings(person, list(person.photos)), texture=None), rows


def _check_unchanged(person: Person, asked: tuple[Any, ...]) -> None:
    if _inputs(person) != asked:
        raise Outdated("The photos or settings changed while FaceFit worked, so its result was not used")


def _keeps_head(person: Person) -> bool:
    """Whether the next fit goes onto the head that is there, and not onto a new one."""
    return project.present(person.head) and stored.keeps_model(person) and shape.as_sculpted(person) is not None


def _check_same_uvs(person: Person, layout: UvLayout | None) -> None:
    if uvs.digest(textures.edited_layout(person)) != uvs.digest(layout):
        raise Outdated("The head's UVs changed while FaceFit worked, so its result was not used")


def _check_texture_photo(person: Person, index: int | None) -> None:
    if person.texture_photo and not person.texture_from_best and index is None:
        raise FaceFitError(f"The texture is to come only from {person.texture_photo}, which is switched off")
