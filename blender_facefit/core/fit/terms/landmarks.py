"""The landmark term, and pins.

A landmarker is wrong in ways that repeat: by an offset that depends on the view, and by errors that many points share.
Both were measured on real photos. Left in, they would become part of everyone's face.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial.distance import cdist

from ...geometry.camera import FACE_CENTRE, Camera, face_axes, rotation_matrix, view_direction
from ...geometry.mesh import similarity, smoothstep, unit, vertex_normals
from ...model import calibration
from ...model.morphable import MorphableModel, Segment
from ...solve.solver import cauchy
from ...solve.state import State
from ...values.landmarks import COUNT, EYE_RINGS, INNER_LIPS, IRISES, OVAL
from ...values.observation import Label, Observation
from ..reach import JAW_LINE_SHARE, reach_of
from ..visibility import VisibilityBuffer
from .reprojection import Observation2D, Points, Reprojection, SharedErrors
from .smile import smile_width

SIDE_VIEW = 0.65  # the sine of the yaw of a three-quarter photo: the furthest that the calibration reaches
PIXEL_NOISE = 0.35  # in the photo's pixels, on top of the calibrated noise: it counts for a small face
OUTLIER_SIGMAS = 3.0
SLIDES_BELOW = 0.3  # an outline point that faces the camera less than this is on the silhouette
SLIDE_REACH_M = 0.012
PIN_NOISE_M = 1e-4
FAR_PIN_M = 0.012  # A pin that is further than this from a fit's own point puts that fit's correspondences in doubt.
FACING = (0, 0.3)  # cosines of the viewing angle between which a landmark fades in
FAR_RIMS = (-0.8, -0.5)  # sines of the turn between which the lids and lips of the far side fade in
HIDDEN_RIM_TRUST = 0.2  # the trust left to far-side lids and lips, which the net still places roughly
# The bias is not carried far past the views that it was measured on.
FURTHEST_SIDE, FURTHEST_HEIGHT = 1.15, 0.3  # a share of SIDE_VIEW, and the sine of the pitch
LEAST_VIEW_SHARE = 0.1  # with less, a view's shared errors are not worth their columns
LEAST_TRUST = 0.01  # a landmark with less counts as not used
OUTLINE_DOUBT = 0.9  # the weight that the oval's landmarks lose in a first pose, since they slide as the head turns
NEAREST_M = 0.25  # the least distance from the camera to the face, in a first pose
ON_RIMS = np.isin(np.arange(COUNT), [*EYE_RINGS.ravel(), *INNER_LIPS, *IRISES.ravel()])
ON_OUTLINE = np.isin(np.arange(COUNT), OVAL)


def landmark_points(model: MorphableModel) -> Points:
    return Points(model.triangles[model.landmarks.triangles], model.landmarks.weights.astype(float))


@lru_cache(maxsize=2)
def _mean_normals(model: MorphableModel) -> np.ndarray:
    return vertex_normals(model.mean, model.triangles)


def _similarity(marks: np.ndarray, landmarks: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    return similarity(marks, landmarks * [1, -1, -1], 1.0 - OUTLINE_DOUBT * ON_OUTLINE)


def face_scale(model: MorphableModel, landmarks: np.ndarray) -> float:
    """Return the photo's pixels per metre, assuming that the face is the size of the mean face."""
    return _similarity(landmark_points(model).at(model.mean), landmarks)[0]


def first_camera(marks: np.ndarray, landmarks: np.ndarray, focal: float, principal: np.ndarray) -> Camera:
    """Estimate a camera from the similarity transform between a head's (478, 3) landmarks and the net's 3D points."""
    scale, rotation, _ = _similarity(marks, landmarks)
    # The net saw the face along the ray to it, and not along the camera's axis.
    ray = np.append((landmarks[:, :2].mean(0) - principal) * [1, -1], -max(focal, NEAREST_M * scale))
    rotation = rotation_matrix(np.cross([0, 0, -1], unit(ray))) @ rotation
    return Camera(rotation, ray / scale - rotation @ marks.mean(0), focal, principal)


@dataclass(frozen=True)
class Offsets:
    """How far one photo's landmarks lie from the head, in metres, along the face's own right and down in the image."""

    features: np.ndarray  # what the landmarker's bias depends on
    points: Points
    pixels: np.ndarray  # (478, 2)
    axes: np.ndarray  # (478, 2, 2) from pixels to metres; for a sliding point, outwards and then nothing
    offsets: np.ndarray  # (478, 2)
    sliding: np.ndarray  # (478,) bool
    trust: np.ndarray  # (478,) 0 where the point is hidden, masked or switched off


def usable_landmarks(observation: Observation) -> np.ndarray:
    """Return (478,) flags, False outside the photo, under a mask or occluder, or if disabled. Glasses hide none."""
    assert observation.landmarks is not None
    crop = observation.crop
    place = np.floor((observation.landmarks[:, :2] - crop.origin) * crop.scale).astype(int)
    usable = ((place >= 0) & (place < crop.size)).all(1)
    usable[usable] = crop.labels[place[usable, 1], place[usable, 0]] != Label.THING
    usable[list(observation.photo.disabled_landmarks)] = False
    return usable


def bias_features(camera: Camera, smile: float) -> np.ndarray:
    """Return the regressors of the landmarker's bias, which depends on the view direction and the smile."""
    side, height, _ = view_direction(camera)
    side = np.clip(side / SIDE_VIEW, -FURTHEST_SIDE, FURTHEST_SIDE)
    return np.array([1, side, side**2, np.clip(height, -FURTHEST_HEIGHT, FURTHEST_HEIGHT), smile, smile * side])


