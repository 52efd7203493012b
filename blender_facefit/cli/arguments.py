"""The arguments of `facefit` and of `blender --command facefit`."""

from __future__ import annotations

import math
import re
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from ..core.values.avatar import USERS, USES, AvatarTerms
from ..core.values.figure import AGES, BODIES, HEIGHTS_M
from ..core.values.hairstyle import AUTO, CURLS, HEADWEARS, LENGTHS, PARTINGS, TIES
from ..core.values.job import (
    DENSITIES,
    HAIRS,
    LANDMARKERS,
    MATCHERS,
    MEASURES,
    METHODS,
    SegmentSettings,
    Settings,
    TextureSettings,
)

FURTHER_FORMATS = ("fbx", "usdz", "vrm", "stl")
TEXTURE_SIZES = (1024, 2048, 4096, 8192)


def make_parser() -> ArgumentParser:
    parser = ArgumentParser("facefit", description="Turn photos of one person into a textured, animatable 3D head.")
    commands = parser.add_subparsers(dest="command", required=True)

    about = "make a head from your photos or video"
    reconstruct = commands.add_parser("reconstruct", help=about, description=about)
    reconstruct.add_argument("inputs", nargs="+", type=_existing, metavar="PHOTO|FOLDER|VIDEO")
    reconstruct.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
    _add_options(reconstruct)

    about = "make a head for each subfolder, photo or video in a folder"
    batch = commands.add_parser("batch", help=about, description=about)
    batch.add_argument("folder", type=_existing, metavar="FOLDER")
    batch.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets a folder for each person")
    _add_options(batch)

    about = "make a head from three example portraits"
    example = commands.add_parser("example", help=about, description=about)
    example.add_argument(
        "--out", type=Path, default=Path("facefit-example"), metavar="DIR", help="default: %(default)s"
    )
    _add_options(example)

    about = "make a head perform as the person in a video does"
    track = commands.add_parser("track", help=about, description=about)
    track.add_argument("inputs", nargs=1, type=_existing, metavar="VIDEO")
    track.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
    track.add_argument("--head", type=_existing, metavar="BLEND", help="default: a head made from the video")
    _add_options(track, with_shape_only=False)
    return parser


