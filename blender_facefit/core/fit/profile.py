"""Finds the head in a true profile photo, which the landmarker misses, by searching for its profile line."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter

import cv2
import numpy as np

from ..geometry.camera import FACE_CENTRE, Camera, rotation_matrix, yaw_degrees
from ..geometry.mesh import unit
from ..imaging.picture import LOGARITHM, Picture
from ..imaging.resample import reduced, shrink
from ..model.morphable import MorphableModel
from ..solve.solver import solve
from ..solve.space import fixed_space
from ..solve.state import State, gaussian_prior, linearised
from ..values.errors import FaceFitError
from ..values.observation import Crop, Label, Observation
from ..values.results import ModelPose, PhotoFit
from .agreement import share_on_face
from .hair import clear_outline
from .lens import borrowed_focal_mm, expected_focal
from .markings import Markings, usual_markings
from .rounds import View
from .terms.priors import expression_priors
from .terms.silhouette import OPPONENTS, Edges, face_contour, find_outline
from .visibility import VisibilityBuffer

YAW_DEG = 85  # the yaw of the side view that is searched for
SHORT_DEG = 11  # Many profiles are turned this much less, which shows in the markings but hardly in the outline.
STEADY_RAD = 0.025  # the standard deviation of a turn away from that view
# A pose's score is the share of its outline that lies on an edge, plus the likeness of its markings.
LEAST_SCORE, LEAST_LIKENESS = 0.76, 0.12
# To overrule landmarks, a pose must beat their score and be high: a frontal face has edges that score up to 0.8.
OWN_POSE_MARGIN, OVERRULING_SCORE = 1.15, 0.9
FAR_EYE_SHARE = 0.2  # A true profile shows less of the far eye than this share of the near eye's area.
# These judge the share of a fit that lies on the face. Right profiles have 0.85 or more, and so may wrong landmarks.
OFF_THE_FACE, WORSE_AGREEMENT = 0.3, 0.7
MASK_SIDE = 320  # as fine as the search gets
FACE_HEIGHT_M = 0.18
FACE_SHARES = np.geomspace(0.14, 0.95, 22)  # the face heights tried, as shares of the crop's longer side
LEAST_CROPPED_SHARE = 0.2  # a crop around a detected head gives its face 0.3 or more
TILTS_DEG = np.arange(-24, 25, 8)
LINE_POINTS = 44
DIRECTIONS = 8
TEMPLATE_FACE_PIXELS = 44
NEAREST_M = 0.25  # the least distance from the camera to the face
TEMPLATE_SPAN_M = 0.4  # what the crop's longer side spans, in the view that the profile line is taken from
EDGE_BLUR_PIXELS, SKIN_BLUR_PIXELS = 0.6, 1  # The maps are blurred so that a near miss still scores.
FULL_EDGE = 0.04  # a step in log colour for each pixel, past which a stronger edge scores little more
DIRECTION_POWER = 4  # the exponent on the squared cosine, so that an edge scores mostly in its own direction's map
ROUGH_SKIN_LOSS = 0.7  # the share of its score that skin loses where it is full of edges, as hair and cloth are
BESIDE_LINE_M = 0.008  # how far within the line skin is looked for, and beyond it the background
CANDIDATES = 4  # the most that are aligned and rated
ALIGNING_REACHES_M = (0.009, 0.006, 0.004)  # how far off an edge may be, in each round
ALIGNING_WEIGHT, TOLERANCE_M = 0.05, 0.001  # the outline's weight; the reach per unit of robust tolerance
ON_EDGE_SIGMAS = 4  # a point this far from its edge counts half


def _side_camera(
    side: int, tilt: float, pixel: np.ndarray, pixels_per_metre: float, observation: Observation
) -> Camera:
    """Return a side-view camera that projects the face's centre to `pixel`."""
    rotation = rotation_matrix(np.array([0, 0, -tilt])) @ rotation_matrix(np.radians([0, -side * YAW_DEG, 0]))
    focal, principal = expected_focal(observation, pixels_per_metre), np.array(observation.size) / 2
    focal = max(focal, NEAREST_M * pixels_per_metre)
    centre = np.array([*(pixel - principal) * [1, -1], -focal]) / pixels_per_metre
    return Camera(rotation, centre - rotation @ FACE_CENTRE, focal, principal)