def measure_offsets(state: State, view: int, observation: Observation, visibility: VisibilityBuffer | None) -> Offsets:
    """Measure the landmarks' offsets. Without `visibility`, use the mean's normals and leave out the silhouette."""
    assert observation.landmarks is not None
    model, camera, pixels = state.space.model, state.cameras[view], observation.landmarks[:, :2]
    points = landmark_points(model)
    normals = visibility.normals if visibility else _mean_normals(model)
    positions = points.at(state.meshes[view])
    facing = (unit(points.at(normals)) * unit(camera.position - positions)).sum(1)
    side = view_direction(camera)[0]
    # The rims of lids and lips curl inwards, so their normals say little: they face forwards.
    on_rims = smoothstep(*FAR_RIMS, side * np.sign(positions[:, 0])) + HIDDEN_RIM_TRUST
    trust = np.where(ON_RIMS, on_rims, smoothstep(*FACING, facing))

    axes, scale = np.tile(face_axes(camera), (COUNT, 1, 1)), camera.depth(FACE_CENTRE) / camera.focal
    sliding = ON_OUTLINE & (facing < SLIDES_BELOW)
    trust[sliding] = 0
    if visibility:
        trust *= visibility.unoccluded(positions)
        contour = visibility.contour
        off_nose = model.segments[contour.points.corners[:, 0]] != Segment.NOSE
        jaw = (contour.points.at(reach_of(model).jaw_line) > JAW_LINE_SHARE) & off_nose
        if jaw.any() and sliding.any():
            contour = contour[jaw]
            distances = cdist(pixels[sliding], contour.pixels) * scale
            nearest = contour[distances.argmin(1)]
            points.corners[sliding], points.weights[sliding] = nearest.points.corners, nearest.points.weights
            axes[sliding] = scale * np.stack([nearest.outwards, 0 * nearest.outwards], 1)
            trust[sliding] = distances.min(1) < SLIDE_REACH_M
    offsets = np.einsum("nkc,nc->nk", axes, pixels - camera.project(points.at(state.meshes[view])))
    features = bias_features(camera, smile_width(observation))
    return Offsets(features, points, pixels, axes, offsets, sliding, trust.clip(0, 1) * usable_landmarks(observation))


def expected_offsets(seen: Offsets, landmarker: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bias (478, 2), each point's own noise (478, 2) and the shared errors (M, 478, 2), in metres."""
    table, kind = calibration.read(landmarker), (seen.sliding.astype(int), np.arange(COUNT))
    bias = np.tensordot(seen.features, table["bias"], 1)[kind]
    noise = np.exp(np.tensordot(seen.features[:3], table["log_noise"], 1))[kind]
    # There are shared errors for a view from the right, the front and the left; a view between has some of two.
    shares = 1 - np.abs(np.clip(seen.features[1], -1, 1) - np.array([-1, 0, 1]))
    shared = [
        np.sqrt(share) * modes.reshape(len(modes), -1, 2).take(kind[0] * COUNT + kind[1], 1)
        for share, modes in zip(shares, table["shared"])
        if share > LEAST_VIEW_SHARE
    ]
    return bias, noise, np.concatenate(shared).astype(float)


def landmark_term(view: int, seen: Offsets, landmarker: str, weight: float, robust: bool = True) -> Reprojection:
    bias, noise, shared = expected_offsets(seen, landmarker)
    metres_per_pixel = np.linalg.norm(seen.axes[0, 0])
    noise = np.hypot(noise, PIXEL_NOISE * metres_per_pixel)
    trust = seen.trust
    if robust:
        spread = np.sqrt(noise**2 + (shared**2).sum(0))
        trust = trust * cauchy(np.linalg.norm((seen.offsets - bias) / spread, axis=1), OUTLIER_SIGMAS)
    used = np.flatnonzero(trust > LEAST_TRUST)
    weights = (trust[:, None] / noise)[used]
    pixels = seen.pixels - np.einsum("nkc,nk->nc", seen.axes, bias) / metres_per_pixel**2
    directions = np.sqrt(weight) * weights[..., None] * seen.axes[used]
    observed = Observation2D(view, seen.points[used], pixels[used], directions)
    return Reprojection((observed,), SharedErrors.of((shared[:, used] * weights).reshape(len(shared), -1).T))


def pin_terms(state: State, view: int, observation: Observation) -> list[Reprojection]:
    """Pins are far more exact than landmarks and are never doubted, so they outrank them."""
    pins, camera = observation.pins, state.cameras[view]
    if not pins:
        return []
    corners = state.space.model.triangles[[pin.triangle for pin in pins]]
    points = Points(corners, np.array([pin.weights for pin in pins]))
    weight = camera.depth(FACE_CENTRE) / camera.focal / PIN_NOISE_M
    directions = np.tile(weight * np.eye(2), (len(pins), 1, 1))
    return [Reprojection((Observation2D(view, points, np.array([pin.pixel for pin in pins]), directions),))]


def pins_are_far(state: State, view: int, observation: Observation) -> bool:
    misses = (np.abs(term.residuals(state)).max() for term in pin_terms(state, view, observation))
    return max(misses, default=0) * PIN_NOISE_M > FAR_PIN_M
