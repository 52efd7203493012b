"""From a file's own colour space to sRGB."""

from __future__ import annotations

import io
import re
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageCms

# By their numbers in ITU-T H.273. Linear BT.2020 and Display P3 to linear sRGB:
PRIMARIES = {
    9: np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]),
    12: np.array([[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]]),
}
BT709, UNSPECIFIED, PQ, HLG = 1, 2, 16, 18
# The shares of red and blue in luma.
LUMA = {BT709: (0.2126, 0.0722), 9: (0.2627, 0.0593)}
BT601_LUMA = (0.299, 0.114)
HD_PX = 1280
HDR_WHITE_NITS = 203  # ITU-R BT.2408
KNEE = 0.7  # HDR light above this share of white is rolled off rather than clipped
INDEX_BYTES = 8 << 20  # an MP4's index lies at its start or at its end


def from_profile(image: Image.Image, profile: bytes | None) -> Image.Image:
    """An RGB image from an L, RGB or CMYK one. A profile that is damaged, or is for another mode, is passed over."""
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if not (source.profile.profile_description or "").startswith("sRGB"):
                return (
                    ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
                )
        except (ImageCms.PyCMSError, OSError):
            pass
    return image if image.mode == "RGB" else image.convert("RGB")


def from_tagged(pixels: np.ndarray, path: Path) -> np.ndarray:
    """For HEIC and AVIF files, which can name their colour space by number."""
    return _from_numbered(pixels, *_numbers(path)[:2])


def from_video(pixels: np.ndarray, path: Path) -> np.ndarray:
    """OpenCV decodes every video with BT.601's matrix and leaves HDR, which phones film by default, washed out."""
    primaries, transfer, matrix = _numbers(path)
    if matrix == UNSPECIFIED and max(pixels.shape[:2]) >= HD_PX:  # as players assume
        matrix = BT709
    if matrix in LUMA:
        pixels = cv2.transform(pixels, np.linalg.solve(_to_luma_chroma(*LUMA[matrix]), _to_luma_chroma(*BT601_LUMA)))
    return _from_numbered(pixels, primaries, transfer)


def _numbers(path: Path) -> tuple[int, int, int]:
    """The primaries, transfer curve and matrix in the file's colour box."""
    with path.open("rb") as file:
        index = file.read(INDEX_BYTES)
        file.seek(max(len(index), path.stat().st_size - INDEX_BYTES))
        tag = re.search(rb"colrncl[xc]\0(.)\0(.)\0(.)", index + file.read(), re.DOTALL)
    return (ord(tag[1]), ord(tag[2]), ord(tag[3])) if tag else (UNSPECIFIED,) * 3


def _to_luma_chroma(red: float, blue: float) -> np.ndarray:
    luma = np.array([red, 1 - red - blue, blue])
    return np.array([luma, ([0, 0, 1] - luma) / (1 - blue), ([1, 0, 0] - luma) / (1 - red)])


def _from_numbered(pixels: np.ndarray, primaries: int, transfer: int) -> np.ndarray:
    if primaries not in PRIMARIES:
        return pixels
    light = cv2.transform(_to_light(np.arange(256) / 255, transfer).astype(np.float32)[pixels], PRIMARIES[primaries])
    levels = np.linspace(0, 8, 1 << 16)
    if transfer in (PQ, HLG):
        levels = np.minimum(levels, KNEE) + (1 - KNEE) * np.tanh((levels - KNEE).clip(0) / (1 - KNEE))
    codes = np.where(levels < 0.0031308, 12.92 * levels, 1.055 * levels ** (1 / 2.4) - 0.055).clip(0, 1)
    return np.round(255 * codes).astype(np.uint8)[(light.clip(0, 8) * (0xFFFF / 8)).astype(np.uint16)]


def _to_light(signal: np.ndarray, transfer: int) -> np.ndarray:
    """1 is white paper. The HDR curves are those of ITU-R BT.2100, HLG on a display of 1000 nits."""
    if transfer == HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        return 1000 * scene**1.2 / HDR_WHITE_NITS
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        return 10000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.15930176) / HDR_WHITE_NITS
    return np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
