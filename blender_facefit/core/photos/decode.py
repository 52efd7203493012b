"""A photo file, or a video's frame, as upright sRGB pixels."""

from __future__ import annotations

import struct
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import av
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from ..imaging.resample import shrink
from ..values.errors import FaceFitError
from ..values.job import Photo
from . import colour, lens
from .video import Video, colour_numbers

MAX_PIXELS = 250_000_000
# Formats are detected by content, and only these decoders may read a file.
FORMATS = ("JPEG", "PNG", "AVIF", "HEIF", "WEBP", "TIFF", "BMP", "GIF", "TGA")
# Most raw files are TIFFs whose first image is a thumbnail, so they are detected by suffix.
RAW_SUFFIXES = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2", ".srw"}
BACKDROP = 128  # the grey level that replaces transparent pixels
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error, av.FFmpegError)  # from the decoders

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS takes its place
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")  # about damaged metadata


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray  # (h, w, 3) uint8 sRGB, upright
    size: tuple[int, int]  # width and height of the upright photo, before any shrinking
    opaque: np.ndarray | None = None  # (h, w) bool, if the file has transparency
    focal_mm: float | None = None  # 35 mm equivalent, from EXIF


def read_photo(photo: Photo, max_side: int | None = None) -> Decoded:
    """Raises FaceFitError, with the cause, for a file that cannot be read."""
    decoded = _read_still(photo.path) if photo.frame is None else _read_frame(photo.path, photo.frame)
    return replace(decoded, pixels=shrink(decoded.pixels, max_side), opaque=None) if max_side else decoded


def pixel_count(photo: Photo) -> int:
    """Read the pixel count from the file's header. Return 0 if the file is not a readable still image."""
    try:
        with _opened(photo.path) as image:
            return image.width * image.height
    except FaceFitError:
        return 0


def _read_frame(path: Path, frame: int) -> Decoded:
    with _explained(path), closing(Video(path)) as video:
        found = video.read(frame)
        if found is None:
            raise FaceFitError(f"frame {frame} cannot be decoded: the video is damaged or too short")
    pixels = found[1]
    return Decoded(pixels, (pixels.shape[1], pixels.shape[0]))


def _read_still(path: Path) -> Decoded:
    with _opened(path) as stored:
        stored.load()  # a TIFF is turned upright as it loads, and loses its tag
        try:
            exif = stored.getexif()
            turn = UPRIGHT.get(exif.get(ExifTags.Base.Orientation, 1))
            focal = lens.focal_mm(exif.get_ifd(ExifTags.IFD.Exif), stored.size)
        except DAMAGE:
            turn, focal = None, None
        profile = stored.info.get("icc_profile")
        image, alpha = _eight_bit(stored if turn is None else stored.transpose(turn))
        pixels = np.asarray(colour.from_profile(image, profile))
        if not profile:
            pixels = colour.to_srgb(pixels, _named_space(stored, path))
    if alpha is None or alpha.getextrema() == (255, 255):
        return Decoded(pixels, image.size, None, focal)
    backdrop = Image.new("RGB", image.size, (BACKDROP,) * 3)
    pixels = np.asarray(Image.composite(Image.fromarray(pixels), backdrop, alpha))
    return Decoded(pixels, image.size, np.asarray(alpha) >= 128, focal)


def _named_space(stored: Image.Image, path: Path) -> colour.Space | None:
    """Return the colour space that the metadata names, for a photo with no ICC profile. Damaged metadata gives None."""
    try:
        if numbers := stored.info.get("nclx_profile"):  # HEIC
            return colour.numbered(numbers["color_primaries"], numbers["transfer_characteristics"])
        if stored.format == "AVIF":  # Pillow does not expose an AVIF's colour code points.
            return colour.numbered(*colour_numbers(path))
        return colour.from_exif(stored.getexif())
    except (*DAMAGE, LookupError):
        return None


def _eight_bit(image: Image.Image) -> tuple[Image.Image, Image.Image | None]:
    """Return the image as 8-bit L, RGB or CMYK, and its alpha. Pillow would clip high-bit-depth greys, not scale."""
    if image.mode.startswith(("I", "F")):
        grey = np.asarray(image, np.float32) * (255 if image.mode == "F" else 1 / 257)
        return Image.fromarray(np.nan_to_num(grey).clip(0, 255).round().astype(np.uint8)), None
    if image.has_transparency_data:
        base = "L" if image.mode in ("L", "LA") else "RGB"
        image = image.convert(base + "A")
        return image.convert(base), image.getchannel("A")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB"), None


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    if path.suffix.lower() in RAW_SUFFIXES:
        raise FaceFitError("camera raw files are not read: export it as JPEG or TIFF")
    with _explained(path), Image.open(path, formats=FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise FaceFitError(f"{image.width} × {image.height} is over the limit of {MAX_PIXELS // 10**6} megapixels")
        yield image


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise FaceFitError("the file is missing")
    if not path.stat().st_size:
        raise FaceFitError("the file is empty")
    try:
        yield
    except UnidentifiedImageError as error:
        raise FaceFitError("not a readable JPEG, PNG, HEIC, WebP, AVIF or TIFF image") from error
    except DAMAGE as error:
        if isinstance(error, OSError) and error.strerror:
            raise FaceFitError(f"cannot be read: {error.strerror}") from error
        raise FaceFitError(f"the file is damaged or cut short ({str(error).strip()})") from error
