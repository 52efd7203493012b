"""The work that the child process does for a person: what to ask it, and how its answer enters the project.

The panel runs an errand without blocking, and `run` blocks. Either way the project changes only when the answer comes.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import bpy

from .core.merge.grade import best_for_texture
from .core.values.delivery import ChangedPhotos, Delivery, Registration, StandIn, UvLayout
from .core.values.errors import FaceFitError
from .core.values.job import Photo
from .scene import head, masks, objects, photos, project, replaced, results, schema, shape, stored, textures, uvs
from .scene.host import IS_EXTENSION
from .scene.project import Person
from .worker import standby
from .worker.process import Child


class Outdated(FaceFitError):
    """The answer is to a question that the project no longer asks."""


@dataclass(frozen=True)
class Errand:
    task: str  # a function in worker.tasks
    arguments: Mapping[str, Any]
    apply: Callable[[Person, Any], Iterator[None]]  # in steps, between which the window may redraw
    rows: Sequence[int] = ()  # its photos in the person's list
    then: Callable[[Person], Errand] | None = None  # what this one only prepares for
    retry: Callable[[Person], Errand] | None = None  # the same errand, asked again once changed photos have been read
    earlier_notice: str = ""  # what the errands that prepared for it had to say


def start(task: str, arguments: Mapping[str, Any], *, quiet: bool = True) -> Child:
    """End it with `finish`, or with its `close`. One that is not `quiet` prints to this process's terminal."""
    libraries, online = None, True  # installed by pip, with its libraries beside it
    if IS_EXTENSION:
        libraries = Path(bpy.utils.extension_path_user(__package__, path="libraries", create=True))
        online = bpy.app.online_access
    if quiet:
        return standby.start(task, arguments, libraries=libraries, online=online)
    return Child(task, arguments, libraries=libraries, online=online, quiet=False)


def finish(child: Child, *, gently: bool = False) -> None:
    """The process stays for the next errand. If it is still at work it is ended at once, unless `gently`."""
    if child.is_busy and not gently:
        child.close()
    else:
        standby.keep(child)


def answer(errand: Errand) -> Any:
    child = start(errand.task, errand.arguments)
    try:
        return deque(child.wait(), 1)[0][1]
    finally:
        finish(child)


def run(person: Person, errand: Errand) -> None:
    while following := follow_up(person, errand, outcome := answer(errand)):
        errand = following
    deque(finishing(person, errand, outcome), 0)


def follow_up(person: Person, errand: Errand, outcome: Any) -> Errand | None:
    """The errand that this answer calls for. None if it is the one that was wanted, which `finishing` then applies."""
    if isinstance(outcome, ChangedPhotos):
        return replace(read_again(person, [errand.rows[index] for index in outcome.indices]), then=errand.retry)
    if not errand.then:
        return None
    person.notice = ""
    deque(finishing(person, errand, outcome), 0)
    return replace(errand.then(person), earlier_notice=person.notice)


def finishing(person: Person, errand: Errand, outcome: Any) -> Iterator[None]:
    """The steps that put an answer into the project."""

    def retell() -> Iterator[None]:
        for line in errand.earlier_notice.splitlines():
            project.tell(person, line)
        yield

    return chain(errand.apply(person, outcome), retell())


def add_photos(paths: Sequence[str | os.PathLike[str]] = (), images: Sequence[bpy.types.Image] = ()) -> Errand:
    """From files, folders and videos, and from images in this .blend."""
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
            entry = photos.add(person, stand_in)
            if name := packed.get(stand_in.photo.path):
                entry.packed = next((image for image in bpy.data.images if image.name_full == name), None)
                entry.path = entry.packed.filepath if entry.packed else entry.path
            yield

    return Errand("read_photos", {"paths": files, "photos": [Photo(path) for path in packed]}, apply)


def read_again(person: Person, rows: Sequence[int]) -> Errand:
    """For photos whose files have changed."""
    earlier = {row: replaced.as_last_seen(person.photos[row]) for row in rows}
    return Errand("read_again", {"earlier": earlier}, partial(_take_over, _inputs(person)))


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


