"""What the child process can be asked to do. Each task imports only what it needs, to start quickly."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.system.download import announcing
from ..core.system.parallel import each, release_memory, reuse_memory
from ..core.values.delivery import ChangedPhotos, Delivery, Registration, StandIn, UvLayout
from ..core.values.errors import FaceFitError
from ..core.values.figure import Figure
from ..core.values.job import Photo, Settings
from .mailbox import Mailbox
from .process import IDLE_S, POLL_S

if TYPE_CHECKING:
    import numpy as np

    from ..core.pipeline import Memory


class Superseded(BaseException):
    """The parent has made another call, and no longer waits for this one."""


class Parent:
    def __init__(self, folder: Path) -> None:
        self.send = Mailbox(folder, "out").send
        self._inbox, self._calls = Mailbox(folder, "in"), Mailbox(folder, "call")

    @cached_property
    def memory(self) -> Memory:
        """The results cached from this process's earlier jobs."""
        from ..core.pipeline import Memory

        return Memory()

    def progress(self, fraction: float, message: str) -> None:
        if self._calls.has_mail():
            raise Superseded
        self.send("progress", fraction, message)

    def next_call(self) -> tuple[Any, ...] | None:
        """Wait for the parent's next call. Return None if none comes within IDLE_S."""
        since = time.time()
        while (call := next(self._calls.receive(), None)) is None and time.time() - since < IDLE_S:
            time.sleep(POLL_S)
        return call

    def wait(self) -> tuple[Any, ...]:
        while (message := next(self._inbox.receive(), None)) is None:
            time.sleep(POLL_S)
        return message


def rest(parent: Parent) -> None:
    """Do nothing. The parent calls this to supersede a task that it no longer wants."""


def read_photos(parent: Parent, paths: Sequence[Path] = (), photos: Sequence[Photo] = ()) -> list[StandIn]:
    from ..core.export.encode import stand_in, with_digests
    from ..core.photos.sources import gather

    parent.progress(0, "Looking for photos")
    found = [*photos, *(gather(paths, lambda share, text: parent.progress(share / 2, text)) if paths else ())]
    return each(stand_in, with_digests(found), lambda share: parent.progress(0.5 + share / 2, "Reading the photos"))


def read_again(parent: Parent, earlier: Mapping[int, StandIn]) -> dict[int, tuple[StandIn, Registration | None]]:
    """Read each photo's file again, and register the earlier picture to the new one."""
    from ..core.photos.registration import register

    present = read_photos(parent, photos=[old.photo for old in earlier.values()])
    return {key: (new, register(old, new)) for (key, old), new in zip(earlier.items(), present)}


def find_photos(
    parent: Parent, earlier: Mapping[int, StandIn], folder: Path
) -> dict[int, tuple[StandIn, Registration | None]]:
    """Like `read_again`, but look for each missing photo by its file name under `folder`."""
    from ..core.export.encode import with_digests

    parent.progress(0.05, "Looking for the photos")
    files = [Path(root, name) for root, _, names in os.walk(folder) for name in names]
    found = {}
    for key, old in earlier.items():
        photo = old.photo
        namesakes = [path for path in files if path.name == photo.path.name]
        # Cameras reuse names, so the one whose folders are named most like the old ones wins.
        namesakes.sort(key=lambda path: [a != b for a, b in zip(path.parts[::-1], photo.path.parts[::-1])])
        if len(namesakes) > 1:  # A file with the same digest is preferred even to that.
            namesakes.sort(key=lambda path: with_digests([Photo(path)])[0].digest != photo.digest)
        if paths := [photo.path] if photo.path.is_file() else namesakes:
            found[key] = replace(old, photo=replace(photo, path=paths[0]))
    if not found:
        raise FaceFitError(f"None of the missing photos is in {folder}")
    return read_again(parent, found)


def prepare_model(parent: Parent, model: str) -> None:
    from ..core.model import library

    parent.progress(0.1, "Preparing the face model")
    library.prepare_model(model)


def prepare_face_targets(parent: Parent) -> None:
    from ..core.body import face_targets

    face_targets.prepare()


def prepare_body(parent: Parent, head: np.ndarray, photo: Photo | None, landmarker: str) -> Figure:
    """Prepare the body's templates, and return a guess at the sliders."""
    from ..core.body import guess, tailor, template
    from ..core.model.library import load_model

    parent.progress(0.1, "Preparing the body")
    tailor.prepare()
    parent.progress(0.5, "Looking at the clothes")
    return guess.guess_figure(load_model(template.MODEL), head, photo, landmarker)


def reconstruct(
    parent: Parent, settings: Settings, cut: Sequence[int], layout: UvLayout | None, **arguments: Any
) -> Delivery | ChangedPhotos:
    """`cut` lists the photos to cut the person out of. `layout` has the head's UVs, if the artist has edited them."""
    from ..core import pipeline
    from ..core.export import encode
    from ..core.texture import transfer

    if changed := _changed(arguments["photos"]):
        return changed
    arguments |= {"settings": transfer.baking_for(layout, settings), "on_fit": partial(parent.send, "fit")}
    result = pipeline.reconstruct(**arguments, memory=parent.memory, progress=parent.progress)
    return encode.delivery(replace(result, textures=transfer.transferred(result.textures, layout, settings)), cut)


def refine(
    parent: Parent, stop_after: str, cut: Sequence[int], layout: UvLayout | None, **arguments: Any
) -> Delivery | ChangedPhotos:
    from ..core import pipeline

    if result := pipeline.repin(**arguments, memory=parent.memory, progress=parent.progress):
        return Delivery(result, {})
    return reconstruct(parent, cut=cut, layout=layout, stop_after=stop_after, **arguments)


def retexture(
    parent: Parent, settings: Settings, layout: UvLayout | None, **arguments: Any
) -> dict[str, bytes] | ChangedPhotos:
    from ..core.export import encode
    from ..core.pipeline import retexture
    from ..core.texture import transfer

    if changed := _changed(arguments["photos"]):
        return changed
    baking = transfer.baking_for(layout, settings)
    textures = retexture(**arguments, settings=baking, memory=parent.memory, progress=parent.progress)
    return encode.maps(transfer.transferred(textures, layout, settings))


def _changed(photos: Sequence[Photo]) -> ChangedPhotos | None:
    """Find the photos whose contents changed, by digest, because some programs keep a file's size and date."""
    from ..core.export.encode import with_digests

    indices = tuple(i for i, now in enumerate(with_digests(photos)) if now.digest != photos[i].digest)
    return ChangedPhotos(indices) if indices else None


def serve(folder: Path) -> None:
    """Answer calls until idle. A task names a function here, or `module.function` elsewhere in the package."""
    parent = Parent(folder)
    reuse_memory()
    while call := parent.next_call():
        _answer(parent, *call)
        release_memory()


def _answer(parent: Parent, task: str, arguments: Mapping[str, Any]) -> None:
    module, _, name = task.rpartition(".")
    function = getattr(import_module(f"..{module or 'worker.tasks'}", __package__), name)
    try:
        with announcing(partial(parent.progress, 0)):
            parent.send("done", function(parent, **arguments))
    except FaceFitError as error:
        parent.send("error", str(error))
    except Superseded:
        parent.send("dropped")
