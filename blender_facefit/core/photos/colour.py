"""Converts pixels from a file's own colour space to sRGB."""

from __future__ import annotations

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms

Curve = Callable[[np.ndarray], np.ndarray]  # maps a signal in [0, 1] to linear light, where 1 is diffuse white
Matrix = tuple[tuple[float, float, float], ...]

UNSPECIFIED, PQ, HLG = 2, 16, 18  # their numbers in ITU-T H.273
HDR_WHITE_NITS = 203  # ITU-R BT.2408
KNEE = 0.7  # HDR light above this share of white is rolled off rather than clipped
BRIGHTEST = 8  # the brightest HDR light, as a multiple of diffuse white
SAME_WITHIN_CODES = 2  # Vendors' sRGB profiles round the standard's numbers differently.
EXIF_SRGB, EXIF_ADOBE_RGB = 1, 2


def _srgb_light(signal: np.ndarray) -> np.ndarray:
    return np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _adobe_light(signal: np.ndarray) -> np.ndarray:
    return signal ** (563 / 256)


def _hlg_light(signal: np.ndarray) -> np.ndarray:
    """The HLG transfer function of ITU-R BT.2100, for a display of 1000 nits."""
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return 1000 * scene**1.2 / HDR_WHITE_NITS


def _pq_light(signal: np.ndarray) -> np.ndarray:
    """The PQ transfer function of ITU-R BT.2100."""
    root = signal ** (1 / 78.84375)
    return 10000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.15930176) / HDR_WHITE_NITS


@dataclass(frozen=True)
class Space:
    to_light: Curve
    primaries: Matrix  # the matrix from this space's linear RGB to linear sRGB


SAME_PRIMARIES = ((1, 0, 0), (0, 1, 0), (0, 0, 1))
BT2020 = ((1.6605, -0.5876, -0.0729), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1188))
DISPLAY_P3 = ((1.2249, -0.2249, 0), (-0.0421, 1.0421, 0), (-0.0196, -0.0786, 1.0982))
ADOBE_RGB = Space(_adobe_light, ((1.3984, -0.3984, 0), (0, 1, 0), (0, -0.0429, 1.0429)))
WIDE_PRIMARIES: dict[int, Matrix] = {9: BT2020, 12: DISPLAY_P3}
HDR_CURVES: dict[int, Curve] = {PQ: _pq_light, HLG: _hlg_light}


def numbered(primaries: int, transfer: int) -> Space | None:
    """Return the space for a video, HEIC or AVIF file's ITU-T H.273 code points, or None if screens show it as sRGB."""
    if transfer in HDR_CURVES:
        matrix = BT2020 if primaries == UNSPECIFIED else WIDE_PRIMARIES.get(primaries, SAME_PRIMARIES)
        return Space(HDR_CURVES[transfer], matrix)
    return Space(_srgb_light, WIDE_PRIMARIES[primaries]) if primaries in WIDE_PRIMARIES else None


def from_exif(exif: Image.Exif) -> Space | None:
    """A camera that is set to Adobe RGB embeds no profile: it marks the photo as a DCF option file, R03."""
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    named = tags.get(ExifTags.Base.ColorSpace)
    interop = exif.get_ifd(ExifTags.IFD.Interop) if ExifTags.IFD.Interop in tags else {}
    is_option_file = interop.get(ExifTags.Interop.InteropIndex) == "R03"
    # An editor that converts to sRGB updates the ColorSpace tag, but may leave the R03 mark.
    return ADOBE_RGB if named == EXIF_ADOBE_RGB or (is_option_file and named != EXIF_SRGB) else None


def to_srgb(pixels: np.ndarray, space: Space | None) -> np.ndarray:
    """Convert uint8 or uint16 RGB to uint8 sRGB. If `space` is None, the pixels are sRGB already."""
    if space is None:
        return pixels
    lights, codes = _tables(space.to_light, np.iinfo(pixels.dtype).max)
    light = cv2.transform(lights[pixels], np.array(space.primaries, np.float32))
    return codes[(light.clip(0, BRIGHTEST) * (0xFFFF / BRIGHTEST) + 0.5).astype(np.uint16)]


@cache
def _tables(to_light: Curve, top: int) -> tuple[np.ndarray, np.ndarray]:
    """The light for each stored value, and the sRGB code for each of 65536 steps of light."""
    levels = np.linspace(0, BRIGHTEST, 1 << 16)
    if to_light in HDR_CURVES.values():
        levels = np.minimum(levels, KNEE) + (1 - KNEE) * np.tanh((levels - KNEE).clip(0) / (1 - KNEE))
    codes = np.where(levels < 0.0031308, 12.92 * levels, 1.055 * levels ** (1 / 2.4) - 0.055).clip(0, 1)
    return to_light(np.linspace(0, 1, top + 1)).astype(np.float32), np.round(255 * codes).astype(np.uint8)


def from_profile(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert an L, RGB or CMYK image to sRGB by its ICC profile. A damaged or mismatched profile is ignored."""
    if profile:
        try:
            transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), image.mode, "RGB")
            if image.mode != "RGB" or _changes_colours(transform):
                return transform.apply(image)
        except (ImageCms.PyCMSError, OSError):
            pass
    return image if image.mode == "RGB" else image.convert("RGB")


def _changes_colours(transform: ImageCms.ImageCmsTransform) -> bool:
    """Test the transform on a colour chart. Names mislead: Xiaomi's Display P3 profile's starts with "sRGB"."""
    chart = (17 * np.indices((16, 16, 16), np.uint8)).reshape(3, 64, 64).transpose(1, 2, 0)
    return bool(np.abs(np.asarray(transform.apply(Image.fromarray(chart)), int) - chart).max() > SAME_WITHIN_CODES)