def _add_options(parser: ArgumentParser, *, with_shape_only: bool = True) -> None:
    defaults = Settings()
    add = parser.add_argument_group("output").add_argument
    parser.set_defaults(shape_only=False)
    if with_shape_only:
        add("--shape-only", action="store_true", help="write just head.obj, hair.obj and report.json")
    add("--format", action="append", choices=FURTHER_FORMATS, default=[], help="also export this; may be repeated")
    add("--density", choices=DENSITIES, help=f"of the exported mesh; default: {defaults.density}")
    add(
        "--print-height",
        type=_Range(10, 2000),
        default=defaults.print_height_mm,
        metavar="MM",
        help="of the STL; default: %(default)s",
    )
    add("--visemes", action="store_true", help="add the 15 Oculus visemes as shape keys")
    add("--overwrite", action="store_true", help="replace the last run even if it was changed, or is of another kind")
    add("--quiet", action="store_true", help="show no progress")

    add = parser.add_argument_group("body", "What is not given is guessed from the photos.").add_argument
    add("--body", choices=BODIES, help="what is under the head, always clothed; default: head, or full for VRM")
    add("--height", type=_Range(*HEIGHTS_M), metavar="METRES", help="the person's height")
    add("--build", type=_Range(-1, 1), help="from -1, thin, to 1, heavy")
    add("--age", type=_Range(*AGES), metavar="YEARS", help="of the body; default: 35")
    add("--sex", type=_Range(0, 1), help="the body's shape, from 0, female, to 1, male")
    add("--top-colour", type=_colour, metavar="RRGGBB", help="the sweater's sRGB colour")
    add("--trousers-colour", type=_colour, metavar="RRGGBB", help="the trousers' sRGB colour")

    add, terms = (
        parser.add_argument_group("VRM", "By default nobody else may use the avatar.").add_argument,
        AvatarTerms(),
    )
    add("--vrm-name", default="", metavar="TEXT", help="the avatar's name")
    add("--vrm-author", default="", metavar="TEXT", help="who made it")
    add("--vrm-users", choices=USERS, default=terms.users, help="who may appear as it; default: %(default)s")
    add("--vrm-use", choices=USES, default=terms.use, help="default: %(default)s")
    add("--vrm-allow", action="append", choices=("redistribution", "modification"), default=[], help="may be repeated")

    add = parser.add_argument_group("photos").add_argument
    add(
        "--face",
        action="append",
        nargs=3,
        default=[],
        metavar=("PHOTO", "X", "Y"),
        help="the person is the face nearest to this pixel of this photo; may be repeated",
    )
    add("--focal", type=_Range(5, 2000), metavar="MM", help="lock every photo's 35 mm equivalent focal length")
    add("--landmarker", choices=LANDMARKERS, default=defaults.landmarker, help="default: %(default)s")

    add = parser.add_argument_group("shape").add_argument
    add("--method", choices=METHODS, default=defaults.method, help="default: %(default)s")
    add(
        "--model",
        default=defaults.model,
        metavar="NAME|FILE",
        help="makehuman, ict, a FLAME .pkl or a Basel .h5; default: %(default)s",
    )
    add("--matcher", choices=MATCHERS, default=defaults.matcher, help="default: %(default)s")
    add(
        "--stiffness",
        type=_Range(0.01, 100),
        default=defaults.stiffness,
        help="the pull towards the average face; default: %(default)s",
    )
    add(
        "--hair",
        choices=HAIRS,
        default=defaults.hair,
        help="a mesh, that mesh under hair curves, paint on the scalp, or a clean scalp; default: %(default)s",
    )
    for name, choices in (("length", LENGTHS), ("curl", CURLS), ("parting", PARTINGS), ("tie", TIES)):
        add(f"--hair-{name}", choices=choices, default=AUTO, help="default: as the photos show")
    add("--headwear", choices=HEADWEARS, default=AUTO, help="default: a headscarf stays on, and a hat comes off")
    add("--same-expression", action="store_true", help="the person held one expression in all the photos")
    add("--same-camera", action="store_true", help="one camera took all the photos, at one zoom and uncropped")
    add("--eye-distance", type=_Range(30, 90), metavar="MM", help="the measured distance between the pupils")

    add = parser.add_argument_group("merge").add_argument
    add("--measure", choices=MEASURES, default=SegmentSettings().measure, help="ranks the fits; default: %(default)s")
    add("--threshold", type=_Range(0, math.inf), help="drop fits whose measure is above this")
    add("--count", type=_count, help="merge only this many of the best fits in each segment")

    add = parser.add_argument_group("texture").add_argument
    add("--texture-size", type=int, choices=TEXTURE_SIZES, default=TextureSettings().size, help="default: %(default)s")
    add("--texture-photo", metavar="PHOTO|best", help="project only this photo, or the best-rated one, instead of all")
    add("--keep-light", action="store_true", help="leave the photos' lighting in the texture")
    add("--teeth-colour", type=_colour, metavar="RRGGBB", help="the teeth's sRGB colour, instead of the photos'")
    add("--iris-colour", type=_colour, metavar="RRGGBB", help="the irises' sRGB colour, instead of the photos'")
    add("--hair-colour", type=_colour, metavar="RRGGBB", help="dye the hair this sRGB colour")


def _existing(text: str) -> Path:
    if not text or not Path(text).exists():
        raise ArgumentTypeError(f"there is no file or folder {text!r}")
    return Path(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _colour(text: str) -> tuple[float, float, float]:
    """Parse an sRGB hex colour into linear RGB."""
    if not re.fullmatch(r"#?[0-9a-fA-F]{6}", text):
        raise ArgumentTypeError(f"{text!r} is not a colour of six hexadecimal digits, such as 5a7896")
    levels = (level / 255 for level in bytes.fromhex(text[-6:]))
    red, green, blue = (level / 12.92 if level <= 0.04045 else ((level + 0.055) / 1.055) ** 2.4 for level in levels)
    return red, green, blue


class _Range:
    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = low, high

    def __call__(self, text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not self.low <= value <= self.high:
            raise ArgumentTypeError(f"{text!r} is not a number from {self.low:g} to {self.high:g}")
        return value
