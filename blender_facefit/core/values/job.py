"""What the user asks for. Needs numpy alone."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .avatar import AvatarTerms
from .figure import BODIES, Figure
from .hairstyle import AS_SEEN, Hairstyle

METHODS = ("full", "merge", "joint")
MEASURES = ("normal", "weighted_normal", "mahalanobis", "euclidean", "image")
LANDMARKERS = ("face-mesh", "face-landmarker")
MATCHERS = ("flow", "vgg16")
HAIRS = ("mesh", "curves", "painted", "none")
DENSITIES = ("high", "medium", "low")


@dataclass(frozen=True)
class Pin:
    """A surface point, and the pixel where the artist says it belongs."""

    triangle: int  # a row of `MorphableModel.triangles`
    weights: tuple[float, float, float]
    pixel: tuple[float, float]


@dataclass(frozen=True)
class Photo:
    """One image, and what the user says about it. Pixels are those of the upright photo."""

    path: Path
    frame: int | None = None  # for a video: which frame
    for_shape: bool = True
    for_texture: bool = True
    face: tuple[float, float] | None = None  # a pixel on the wanted face, in a group photo
    focal_mm: float | None = None  # a locked 35 mm equivalent focal length
    mask: np.ndarray | None = None  # (h, w) bool over the whole photo, at any resolution: True where to ignore it
    unmask: np.ndarray | None = None  # like `mask`, but True where to overrule any occluder that FaceFit finds
    pins: tuple[Pin, ...] = ()
    disabled_landmarks: tuple[int, ...] = ()
    digest: str = ""  # the SHA-256 of the file that these settings were made for, if known


@dataclass(frozen=True)
class SegmentSettings:
    measure: str = "normal"
    threshold: float | None = None  # in the measure's unit; None uses the model's own normal-distance threshold
    count: int | None = None  # None keeps all that pass
    forced_in: frozenset[int] = frozenset()  # indices of photos
    forced_out: frozenset[int] = frozenset()


@dataclass(frozen=True)
class TextureSettings:
    size: int = 2048
    photo: int | None = None  # project only the photo with this index; None blends them all
    keep_light: bool = False
    best: bool = False  # project only the best-rated photo, whatever `photo` says
    iris_colour: tuple[float, float, float] | None = None  # linear RGB; None measures it from the photos
    hair_colour: tuple[float, float, float] | None = None
    teeth_colour: tuple[float, float, float] | None = None


@dataclass(frozen=True)
class Settings:
    model: str = "makehuman"  # a built-in name or a file
    method: str = "full"
    landmarker: str = LANDMARKERS[0]
    matcher: str = MATCHERS[0]
    stiffness: float = 1.0  # scales the pull towards the average face
    same_expression: bool = False
    same_camera: bool = False
    eye_distance_mm: float | None = None  # between the pupils, as measured
    segments: tuple[SegmentSettings, ...] = (SegmentSettings(),) * 4  # in the order of `Segment`
    texture: TextureSettings | None = TextureSettings()  # None makes the shape alone
    hair: str = HAIRS[0]
    hairstyle: Hairstyle = AS_SEEN
    density: str = DENSITIES[0]  # the exports' level of detail (LOD), which does not affect the fit
    visemes: bool = False  # whether the head also gets the Oculus visemes as shape keys
    body: str = BODIES[0]  # None of the settings from here on affects the fit either.
    figure: Figure | None = None
    avatar: AvatarTerms = field(default_factory=AvatarTerms)
    print_height_mm: float = 100
