"""Every face in a photo, however small, and which way up the photo is."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from ..imaging.resample import Window, look, shrink
from ..nets.detector import Detection, Detector
from ..nets.landmarker import Face, read_centred
from ..nets.net import run_tflite
from ..system import assets
from .crop import head_window
from .turning import turn_image, turn_points

NET = "face-mesh"  # the limits below are on its presence logit, whichever landmarker runs afterwards
CLEAR_PRESENCE = 11  # Most profiles score lower.
CERTAIN_PRESENCE = 18  # Upside-down faces score lower.
PROFILE_DEG = 50  # as the net measures it: a true profile reads about 60
SURE_SCORE = 0.5  # the detector's own default
SMALLEST_FACE_PX = 40
SMALL_SHARE = 0.12  # with faces this small in its view, the detector may have missed their neighbours
FINEST_TILE_PX = 1100  # the detector sees the smallest face in a tile of this side
ZOOMS = 3
TILE_STEP = 0.8
TILE_PX = 384
UPRIGHT_VOTES = 0.17  # most photos are the right way up


@dataclass(frozen=True)
class Candidate:
    detection: Detection
    face: Face  # the net's answer, even where it doubts that there is a face

    @property
    def window(self) -> Window:
        return self.face.window if self.face.presence > 0 else self.detection.window

    @property
    def box(self) -> np.ndarray:
        """The face's box, as (2, 2) top left and bottom right corners."""
        return self.window.centre + self.window.side / 3 * np.array([[-1], [1]])

    @property
    def head(self) -> Window:
        located = self.face.presence > 0
        return head_window(self.window, self.face.points[[234, 454], :2].mean(0) if located else self.detection.ears)

    @property
    def is_clear(self) -> bool:
        return self.face.presence > CLEAR_PRESENCE

    @property
    def is_recognisable(self) -> bool:
        return self.is_clear and abs(self.face.yaw_deg) < PROFILE_DEG

    def covers(self, point: np.ndarray) -> bool:
        return bool(np.linalg.norm(point - self.window.centre) < 0.4 * self.window.side)


@dataclass(frozen=True)
class Search:
    turns: int  # the quarter turns that put the photo upright
    candidates: tuple[Candidate, ...]  # in the turned photo, the largest first


def search(pixels: np.ndarray, detector: Detector, wanted: np.ndarray | None = None, zooms: int = ZOOMS) -> Search:
    """Find the photo's faces and its orientation. `wanted` is a pixel at which the user says there is a face."""
    size, glances = (pixels.shape[1], pixels.shape[0]), []
    for turns in range(4):
        glances.append(_look_over(turn_image(pixels, turns), detector, []))
        if clear := [candidate for candidate in glances[-1] if candidate.is_clear]:
            break
    else:
        turns = _vote_for_up(glances)
        # A doubtful face may be a profile. If it is small, or not on a person, look closer.
        best = glances[turns][:1]
        if not (best and best[0].window.side > SMALL_SHARE * max(size) and _is_on_a_person(pixels, turns, best[0])):
            turns, clear = _small_faces(pixels, detector, zooms) or (turns, [])

    # Once a face is clear its roll is known, and the upright photo is searched as if it had come that way.
    if clear:
        turns = (turns + round(clear[0].window.roll / (np.pi / 2))) % 4
    upright = turn_image(pixels, turns)
    found = glances[turns] if turns < len(glances) else _look_over(upright, detector, [])
    point = None if wanted is None else turn_points(wanted, size, turns)
    for side in _tile_sides(size, zooms):
        sides = [candidate.window.side for candidate in found if candidate.is_clear]
        some_are_small = min(sides) < SMALL_SHARE * 2 * side if sides else bool(clear)
        if not (some_are_small if point is None else not any(candidate.covers(point) for candidate in found)):
            break
        found = _look_over(upright, detector, found, side)
    return Search(turns, tuple(candidate for candidate in found if _is_credible(candidate, found)))


def _is_credible(candidate: Candidate, found: list[Candidate]) -> bool:
    """Beside a better face, a doubtful one needs a high detector score and must not be that face's ear."""
    better = [other for other in found if other.is_clear or other.detection.score > candidate.detection.score]
    apart = all(np.linalg.norm(candidate.window.centre - other.head.centre) > other.window.side / 2 for other in better)
    return candidate.is_clear or not better or (candidate.detection.score > SURE_SCORE and apart)


