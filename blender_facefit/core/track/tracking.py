"""The whole job of tracking: who to follow, their face at rest, each frame, and then the curves."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..export.paths import portable_path
from ..fit.lens import usual_focal
from ..geometry.camera import Camera, focal_in_mm, focal_in_pixels, pixels_per_metre
from ..model.library import load_model
from ..nets.detector import Detector
from ..nets.landmarker import Face
from ..photos.sources import MAX_VIDEO_MINUTES
from ..photos.video import Video
from ..system.progress import Progress
from ..values.errors import FaceFitError
from ..values.take import NECK, Footage, Performer, Take
from .follow import VIEW_PX, FaceTracker, FrameObservation, Survey, survey
from .frame import ZONES, FrameSolver
from .landmark_rig import LandmarkRig
from .steady import steady_head, steady_weights
from .stream import in_order, reporting

IN_THE_WAY = 0.5  # a zone that shows less of the person's own skin counts as hidden
SURVEY_SHARE = 0.1  # the survey's share of the progress
CUT_SHORT_S = 0.5  # a last frame may rightly be held for this long


def track(path: Path, performer: Performer, progress: Progress) -> Take:
    """Track the face through a video. The performer is preferred to other people in it, but need not appear."""
    check_video(path)
    progress(0, f"Looking for the person in {path.name}")
    landmark_rig, landmarker = (
        LandmarkRig(load_model(performer.model), performer.vertices, performer.smile),
        performer.landmarker,
    )
    record = np.dtype(
        {
            "names": ["time", "turn", "place", "weights", "seen"],
            "formats": ["f8", "(3, 3)f8", "3f8", f"{len(landmark_rig.names)}f4", f"{len(ZONES)}?"],
        }
    )
    with closing(Detector()) as detector, closing(Video(path)) as video, threadpool_limits(1, "blas"):
        surveyed = survey(path, detector, landmarker, performer.likenesses)
        focal, principal = _focal(landmark_rig, surveyed, performer.focal_mm), np.array(surveyed.size) / 2
        solver = FrameSolver(landmark_rig, surveyed.observations, focal, principal, landmarker)

        def solve(time: float, pixels: np.ndarray, face: Face | None) -> tuple[object, ...]:
            if face is None:
                return time, 0, 0, 0, False
            pose, own = solver(FrameObservation.of(pixels, face, landmarker))
            return time, pose.camera.rotation, pose.camera.translation, pose.expression, own > IN_THE_WAY

        def report(share: float) -> None:
            progress(SURVEY_SHARE + (1 - SURVEY_SHARE) * share, f"Tracking {path.name}: {share // 0.1 / 10:.0%}")

        follow, played = FaceTracker(surveyed, detector, landmarker), video.play(VIEW_PX, true_colour=False)
        faces = ((time, pixels, follow(pixels)) for time, pixels in reporting(played, video.length, report))
        frames = np.fromiter(in_order(lambda frame: solve(*frame), faces), record)
    if not (found := frames["seen"].any(1)).any():
        raise FaceFitError(f"The face in {path.name} could not be followed in any frame")
    times = frames["time"] - frames["time"][0]
    rotations, places = steady_head(times, frames["turn"], frames["place"], found)
    standing = np.median(rotations @ NECK + places, 0) - NECK
    camera, first_time = Camera(np.eye(3), standing, focal, principal), float(frames["time"][0])
    footage = Footage(path, surveyed.size, video.rate, camera, found, _sound_start(path, first_time), first_time)
    notes = [surveyed.choice] if surveyed.choice else []
    if (end := float(frames["time"][-1]) + 1 / video.rate) < video.duration - CUT_SHORT_S:
        notes.append(
            f"{path.name} is cut short or damaged: its frames end at {end:.1f} of {video.duration:.1f} seconds"
        )
    if not found.all():
        notes.append(f"The face was lost in {(~found).sum()} of {len(found)} frames, which are bridged")
    weights = steady_weights(landmark_rig, times, frames["weights"], frames["seen"])
    return Take(times, landmark_rig.names, weights, rotations, places - standing, footage, tuple(notes))


def check_video(path: Path) -> None:
    try:
        with closing(Video(path)) as video:
            if video.length / video.rate > 60 * MAX_VIDEO_MINUTES:
                raise FaceFitError(f"it runs for over {MAX_VIDEO_MINUTES} minutes. Trim it first")
            if not (video.read(0, 1) and video.read(1, 1)):
                raise FaceFitError("it is not a video, or has only one frame")
    except (FaceFitError, OSError) as error:
        raise FaceFitError(f"Cannot track {path.name}: {getattr(error, 'strerror', None) or error}") from error


def summary(take: Take, folder: Path) -> dict[str, Any]:
    """What the report.json in this folder says of a take."""
    footage = take.footage
    assert footage
    return {
        "path": portable_path(footage.path, folder),
        "frames": len(take.times),
        "rate": round(footage.rate, 6),
        "focal_mm": round(focal_in_mm(footage.camera.focal, footage.size), 6),
        "bridged": np.flatnonzero(~footage.found).tolist(),
        "notes": list(take.notes),
    }


def _sound_start(path: Path, first_time: float) -> float | None:
    """Return the sound's start in seconds after the first frame, or None. A cut without re-encoding can offset it."""
    with closing(Video(path)) as video:
        first = next(video.sound(), None)
        return None if first is None else (first.time or 0) - video.start - first_time


def _focal(landmark_rig: LandmarkRig, surveyed: Survey, focal_mm: float | None) -> float:
    if focal_mm:
        return focal_in_pixels(focal_mm, surveyed.size)
    cameras = (
        landmark_rig.placed(g.landmarks, max(surveyed.size), np.array(surveyed.size) / 2).camera
        for g in surveyed.observations
    )
    return usual_focal(surveyed.size, float(np.median([pixels_per_metre(camera) for camera in cameras])))
