"""One picture of a whole batch: each person's first photo beside their head, cut from their preview."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from PIL import Image, ImageDraw, PngImagePlugin

from ..system.atomic import replacing
from ..values.errors import FaceFitError
from .folder import PREVIEW

NAME = "contact-sheet.png"
SEAL = "FaceFit"  # a text chunk with the SHA-256 of the pixels, which tells our own unchanged sheet from any other file
PREVIEW_COLUMNS = 6
SIDE, CAPTION, FONT_SIZE = 192, 26, 15  # pixels
BACKGROUND, TEXT, FAILED = (40, 40, 40), (235, 235, 235), (255, 140, 120)


def check(folder: Path, overwrite: bool) -> None:
    """Raise FaceFitError if writing the sheet would replace a file that is the user's."""
    path = folder / NAME
    with suppress(OSError), Image.open(path) as sheet:
        if sheet.info.get(SEAL) == sha256(sheet.tobytes()).hexdigest():
            return
    if path.exists() and not overwrite:
        raise FaceFitError(f"FaceFit did not write, or you have since changed, {path}. Move it, or pass --overwrite.")


def write(folder: Path, names: Sequence[str], failures: Mapping[str, str]) -> Path:
    """Draw the heads in these subfolders. `failures` says why some have none."""
    columns = math.ceil(math.sqrt(len(names) / 2))
    sheet = Image.new("RGB", (columns * 2 * SIDE, math.ceil(len(names) / columns) * (SIDE + CAPTION)), BACKGROUND)
    for index, name in enumerate(names):
        row, column = divmod(index, columns)
        sheet.paste(_cell(folder / name, failures.get(name)), (column * 2 * SIDE, row * (SIDE + CAPTION)))
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text(SEAL, sha256(sheet.tobytes()).hexdigest())
    with replacing(folder / NAME) as draft:
        sheet.save(draft, "PNG", pnginfo=chunks)
    return folder / NAME


def _cell(folder: Path, failure: str | None) -> Image.Image:
    cell = Image.new("RGB", (2 * SIDE, SIDE + CAPTION), BACKGROUND)

    def print_at(top: int, text: str, colour: tuple[int, int, int]) -> None:
        ImageDraw.Draw(cell).text((6, top), text.encode(errors="replace").decode(), colour, font_size=FONT_SIZE)

    if failure:
        print_at(6, textwrap.fill(failure, 46, max_lines=9), FAILED)
    else:
        with suppress(OSError), Image.open(folder / PREVIEW) as preview:
            tile = preview.width / PREVIEW_COLUMNS
            cell.paste(preview.resize((2 * SIDE, SIDE), Image.Resampling.LANCZOS, (0, 0, 2 * tile, tile)))
    print_at(SIDE + 3, folder.name, TEXT)
    return cell