def _evidence(crop: Crop, person: np.ndarray, scale: float) -> tuple[Picture, np.ndarray]:
    """Maps of the edges in each direction, then of skin on a person, then of the background."""
    picture = Picture(crop, scale)
    colours = cv2.GaussianBlur(cv2.transform(cv2.LUT(picture.pixels, LOGARITHM), OPPONENTS), (0, 0), EDGE_BLUR_PIXELS)
    person = reduced(person, colours.shape[1::-1]) / np.float32(255)
    across, down = (cv2.Sobel(colours, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, xy, yy = (product @ np.ones(3, np.float32) for product in (across**2, across * down, down**2))
    total = xx + yy + 1e-9
    strength = np.sqrt(total / (total + FULL_EDGE**2))
    maps = []
    for angle in np.arange(DIRECTIONS) * np.pi / DIRECTIONS:
        c, s = float(np.cos(angle)), float(np.sin(angle))
        aligned = strength * cv2.pow((c * c * xx + 2 * c * s * xy + s * s * yy) / total, DIRECTION_POWER)
        maps.append(cv2.GaussianBlur(cv2.dilate(aligned, np.ones((2, 2))), (0, 0), EDGE_BLUR_PIXELS))
    skin = person * (1 - ROUGH_SKIN_LOSS * cv2.GaussianBlur(strength, (0, 0), SKIN_BLUR_PIXELS))
    return picture, np.array([*maps, skin, 1 - person], np.float32)


def candidates(head: State, observation: Observation, bare: np.ndarray, count: int) -> list[ModelPose]:
    """Return the likeliest side-view poses by template matching, best first. `head` holds a single view."""
    expression, crop = head.poses[0].expression, observation.crop
    level = _side_camera(
        1, 0, np.array(observation.size) / 2, max(crop.size) / crop.scale / TEMPLATE_SPAN_M, observation
    )
    visibility = VisibilityBuffer(State.start(head.space, [level], [expression]), 0)
    contour = face_contour(visibility)
    contour = contour[(contour.against_background * contour.points.at(bare) > 0.5) & (contour.weights > 0.2)]
    contour = contour[
        np.argsort(contour.pixels[:, 1])[np.linspace(0, len(contour.pixels) - 1, LINE_POINTS).astype(int)]
    ]
    line = ((contour.pixels - level.project(FACE_CENTRE)) / visibility.pixels_per_metre) @ [1, 1j]
    normals = unit(contour.outwards) @ [1, 1j]

    found, person = [], shrink(crop.person, MASK_SIDE)
    for share in FACE_SHARES[LEAST_CROPPED_SHARE * bool(observation.faces) < FACE_SHARES]:
        pixels_per_metre = share * max(crop.size) / crop.scale / FACE_HEIGHT_M
        picture, maps = _evidence(crop, person, TEMPLATE_FACE_PIXELS / FACE_HEIGHT_M / pixels_per_metre)
        size, margin = pixels_per_metre * picture.scale, TEMPLATE_FACE_PIXELS
        height, width = maps.shape[1:]
        # With int16 maps flattened to 1D, a shifted map is added in a tenth of the time.
        maps = np.pad((255 * maps + 0.5).astype(np.int16), ((0, 0), (margin, margin + 1), (margin, margin)))
        (_, rows, pitch), run = maps.shape, maps.ravel()
        for side in (1, -1):
            for tilt in np.radians(TILTS_DEG):
                places, outwards = ((z if side == 1 else -z.conj()) * np.exp(1j * tilt) for z in (line, normals))
                beside = BESIDE_LINE_M * outwards
                spots = np.concatenate([places, (places - beside)[::3], (places + beside)[1::3]]) * size
                layers = np.round(np.angle(outwards) / np.pi * DIRECTIONS).astype(int) % DIRECTIONS
                layers = np.r_[layers, [DIRECTIONS] * len(places[::3]), [DIRECTIONS + 1] * len(places[1::3])]
                x, y = np.round([spots.real, spots.imag]).astype(int) + margin
                score = np.zeros(height * pitch, np.int16)
                for start in ((layers * rows + y) * pitch + x).tolist():
                    score += run[start : start + height * pitch]
                score = score.reshape(height, pitch)[:, :width]
                row, column = divmod(int(score.argmax()), width)
                pixel = np.array([column + 0.5, row + 0.5]) / picture.scale + crop.origin
                found.append((float(score[row, column]), side, tilt, pixel, pixels_per_metre))
    found.sort(key=lambda item: -item[0])
    return [ModelPose(_side_camera(*item[1:], observation), expression) for item in found[:count]]


def _align(
    head: State, observation: Observation, bare: np.ndarray, pose: ModelPose
) -> tuple[float, ModelPose, VisibilityBuffer]:
    """Align a pose to the photo's edges. Return the share of the outline on an edge, the pose and its visibility."""
    state = State.posed(head.space, [pose])
    visibility, turn = VisibilityBuffer(state, 0), state.view_block(0).start
    edges = Edges(observation.crop, visibility)
    # One outline says little about the yaw and the tilt towards the camera, and nothing about the lens.
    steady = gaussian_prior(state, slice(turn, turn + 2), np.eye(2) / STEADY_RAD)
    priors = [steady, *expression_priors(state, 0, observation)]
    for reach in ALIGNING_REACHES_M:
        outline = find_outline(0, visibility, edges, reach)
        if outline is None:
            return 0, state.poses[0], visibility
        outline = outline.within(bare)
        term = linearised(state, outline.term(ALIGNING_WEIGHT, reach / TOLERANCE_M))
        state = solve(state, [*priors, term], held=state.intrinsics)
        searched, is_first = visibility, reach == ALIGNING_REACHES_M[0]
        visibility = VisibilityBuffer(state, 0) if is_first else visibility.moved(state, 0)
    assert outline is not None
    contour = face_contour(searched)
    near = outline.trust / (1 + (outline.observed.residuals(state) / ON_EDGE_SIGMAS) ** 2)
    return float(near.sum() / (contour.weights @ contour.points.at(bare))), state.poses[0], visibility


def _turned_back(pose: ModelPose) -> ModelPose:
    camera = pose.camera
    rotation = camera.rotation @ rotation_matrix(np.radians([0, np.sign(yaw_degrees(camera)) * SHORT_DEG, 0]))
    translation = camera.to_camera(FACE_CENTRE) - rotation @ FACE_CENTRE
    return replace(pose, camera=replace(camera, rotation=rotation, translation=translation))


def _rated(
    head: State, known: Markings, bare: np.ndarray, observation: Observation, start: ModelPose
) -> tuple[float, float, ModelPose]:
    """Align `start` to the photo. Return the score, the likeness of the markings, and the aligned pose."""
    # Any arm or collar has an edge that is somewhat like a profile, but not this face's brows and lips beside it.
    support, pose, visibility = _align(head, observation, bare, start)
    likeness = known.likeness(Markings.seen(observation, visibility))
    return support + likeness, likeness, pose


def _search(head: State, known: Markings, bare: np.ndarray, observation: Observation) -> tuple[float, float, ModelPose]:
    """Rate the candidates, each at two yaws, until one convinces. A start that is a little off can catch on the wrong
    edge, so the next one is worth trying even if it lies close by."""
    rated, tried = partial(_rated, head, known, bare, observation), []
    for start in candidates(head, observation, bare, CANDIDATES):
        tried.append(first := rated(start))
        tried.append(rated(_turned_back(first[2])))
        if (best := max(tried, key=itemgetter(0)))[0] >= OVERRULING_SCORE:
            break
    return best


def place(state: State, others: Sequence[Observation], known: Markings, bare: np.ndarray, view: View) -> View | None:
    """Pose the view on the head fitted to `others`, or return None if it does not show that head from the side. The
    view keeps any landmarks unless the search finds a pose that explains the photo better."""
    expression, observation = np.median(state.deformations, axis=0), view.observation
    head = State.start(fixed_space(state.space.model, state.neutral), state.cameras[:1], [expression])
    tagged = replace(observation, exif_focal_mm=borrowed_focal_mm(observation, list(zip(others, state.cameras))))
    score, likeness, pose = _search(head, known, bare, tagged)
    convincing = score >= (OVERRULING_SCORE if view.pose else LEAST_SCORE) and likeness >= LEAST_LIKENESS
    if view.pose:
        own = ModelPose(view.pose.camera, expression)
        if not convincing or OWN_POSE_MARGIN * _rated(head, known, bare, observation, own)[0] > score:
            return view
    return replace(view, observation=replace(observation, landmarks=None), pose=pose) if convincing else None


def shows_one_eye(crop: Crop) -> bool:
    areas = np.sort(cv2.connectedComponentsWithStats(crop.shows(Label.EYES))[2][1:, cv2.CC_STAT_AREA])
    return len(areas) < 2 or bool(areas[-2] < FAR_EYE_SHARE * areas[-1])


def fit_lone_profile(model: MorphableModel, observation: Observation, fit: PhotoFit) -> PhotoFit:
    """Replace the fit to a true profile's wrong landmarks with the mean face, aligned to the photo's outline. The fit
    stays if the outline that was found is off the face, as when hair hides one eye of a face seen from the front."""
    head = State.start(fixed_space(model, model.mean), [fit.pose.camera], [0 * fit.pose.expression])
    pose = _search(head, usual_markings(model), clear_outline(model), replace(observation, landmarks=None))[2]
    marks = pose.camera.project(model.landmarks.at(model.mean, model.triangles))
    profile = replace(
        fit, pose=pose, identity=0 * fit.identity, landmarks_fitted=marks, landmarks_used=np.zeros(len(marks), bool)
    )
    own, found = (share_on_face(model, observation, each) for each in (fit, profile))
    if max(own, found) < OFF_THE_FACE:
        raise FaceFitError(
            f"The head could not be placed on the face in {observation.photo.path.name}. "
            "Add a photo that shows both eyes, or place pins on this one."
        )
    return profile if found > WORSE_AGREEMENT * own else fit
