"""The notices that an extension zip's contents need, where they can be read without unpacking the libraries."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from email.message import Message
from email.parser import BytesParser
from pathlib import PurePosixPath

from blender_facefit.core.system import assets
from tools.build.extension_libraries import PYTHONS, ROOT, locked_wheels

LICENCES = ROOT / "licences"
IS_NOTICE = re.compile(r"(^|/)(licen[cs]e|copying|notice|authors)[^/]*(?<!\.py)$|\.dist-info/licenses/.*[^/]$", re.I)


def notices(platform: str) -> Iterator[tuple[str, bytes]]:
    """NOTICE.md, and the files in licences/ that it points at."""
    for path in sorted(LICENCES.iterdir()):
        yield f"licences/{path.name}", path.read_bytes()
    lines = [(ROOT / "NOTICE.md").read_text("utf-8"), "## Models", "", "| what | by | licence |", "|---|---|---|"]
    for asset in (assets.ANNY, *assets.BUNDLED_NETS):
        if not asset.credit:
            raise LookupError(f"{asset.name} has no credit")
        lines.append(f"| {asset.title} | {asset.credit} | {_text_of(asset.licence)} |")
    lines += ["", "## Libraries", "", "Each is its makers' wheel, unchanged except as said above."]
    lines += ["Its source is at the address given.", ""]
    lines += ["| library | source | licences |", "|---|---|---|"]
    for wheel in locked_wheels(platform, PYTHONS[0]):
        with zipfile.ZipFile(assets.fetch(wheel)) as archive:
            about = _metadata(archive)
            folder = f"licences/{about['Name']}/"
            texts = {_short(name): archive.read(name) for name in archive.namelist() if IS_NOTICE.search(name)}
        yield from ((folder + name, text) for name, text in sorted(texts.items()))
        where = folder if texts else _text_of(about["License-Expression"] or about["License"].replace(" ", "-"))
        source = f"https://pypi.org/project/{about['Name']}/{about['Version']}/"
        lines.append(f"| {about['Name']} {about['Version']} | {source} | {where} |")
    yield "NOTICE.md", "\n".join([*lines, ""]).encode()


def _text_of(licence: str) -> str:
    if not (LICENCES / f"{licence}.txt").is_file():
        raise LookupError(f"{LICENCES} has no text of {licence}")
    return f"licences/{licence}.txt"


def _metadata(wheel: zipfile.ZipFile) -> Message:
    (name,) = (name for name in wheel.namelist() if PurePosixPath(name).match("*.dist-info/METADATA"))
    return BytesParser().parsebytes(wheel.read(name), headersonly=True)


def _short(name: str) -> str:
    return re.sub(r"^[^/]*\.dist-info/(licenses/)?", "", name)
