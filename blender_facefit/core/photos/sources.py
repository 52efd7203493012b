"""Turns the files and folders that the user gave into a list of photos."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from ..system.written import written_files
from ..values.errors import FaceFitError
from ..values.job import Photo
from .decode import RAW_SUFFIXES
from .frames import choose_frames
from .observe import check_count
from .video import Video

PHOTO_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".heic", ".heif", ".hif"),
    *(".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif", ".tga"),
}
VIDEO_SUFFIXES = {".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".3gp", ".mpg", ".mpeg", ".wmv"}
UNREAD_SUFFIXES = RAW_SUFFIXES | {".exr", ".psd", ".jxl"}  # These are listed so the user hears why they are skipped.
MAX_VIDEO_MINUTES = 60
LIVE_CLIP_S = 4


def gather(
    paths: Sequence[Path], progress: Callable[[float, str], None] = lambda fraction, message: None
) -> list[Photo]:
    """List each file once, and each video as its best frames. Unreadable files stay in, to be reported later."""
    unique: dict[Path, Path] = {}
    for path in paths:
        for file in media_in(path) if path.is_dir() else [path]:
            unique.setdefault(file.resolve(), file)
    if not unique:
        raise FaceFitError(f"There is no photo or video in {', '.join(map(str, paths))}. Subfolders are not searched.")
    check_count(len(unique))
    videos = {file: _is_playable(file) for file in unique.values() if file.suffix.lower() in VIDEO_SUFFIXES}

    def frames(file: Path) -> list[int]:
        def report(fraction: float) -> None:
            progress((list(videos).index(file) + fraction) / len(videos), f"Choosing frames from {file.name}")

        return (choose_frames(file, report) if videos[file] else []) or [0]

    return [Photo(file, frame) for file in unique.values() for frame in (frames(file) if file in videos else [None])]


def media_in(folder: Path) -> list[Path]:
    """List a folder's photos and videos, without hidden files, FaceFit's output, or a photo's raw file or live clip."""
    ours = written_files(folder) or {}
    files = [file for file in folder.iterdir() if file.is_file() and file.name[0] != "." and file.name not in ours]
    photos = [file for file in files if file.suffix.lower() in PHOTO_SUFFIXES]
    stems = {photo.stem for photo in photos}
    others = [
        file
        for file in files
        if file.suffix.lower() in VIDEO_SUFFIXES | UNREAD_SUFFIXES and not (file.stem in stems and _is_sidecar(file))
    ]
    return sorted(photos + others, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(12), file.name))


def _is_sidecar(file: Path) -> bool:
    return file.suffix.lower() in UNREAD_SUFFIXES or (_seconds(file) or 0) < LIVE_CLIP_S


def _is_playable(file: Path) -> bool:
    seconds = _seconds(file)
    if seconds is not None and seconds > 60 * MAX_VIDEO_MINUTES:
        raise FaceFitError(
            f"{file.name} runs for {seconds / 60:.0f} minutes, over the limit of {MAX_VIDEO_MINUTES}. Trim it first."
        )
    return seconds is not None


def _seconds(file: Path) -> float | None:
    try:
        with closing(Video(file)) as video:
            return video.length / video.rate
    except (FaceFitError, OSError):
        return None
