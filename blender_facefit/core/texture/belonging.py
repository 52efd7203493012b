"""Masks for the pixels of a photo that may be projected onto the head."""

from __future__ import annotations

import cv2
import numpy as np

from ..geometry.mesh import smoothstep
from ..imaging.kernels import disc
from ..values.landmarks import EYE_RINGS, INNER_LIPS, LOWER_LIP_MIDDLE, UPPER_LIP_MIDDLE
from ..values.observation import Label
from .shot import PIXEL_M, Shot
from .surface import Surface

# Trust rises from 0 to 1 over these distances, as the segmentation is inexact and edges blur and cast shadows.
FROM_BACKGROUND_M, FROM_CLOTHES_M, FROM_THINGS_M = (0.0012, 0.005), (0.003, 0.009), (0.003, 0.009)
FROM_STRAY_M, FROM_GLASSES_M = (0.001, 0.005), (0.001, 0.003)
TRIMMING_M, LEAST_FACE_M2 = (0.015, 0.025), 0.0015
FACE = (Label.SKIN, Label.LIPS, Label.EYES, Label.TEETH, Label.BROWS, Label.BEARD, Label.EARS, Label.NECK)
STRAND_M = 0.007  # Hair narrower than this is a stray strand.
OPEN_MOUTH_M = 0.0015
SUBPIXEL_BITS = 4


def distance(marked: np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest marked pixel, in metres."""
    return cv2.distanceTransform((~marked).view(np.uint8), cv2.DIST_L2, 3).clip(0, 1000) * np.float32(PIXEL_M)


def _openings(shot: Shot, surface: Surface) -> np.ndarray:
    """Return a mask that is 0 on the eyeballs and inside an open mouth, and 1 elsewhere."""
    if shot.landmarks is None:
        return 1 - shot.shows(Label.TEETH, *[Label.EYES] * surface.has_eyeballs).astype(np.float32)
    mask, rings = np.ones(shot.labels.shape, np.uint8), [ring for ring in EYE_RINGS if surface.has_eyeballs]
    gap = np.linalg.norm(shot.landmarks[UPPER_LIP_MIDDLE] - shot.landmarks[LOWER_LIP_MIDDLE]) * PIXEL_M
    for ring in rings + [INNER_LIPS] * bool(gap > OPEN_MOUTH_M):
        outline = np.round((shot.landmarks[ring] - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(mask, [outline], (0,), shift=SUBPIXEL_BITS)
        if ring is INNER_LIPS:
            cv2.polylines(mask, [outline], True, (0,), 2, shift=SUBPIXEL_BITS)
    return mask.astype(np.float32)


def stray_strands(shot: Shot) -> np.ndarray:
    """Return a mask of the hair that crosses the skin in strands."""
    mass = cv2.morphologyEx(
        shot.shows(Label.HAIR, Label.BACKGROUND, Label.THING).view(np.uint8), cv2.MORPH_OPEN, disc(STRAND_M / PIXEL_M)
    )
    return shot.shows(Label.HAIR) & (cv2.dilate(mass, np.ones((5, 5))) == 0)


def own_pixels(shot: Shot, surface: Surface) -> np.ndarray:
    """Return a soft mask, in the shot's frame, of the person's skin and their hair without its stray strands."""
    margins = (
        (shot.shows(Label.BACKGROUND), FROM_BACKGROUND_M),
        (shot.shows(Label.CLOTHES), FROM_CLOTHES_M),
        (shot.shows(Label.THING), FROM_THINGS_M),
        (shot.shows(Label.GLASSES), FROM_GLASSES_M),
        (stray_strands(shot), FROM_STRAY_M),
    )
    own = np.prod([_openings(shot, surface), *(smoothstep(*span, distance(what)) for what, span in margins)], 0)
    # Apart from the face, pixels next to an occluder such as a hat are as likely to be its trim as hair.
    pieces = cv2.connectedComponents(shot.shows(*FACE).view(np.uint8))[1]
    face = (np.bincount(pieces.ravel()) * PIXEL_M**2 > LEAST_FACE_M2)[pieces] & (pieces > 0)
    return own * np.maximum(face, smoothstep(*TRIMMING_M, distance(shot.shows(Label.THING))))


def strays(shot: Shot, surface: Surface) -> list[tuple[np.ndarray, np.ndarray]]:
    """Find what would project onto the wrong part of the head: long hair on the cheeks, ears and neck, ears on the
    skull, and the neck on an ear. Each entry is a soft mask in the shot's frame and the (V,) zone to keep it off."""
    zones = ((Label.HAIR, surface.hairless), (Label.EARS, surface.earless), (Label.NECK, surface.auricles))
    return [(smoothstep(*FROM_STRAY_M[::-1], distance(shot.shows(label))), zone) for label, zone in zones]
