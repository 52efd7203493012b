"""Takes this computer's folders out of a .blend that is made to be passed on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import bpy

from ...core.export.paths import portable_path, relative_path
from .. import events, project
from ..photos import originals

WITH_FILES = ("images", "sounds", "movieclips", "fonts", "libraries", "cache_files", "volumes")  # bpy.data collections


def linked_files() -> list[Path]:
    """The files that the open .blend reads from the disk."""
    others = bpy.utils.blend_paths(absolute=True, packed=True)  # `packed=True` leaves the packed files out.
    return [*map(project.photo_path, originals.entries()), *map(project.absolute, others)]


@contextmanager
def paths_from(home: Path) -> Iterator[None]:
    """Within the block, make the file's paths relative to its destination `home`, and reveal no other folders."""
    with ExitStack() as undo:

        def put(holder: bpy.types.bpy_struct, field: str, text: str) -> None:
            undo.callback(setattr, holder, field, getattr(holder, field))
            setattr(holder, field, "/" * len(getattr(holder, field).encode()))  # Blender saves a string's whole buffer.
            setattr(holder, field, text)

        # The save handler would recompute the paths from the scratch folder in which the file is first written.
        bpy.app.handlers.save_pre.remove(events.remember_paths)
        undo.callback(bpy.app.handlers.save_pre.append, events.remember_paths)
        originals.unload_all()
        for entry in originals.entries():
            path = project.photo_path(entry)
            put(entry, "path", f"//{portable_path(path, home)}")
            # Blender reads ".." without following links, and the file may be opened by either name of a linked folder.
            put(entry, "beside", f"//{portable_path(path.parent.resolve() / path.name, home.resolve())}")
        for person in (collection.facefit for collection in bpy.data.collections):
            for field in ("model_file", "fitted_model"):
                if (text := getattr(person, field)).startswith("//") or Path(text).is_absolute():
                    put(person, field, f"//{portable_path(project.absolute(text), home)}")
        for data in (data for kind in WITH_FILES for data in getattr(bpy.data, kind)):
            if data.filepath not in ("", "<builtin>") and not data.library:
                for holder, field, text in _new_paths(data, home):
                    put(holder, field, text)
        # The Shading workspace has a file browser, which would be saved showing the user's home folder.
        for space in (space for screen in bpy.data.screens for area in screen.areas for space in area.spaces):
            if space.type == "FILE_BROWSER" and space.params:
                space.params.directory = b"/" * len(space.params.directory)
                space.params.directory = b"//"
        yield


def _new_paths(data: bpy.types.ID, home: Path) -> list[tuple[bpy.types.bpy_struct, str, str]]:
    path, is_image = project.absolute(data.filepath), isinstance(data, bpy.types.Image)
    field = "filepath_raw" if is_image else "filepath"  # Setting `filepath_raw` does not reload the image.
    relative = relative_path(path, home)
    if is_image and not relative and data.source in ("FILE", "TILED") and not data.packed_file and path.is_file():
        data.pack()  # The file is out of reach by a relative path, so the texture would be lost.
    if getattr(data, "packed_file", None):
        packed = (
            [(each, "filepath", f"//textures/{Path(each.filepath).name}") for each in data.packed_files]
            if is_image
            else []
        )
        return [(data, field, f"//{'textures/' * is_image}{path.name}"), *packed]
    return [(data, field, f"//{relative or path.name}")]
