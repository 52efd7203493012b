"""A performance: what a face does over time. Needs numpy alone."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..geometry.camera import Camera
from .delivery import UvLayout
from .results import Hair

NECK = np.array([0, -0.08, -0.015])  # in model space: about where a head turns


@dataclass(frozen=True)
class Footage:
    """The video that a take was tracked from."""

    path: Path
    size: tuple[int, int]  # upright, in square pixels
    rate: float  # frames a second, on average
    camera: Camera  # it stands still, and sees the head at rest upright and facing it
    found: np.ndarray  # (N,) bool: False where the face was lost, and the motion is bridged
    sound_start: float | None  # seconds from the first frame to the first sample; None with no sound
    first_time: float = 0  # the first decodable frame's time, in seconds from the start of the stream


@dataclass(frozen=True)
class Likeness:
    """One photo of a person, by which to recognise them in a video."""

    jpeg: bytes
    landmarks: np.ndarray  # (478, 2) as shares of its width and height


@dataclass(frozen=True)
class Performer:
    """What tracking needs to know of a head."""

    model: str
    vertices: np.ndarray  # (V, 3) at rest
    likenesses: tuple[Likeness, ...]
    landmarker: str
    focal_mm: float | None  # the video's focal length, if the head was fitted to its frames
    smile: np.ndarray | None = None  # as in `Head`
    hair: Hair | None = None  # This field and the next two are only for the preview.
    maps: dict[str, bytes] = field(default_factory=dict)  # as in `Delivery`
    layout: UvLayout | None = None  # set if the colour map was baked to the artist's UVs


@dataclass(frozen=True)
class Take:
    """A performance. At times[n], the skull's point x is at rotations[n] @ x + shifts[n], in model space."""

    times: np.ndarray  # (N,) rising, in seconds from the first
    names: tuple[str, ...]  # of the shape keys
    weights: np.ndarray  # (N, E); the gaze is in the eyeLook keys
    rotations: np.ndarray  # (N, 3, 3)
    shifts: np.ndarray  # (N, 3) metres
    footage: Footage | None = None
    notes: tuple[str, ...] = ()  # messages for the user about the take
