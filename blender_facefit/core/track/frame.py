"""The pose and the weights in one frame, measured against the person's own face at rest.

The landmarker's errors differ from face to face, by as much as half a raised brow. So the calmest frames say where
its points lie at rest, and what the skin looks like.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from ..fit.terms.landmarks import bias_features
from ..fit.terms.smile import smile_in, upright, usual_smile
from ..geometry.camera import face_axes, view_direction
from ..geometry.mesh import smoothstep
from ..model import calibration
from ..model.morphable import JAW_KEY
from ..values.landmarks import BROWS, COUNT, EYE_RINGS, INNER_LIPS, IRISES, NOSE_BASE, OUTER_LIPS
from ..values.results import Pose
from .chart import SKIN, Chart
from .follow import FrameObservation
from .landmark_rig import LOWER, UPPER, LandmarkRig, Marks

# Standard deviations in metres, chosen by eye. Of the net's points: for the first pose, and beside the flow.
FIRST_M, LID_M, IRIS_M, LIP_M = 0.003, 0.002, 0.0003, 0.002
FLOW_M, GAP_M = 0.0007, np.array([0.0004, 0.0004, 0.0006])
SHARP = 0.03  # the log-brightness gradient per pixel above which optical flow is reliable
ALIKE = (0.1, 0.5)  # correlations with the skin at rest between which it comes to count as the same skin
# The flow is left out where skin moves and no key says so: the iris drags it along beside the eye, and the lip pulls
# the nose's tip, which would pass for a nod. These are distances from the lids, and from the nose's base.
BESIDE_EYE_M, BESIDE_NOSE_M = (0.002, 0.007), (0.015, 0.032)
LINING_UP = 3  # rounds of aligning the calm frames to their mean
CALM_SHARE, SHUT_MOUTH_PERCENTILE, TURN_COST_M = 0.16, 40, 0.004  # the cost is for a turn of one radian
SURE_SMILE = (0.4, 0.7)  # widths between which a smile that never fades is taken for one, and not for the mouth's shape
SHUT_EYE_M, SHUT_EYE_SHARE = 0.003, 0.5  # the net's gap for a shut eye, and its cap as a share of an open one
# The widest gap that the net reads between shut lips: at rest, where full lips can look parted, and in a smile.
SHUT_LIPS_M, SHUT_PERCENTILE = (0.014, 0.003), 8
MISREAD_M = 0.004  # The further the net's gap for shut lips exceeds this, the less the lip gap counts.
DWELLING, DWELL_M = (0.2, 0.35), 0.0004  # shares of the frames, with lips within this of one gap
CLOSING_M = 0.0015  # The net follows a lid accurately once the gap is this much wider than shut.
PARTING_M, OVERSTATED_M = 0.002, 0.0005  # the extra gap at which lips count as parted; the net's overestimate of it
# The colours overrule the net. An eye shuts as what shows of it falls over these shares of what shows at rest, in views
# with these cosines. The lips shut, from as far apart as this, as what shows between them falls over these shares.
LIDS_COVER, LEAST_EYE, FRONTAL = (0.85, 0.3), 0.05, (0.85, 0.95)
LIPS_MISREAD_M, ALL_LIP = 0.009, (0.25, 0.06)
IRIS_ERROR_M = 0.0007  # the most by which the net misplaces an iris between its lids
IRIS_YAW_BIAS = 0.5  # the share of it that is the net's. The rest is where the turned sitters were looking.
IRIS_SHOWS = (0.3, 0.7)  # shares of the eye's height at rest
RIMS = np.r_[EYE_RINGS.ravel(), IRISES[:, 0], INNER_LIPS, OUTER_LIPS]
RIM_NOISE_M = np.repeat([LID_M, IRIS_M, LIP_M], [EYE_RINGS.size, 2, len(INNER_LIPS) + len(OUTER_LIPS)])
ZONES = (np.r_[EYE_RINGS.ravel(), BROWS.ravel()], OUTER_LIPS)  # the upper face and the mouth


class FrameSolver:
    def __init__(
        self,
        head: LandmarkRig,
        observations: Sequence[FrameObservation],
        focal: float,
        principal: np.ndarray,
        landmarker: str,
    ) -> None:
        self._biases = calibration.read(landmarker)["bias"][:, 0].copy()
        self._biases[1, IRISES] *= IRIS_YAW_BIAS
        self._rig, self._chart, self._lens = head, Chart(head), (focal, principal)
        to_lids, to_nose = (cdist(head.rest[SKIN], head.rest[at]).min(1) for at in (EYE_RINGS.ravel(), [NOSE_BASE]))
        self._telling = (smoothstep(*BESIDE_EYE_M, to_lids) * smoothstep(*BESIDE_NOSE_M, to_nose))[:, None]
        placed = [head.placed(observation.landmarks, *self._lens) for observation in observations]
        every_gap, rows = np.array(list(map(_gaps, observations, placed))), self._calmest(observations, placed)
        calm, poses, gaps = [observations[row] for row in rows], [placed[row] for row in rows], every_gap[rows]
        smile = np.array(np.median([smile_in(observation.landmarks) for observation in calm]))
        smiling = smoothstep(*SURE_SMILE, smile)
        held = smile * smiling * usual_smile(head.model)
        self._offsets = np.zeros((COUNT, 2))
        shut = min(_shut_lips(every_gap[:, 2], np.median(gaps[:, 2])), float(np.interp(smiling, (0, 1), SHUT_LIPS_M)))
        self._rest_gaps = np.r_[np.median(gaps[:, :2], 0), shut]
        self._eyes_showing = np.median([observation.eyes_showing for observation in calm], 0)
        self._gap_noise = GAP_M + np.array([0, 0, max(shut - MISREAD_M, 0) / 2])
        # Someone who talks throughout has parted lips in the calmest frames too.
        jaw = (np.array(head.names) == JAW_KEY) / head.key_gaps[head.names.index(JAW_KEY), 2]
        for index, (observation, pose) in enumerate(zip(calm, poses)):
            lacking = self._true_gaps(observation, pose)[2] - head.rest_gaps[2] - held @ head.key_gaps[:, 2]
            pose = replace(pose, expression=held + jaw * max(lacking, 0))
            poses[index] = head.fit(pose, self._rough(observation, pose), 3, rigid=True)
        self._learn_skin(calm, poses)
        misses = [(self._rough(g, p).pixels - head.project(p)) @ face_axes(p.camera).T for g, p in zip(calm, poses)]
        self._offsets = np.median(misses, 0)
        # Someone may look past the camera throughout, which is no error of the net's.
        glance = (self._offsets[IRISES[:, 0]] - self._offsets[EYE_RINGS].mean(1)).mean(0)
        self._offsets[IRISES] -= glance - glance.clip(-IRIS_ERROR_M, IRIS_ERROR_M)

    def __call__(self, observation: FrameObservation) -> tuple[Pose, np.ndarray]:
        """Return the frame's pose, and for each of ZONES the share of it that is unoccluded skin."""
        pose = self._rig.placed(observation.landmarks, *self._lens)
        pose = self._rig.fit(pose, self._rough(observation, pose), 2)
        (skin, own), rough = self._skin(observation, pose), self._rough(observation, pose)
        gains = rough.gains[RIMS] * (FIRST_M / RIM_NOISE_M)[:, None]
        pixels, gains = np.r_[skin.pixels, rough.pixels[RIMS]], np.r_[skin.gains, gains]
        pose = self._rig.fit(pose, replace(rough, rows=np.r_[SKIN, RIMS], pixels=pixels, gains=gains), 2)
        in_view = self._rig.in_view(pose.camera) + 1e-6
        pose = replace(pose, expression=self._rig.with_one_gaze(pose.expression))
        return pose, np.array([np.average(own[zone], weights=in_view[zone]) for zone in ZONES])

    def _calmest(self, observations: Sequence[FrameObservation], poses: Sequence[Pose]) -> np.ndarray:
        """Return the indices of the frames that are closest to the median frontal face with a shut mouth."""
        faces = np.array([upright(observation.landmarks, self._rig.rest) for observation in observations])
        lips = (faces[:, UPPER[2], 1] - faces[:, LOWER[2], 1]).mean(1)
        usual = np.median(faces[lips <= np.percentile(lips, SHUT_MOUTH_PERCENTILE)], 0)
        turns = np.arccos([view_direction(pose.camera)[2] for pose in poses])
        costs = np.sqrt(((faces - usual) ** 2).sum(2).mean(1)) + TURN_COST_M * turns
        return np.argsort(costs)[: int(np.ceil(CALM_SHARE * len(observations)))]

    def _learn_skin(self, calm: Sequence[FrameObservation], poses: Sequence[Pose]) -> None:
        """Build the resting skin template by repeatedly aligning the calm frames to their mean on the chart."""
        places = [self._rig.project(pose) for pose in poses]
        for _ in range(LINING_UP):
            views = [self._rig.in_view(pose.camera) for pose in poses]
            flats = list(map(self._chart.unwrap, calm, places, views))
            self._at_rest = np.average([f.detail for f in flats], 0, [f.cover + np.float32(1e-4) for f in flats])
            sharpness = self._chart.sharpness(self._at_rest)
            self._skin_gains = self._telling * sharpness / np.hypot(sharpness, SHARP) / FLOW_M
            for index, (observation, pose) in enumerate(zip(calm, poses)):
                skin, own = self._skin(observation, pose)
                places[index] = np.where(own[:, None] > 0, skin.pixels, self._rig.project(pose)[SKIN])

    def _skin(self, observation: FrameObservation, pose: Pose) -> tuple[Marks, np.ndarray]:
        in_view = self._rig.in_view(pose.camera)
        flat = self._chart.unwrap(observation, self._rig.project(pose), in_view)
        pixels, alike = self._chart.follow(observation, flat, self._at_rest)
        own = smoothstep(*ALIKE, alike)
        return Marks(SKIN, pixels, self._skin_gains * (own * in_view[SKIN])[:, None], np.zeros(3), np.zeros(3)), own

    def _rough(self, observation: FrameObservation, pose: Pose) -> Marks:
        """Return the net's landmarks, corrected for its bias on this face."""
        gaps, trust = self._true_gaps(observation, pose), self._rig.in_view(pose.camera)
        irises = smoothstep(*IRIS_SHOWS, gaps[:2] / self._rig.rest_gaps[:2])
        trust[IRISES] *= irises[:, None]
        bias = np.tensordot(bias_features(pose.camera, 0), self._biases, 1)  # the bias common to all faces
        pixels = observation.landmarks[:, :2] - (self._offsets + bias) @ np.linalg.inv(face_axes(pose.camera)).T
        gains = np.tile(trust[:, None] / FIRST_M, 2)
        return Marks(np.arange(COUNT), pixels, gains, gaps, trust[UPPER].mean(1) / self._gap_noise, 1 - irises.max())

    def _true_gaps(self, observation: FrameObservation, pose: Pose) -> np.ndarray:
        """Convert the net's gaps to the head's. The net never quite shuts eyes or lips, but reads open ones well."""
        read, rest, (*eyes, lips) = _gaps(observation, pose), self._rig.rest_gaps, self._rest_gaps
        shut = np.minimum(SHUT_EYE_M, SHUT_EYE_SHARE * np.array(eyes))
        closing = (read[:2] - shut) / np.minimum(CLOSING_M, eyes - shut)
        parted = max(read[2] - lips - LIPS_MISREAD_M * smoothstep(*ALL_LIP, np.array(observation.mouth_showing)), 0)
        covered = smoothstep(*LIDS_COVER, (observation.eyes_showing + LEAST_EYE) / (self._eyes_showing + LEAST_EYE))
        facing = smoothstep(*FRONTAL, view_direction(pose.camera)[2])
        lids = (rest[:2] + read[:2] - eyes).clip(0) * closing.clip(0, 1) * (1 - facing * covered)
        own_share = np.clip(lips - rest[2] - OVERSTATED_M, -OVERSTATED_M, PARTING_M)
        return np.r_[lids, rest[2] + parted + own_share * smoothstep(0, PARTING_M, np.array(parted))]


def _shut_lips(gaps: np.ndarray, calm: float) -> float:
    """Return the net's gap for shut lips: the calm frames' gap if many frames have it, or else a low percentile."""
    dwelling = smoothstep(*DWELLING, np.mean(np.abs(gaps - calm) < DWELL_M))
    return float(dwelling * calm + (1 - dwelling) * np.percentile(gaps, SHUT_PERCENTILE))


def _gaps(observation: FrameObservation, pose: Pose) -> np.ndarray:
    """Return the (3,) gaps of the eyes and the lips in metres, corrected for foreshortening by the pitch."""
    lids, lips = (points[LOWER, :2] - points[UPPER, :2] for points in (observation.landmarks, observation.closer))
    across = np.r_[lids[:2], lips[2:]]
    return across.mean(1) @ face_axes(pose.camera)[1] / np.sqrt(max(1 - view_direction(pose.camera)[1] ** 2, 0.5))
