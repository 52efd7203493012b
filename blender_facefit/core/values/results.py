"""What each stage gives. Needs numpy alone. Lists "by photo" follow the order of the job's photos."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from ..geometry.camera import Camera
from .hairstyle import AS_SEEN, Hairstyle
from .job import Photo, Settings


@dataclass(frozen=True)
class Pose:
    """How a finished head appears in one photo."""

    camera: Camera
    expression: np.ndarray  # (E,) the weights of the head's shape keys, as `rig.posed` takes them
    smile: np.ndarray | None = None  # the head's `Head.smile`, which is part of those keys


@dataclass(frozen=True)
class ModelPose:
    """How the morphable model appears in one photo, while it is being fitted."""

    camera: Camera
    expression: np.ndarray  # (E,) the coefficients of the model's own expressions, as `model.express` takes them


AnyPose = TypeVar("AnyPose", Pose, ModelPose)


@dataclass(frozen=True)
class PhotoFit:
    """The model fitted to one photo alone."""

    size: tuple[int, int]  # of the upright photo
    pose: ModelPose
    identity: np.ndarray  # (K,)
    colours: np.ndarray  # (V, 3) linear albedo
    image_error: np.ndarray  # (5,) RMS colour error in each Segment, then the whole face
    landmarks: np.ndarray  # (478, 2) where the landmarker put them
    landmarks_fitted: np.ndarray  # (478, 2) where the fit puts them
    landmarks_used: np.ndarray  # (478,) bool


@dataclass(frozen=True)
class Merged:
    """The best segments of the fits, joined."""

    vertices: np.ndarray  # (V, 3)
    colours: np.ndarray  # (V, 3)
    quality: dict[str, np.ndarray]  # for each of MEASURES, (photos, 5): each Segment, then the face; NaN with no fit
    ranks: np.ndarray  # (photos, 4) from 0; -1 where dropped or not fitted
    weights: np.ndarray  # (photos, 4); each column sums to 1
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Groom:
    """The guides of hair curves, in the head's space."""

    points: np.ndarray  # (G, K, 3) from the root to the tip
    uvs: np.ndarray  # (G, K, 2) where each point finds its colour in the hair's map
    locks: np.ndarray  # (G, 3) in metres: how far a guide's strands spread, and the radius and the pitch of their curl


@dataclass(frozen=True)
class Hair:
    """The hair's mesh, which is separate from the head's and in the same space."""

    vertices: np.ndarray  # (N, 3)
    faces: np.ndarray  # (F, 4) quads
    uvs: np.ndarray  # (F, 4, 2) for each corner, v up
    ids: np.ndarray  # (N,) rising. A vertex with the same id has the same place in the hair of any other fit.
    roots: np.ndarray  # (N,) the head's vertex whose shape keys each follows, or -1 where it stays still
    style: Hairstyle = AS_SEEN  # as it was asked for
    groom: Groom | None = None  # only if curves were asked for
    chains: np.ndarray | None = None  # the joints of its bones, from `hair_bones.find_chains`


@dataclass(frozen=True)
class Head:
    vertices: np.ndarray  # (V, 3) neutral
    colours: np.ndarray  # (V, 3) linear albedo
    poses: tuple[Pose | None, ...]  # by photo: what lines this head up on it. Profiles have a pose but no PhotoFit.
    confidence: np.ndarray  # (V,) from 0, a guess, to 1, measured
    advice: tuple[str, ...] = ()
    filled_in: tuple[str, ...] = ()  # the zones of the head that glasses or other things hid
    hair: Hair | None = None  # None for a bald head, and unless `Settings.hair` is "mesh"
    smile: np.ndarray | None = None  # (V, 3) the person's correction to the smile keys, if a photo shows them smiling


@dataclass(frozen=True)
class Textures:
    """The head's texture maps, as uint8 images with the top row first."""

    colour: np.ndarray  # (S, S, 3) sRGB
    normal: np.ndarray  # (S, S, 3) tangent space, green up
    roughness: np.ndarray  # (S, S)
    hair: np.ndarray | None = None  # (S, S, 4) sRGB and alpha, for `Head.hair`


@dataclass(frozen=True)
class Hidden:
    """The occluded part of a photo that was left out, including the artist's own mask."""

    mask: np.ndarray  # (h, w) bool, top row first
    box: tuple[float, float, float, float]  # left, top, right and bottom of the mask, in the photo's pixels
    kinds: tuple[str, ...] = ()  # "glasses", "thing" or both


@dataclass(frozen=True)
class Result:
    settings: Settings
    photos: tuple[Photo, ...]  # videos have become frames
    sizes: tuple[tuple[int, int] | None, ...]  # by photo; None where it could not be read
    reasons: tuple[str | None, ...]  # by photo: why it was not used
    fits: tuple[PhotoFit | None, ...]
    merged: Merged
    head: Head
    textures: Textures | None = None
    draw_preview: Callable[[], np.ndarray] | None = None  # gives (h, w, 3) uint8 sRGB; it is run while Blender loads
    timings: dict[str, float] = field(default_factory=dict)  # seconds by stage
    hidden: tuple[Hidden | None, ...] = ()  # by photo; None where nothing is in the way
    faces: tuple[tuple[tuple[float, float, float, float], ...], ...] = ()  # by photo: the box of everyone's face