def _look_over(
    pixels: np.ndarray, detector: Detector, known: list[Candidate], tile_side: float | None = None
) -> list[Candidate]:
    """Return the `known` faces and any new ones, detected in the whole image or in tiles of `tile_side`."""
    found = list(known)
    for detection in _in_tiles(pixels, detector, tile_side) if tile_side else detector.detect(pixels):
        if any(candidate.is_clear and candidate.covers(detection.window.centre) for candidate in found):
            continue
        small = detection.window.side < SMALL_SHARE * (tile_side or max(pixels.shape[:2]))
        if (closer := _from_closer(pixels, detector, detection) if small else detection) is None:
            continue
        new = _examine(pixels, closer)
        rivals = [candidate for candidate in found if candidate.covers(new.window.centre)]
        if new.window.side < 1.5 * SMALLEST_FACE_PX or (tile_side and new.face.presence <= 0):
            continue
        if not rivals or (new.is_clear and not any(rival.is_clear for rival in rivals)):
            found = [candidate for candidate in found if all(candidate is not rival for rival in rivals)] + [new]
    return sorted(found, key=lambda candidate: (candidate.face.presence <= 0, -candidate.window.side))


def _from_closer(pixels: np.ndarray, detector: Detector, detection: Detection) -> Detection | None:
    """Detect a small face again in a closer window, since the detector misplaces or invents very small faces."""
    rough = detection.window
    again = detector.detect(pixels, Window(rough.centre, 3 * rough.side))
    near = (found for found in again if np.linalg.norm(found.window.centre - rough.centre) < rough.side / 2)
    return next((found for found in near if found.score > SURE_SCORE), None)


def _examine(pixels: np.ndarray, detection: Detection) -> Candidate:
    """Run the landmarker on a detection, flipped too if in doubt: an upside-down face can pass for a poor one."""
    face = read_centred(pixels, detection.window, NET)
    if 0 < face.presence < CERTAIN_PRESENCE and abs(face.yaw_deg) < PROFILE_DEG:
        flipped = read_centred(pixels, face.window.varied(turn=np.pi), NET)
        if flipped.presence > max(face.presence, CLEAR_PRESENCE):
            return Candidate(replace(detection, window=flipped.window), flipped)
    return Candidate(detection, face)


def _tile_sides(size: tuple[int, int], zooms: int) -> list[float]:
    return [max(size) / 2 ** (zoom + 1) for zoom in range(zooms) if max(size) / 2**zoom > FINEST_TILE_PX]


def _in_tiles(pixels: np.ndarray, detector: Detector, side: float) -> list[Detection]:
    """Detect faces in overlapping tiles, best score first, so that a face is taken from a tile that holds it whole."""
    small = shrink(pixels, round(max(pixels.shape[:2]) * TILE_PX / side))
    scale = max(pixels.shape[:2]) / max(small.shape[:2])
    centres = (
        np.linspace(side / 2, length - side / 2, 1 + math.ceil(max(length - side, 0) / (TILE_STEP * side)))
        for length in pixels.shape[1::-1]
    )
    detections = []
    for centre in itertools.product(*centres):
        for found in detector.detect(small, Window(np.array(centre) / scale, side / scale)):
            window = Window(found.window.centre * scale, found.window.side * scale, found.window.roll)
            detections.append(Detection(window, found.score, found.ears * scale))
    return sorted(detections, key=lambda found: -found.score)


def _small_faces(pixels: np.ndarray, detector: Detector, zooms: int) -> tuple[int, list[Candidate]] | None:
    # The detector finds a face that lies on its side, but not one that is upside down.
    for turns in (0, 2, 1, 3):
        turned = turn_image(pixels, turns)
        for side in _tile_sides((pixels.shape[1], pixels.shape[0]), zooms):
            if clear := [candidate for candidate in _look_over(turned, detector, [], side) if candidate.is_clear]:
                return turns, clear
    return None


def _vote_for_up(glances: list[list[Candidate]]) -> int:
    """Vote on which way is up. The detector finds a profile at any roll, but the landmarker tends to the true up."""
    quarters = np.arange(4) * np.pi / 2
    votes = np.array([UPRIGHT_VOTES, 0, 0, 0])
    for quarter, candidates in zip(quarters, glances):
        for best in candidates[:1]:
            weight = best.detection.score / (1 + math.exp(-best.face.presence / 4))
            votes += weight * np.cos(quarter + best.face.window.roll - quarters)
    return int(votes.argmax())


def _is_on_a_person(pixels: np.ndarray, turns: int, candidate: Candidate) -> bool:
    """Return whether the candidate lies on a person, using a net that is far quicker than the segmentation."""
    around = look(turn_image(pixels, turns), candidate.window.varied(scale=2), 256)
    return bool(run_tflite(assets.PERSON, around, ("activation_10",))[0].reshape(256, 256)[96:160, 96:160].mean() > 0.5)