def relink(person: Person, place: Path) -> Errand:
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
    return Errand("find_photos", {"earlier": earlier, "folder": place}, partial(_take_over, _inputs(person)))


def load_model(name: str) -> Errand:
    return Errand("prepare_model", {"model": name}, lambda person, nothing: iter(()))


def once_loaded(person: Person, wanted: Callable[[Person], Errand]) -> Errand:
    """Stored fits and pins are read against the model, which another computer, or a new release, has yet to prepare."""

    def then(person: Person) -> Errand:
        stored.prepared_model(project.fitted_model(person))  # raises, where `wanted` would ask for it again
        return wanted(person)

    return replace(load_model(project.fitted_model(person)), then=then)


def reconstruct(person: Person, stop_after: str = "texture") -> Errand:
    """`stop_after` is "fit", "shape" or "texture". A photo is fitted again only if something about it has changed."""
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
    return Errand("reconstruct", arguments, apply, rows, retry=partial(reconstruct, stop_after=stop_after))


def refine(person: Person) -> Errand:
    """The shape after a change of pins. Where it can, the child answers from the evidence of its last fit."""
    errand = reconstruct(person, "shape")
    return errand if errand.then else replace(errand, task="refine")


def texture(person: Person) -> Errand:
    """Project the photos onto the head as the artist has it."""
    project.require(project.why_no_head(person) or project.why_no_fit(person))
    if stored.why_no_model(person) == stored.NOT_LOADED:
        return once_loaded(person, texture)
    model = stored.model(person)
    rows = [row for row, entry in enumerate(person.photos) if entry.use]
    entries = [person.photos[row] for row in rows]
    settings = replace(stored.settings(person, entries), model=project.fitted_model(person))
    if person.hair_shape:  # the hair that is there needs its map, whatever the next fit is to make
        settings = replace(settings, hair="mesh")
    _check_texture_photo(person, settings.texture.photo if settings.texture else None)
    if settings.texture and settings.texture.best:
        offered = [stored.fit(entry) if entry.for_texture and entry.posed else None for entry in entries]
        best = best_for_texture(model, offered, [masks.still_automatic(e, stored.unmask(e)) for e in entries])
        settings = replace(settings, texture=replace(settings.texture, photo=best))
    with objects.editable(person.head):
        intact = head.is_intact(person.head, model)
        vertices = head.sculpted(person.head) if intact else shape.fitted(person)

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
        "neutral_vertices": vertices,
        "poses": [stored.pose(entry, model) if entry.posed else None for entry in entries],
        "colours": schema.read_head(person.shape).colours,
        "layout": layout,
    }
    return Errand("retexture", arguments, apply, rows, retry=texture)


def _inputs(person: Person) -> tuple[Any, ...]:
    """All that an errand's answer depends on, to tell whether it still holds when it comes."""
    names = ("name", "use", "for_shape", "lock_focal", "focal_mm", "pins", "disabled_landmarks", "mask", "unmask")
    rows = [(*entry.face, *(getattr(entry, name) for name in names)) for entry in person.photos]
    return replace(stored.settings(person, list(person.photos)), texture=None), rows


def _check_unchanged(person: Person, asked: tuple[Any, ...]) -> None:
    if _inputs(person) != asked:
        raise Outdated("The photos or settings changed while FaceFit worked, so its result was not used")


def _keeps_head(person: Person) -> bool:
    """Whether the next fit goes onto the head that is there, and not onto a new one."""
    if not (project.present(person.head) and stored.keeps_model(person)):
        return False
    with objects.editable(person.head):
        return head.is_intact(person.head, stored.model(person))


def _check_same_uvs(person: Person, layout: UvLayout | None) -> None:
    if uvs.digest(textures.edited_layout(person)) != uvs.digest(layout):
        raise Outdated("The head's UVs changed while FaceFit worked, so its result was not used")


def _check_texture_photo(person: Person, index: int | None) -> None:
    if person.texture_photo and not person.texture_from_best and index is None:
        raise FaceFitError(f"The texture is to come only from {person.texture_photo}, which is switched off")
