"""The whole job of tracking: who to follow, their face at rest, each frame, and then the curves."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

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
from .follow import VIEW_PX, Glimpse, Pursuit, Survey, survey
from .frame import ZONES, FrameSolver
from .landmark_rig import LandmarkRig
from .steady import steady_head, steady_weights
from .stream import in_order, reporting

IN_THE_WAY = 0.5  # a zone that shows less of the person's own skin counts as hidden
SURVEY_SHARE = 0.1  # of the progress


def track(path: Path, performer: Performer, progress: Progress) -> Take:
    """The performer is preferred to others in the video, but need not be in it."""
    check_video(path)
    progress(0, f"Looking for the person in {path.name}")
    puppet, landmarker = LandmarkRig(load_model(performer.model), performer.vertices), performer.landmarker
    record = np.dtype(
        {
            "names": ["time", "turn", "place", "weights", "seen"],
            "formats": ["f8", "(3, 3)f8", "3f8", f"{len(puppet.names)}f4", f"{len(ZONES)}?"],
        }
    )
    with closing(Detector()) as detector, closing(Video(path)) as video, threadpool_limits(1, "blas"):
        surveyed = survey(path, detector, landmarker, performer.likenesses)
        focal, principal = _focal(puppet, surveyed, performer.focal_mm), np.array(surveyed.size) / 2
        solver = FrameSolver(puppet, surveyed.glimpses, focal, principal, landmarker)

        def solve(time: float, pixels: np.ndarray, face: Face | None) -> tuple[object, ...]:
            if face is None:
                return time, 0, 0, 0, False
            pose, own = solver(Glimpse.of(pixels, face, landmarker))
            return time, pose.camera.rotation, pose.camera.translation, pose.expression, own > IN_THE_WAY

        def report(share: float) -> None:
            progress(SURVEY_SHARE + (1 - SURVEY_SHARE) * share, f"Tracking {path.name}: {share // 0.1 / 10:.0%}")

        follow, played = Pursuit(surveyed, detector, landmarker), video.play(VIEW_PX, true_colour=False)
        faces = ((time, pixels, follow(pixels)) for time, pixels in reporting(played, video.length, report))
        frames = np.fromiter(in_order(lambda frame: solve(*frame), faces), record)
    if not (found := frames["seen"].any(1)).any():
        raise FaceFitError(f"The face in {path.name} could not be followed in any frame")
    times = frames["time"] - frames["time"][0]
    rotations, places = steady_head(times, frames["turn"], frames["place"], found)
    standing = np.median(rotations @ NECK + places, 0) - NECK
    footage = Footage(
        path, surveyed.size, video.rate, Camera(np.eye(3), standing, focal, principal), found, video.has_sound
    )
    weights = steady_weights(puppet, times, frames["weights"], frames["seen"])
    return Take(times, puppet.names, weights, rotations, places - standing, footage)


def check_video(path: Path) -> None:
    try:
        with closing(Video(path)) as video:
            if video.length / video.rate > 60 * MAX_VIDEO_MINUTES:
                raise FaceFitError(f"it runs for over {MAX_VIDEO_MINUTES} minutes. Trim it first")
            if not (video.read(0, 1) and video.read(1, 1)):
                raise FaceFitError("it is not a video, or has only one frame")
    except (FaceFitError, OSError) as error:
        raise FaceFitError(f"Cannot track {path.name}: {getattr(error, 'strerror', None) or error}") from error


def summary(take: Take) -> dict[str, Any]:
    """What report.json says of a take."""
    footage = take.footage
    assert footage
    return {
        "path": str(footage.path),
        "frames": len(take.times),
        "rate": round(footage.rate, 6),
        "focal_mm": round(focal_in_mm(footage.camera.focal, footage.size), 6),
        "bridged": np.flatnonzero(~footage.found).tolist(),
    }


def _focal(puppet: LandmarkRig, surveyed: Survey, focal_mm: float | None) -> float:
    if focal_mm:
        return focal_in_pixels(focal_mm, surveyed.size)
    cameras = (
        puppet.placed(g.landmarks, max(surveyed.size), np.array(surveyed.size) / 2).camera for g in surveyed.glimpses
    )
    return usual_focal(surveyed.size, float(np.median([pixels_per_metre(camera) for camera in cameras])))
