"""A first guess at the body's sliders, from the fitted head and one photo. A face says little about age or height."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from ..imaging.colour import GAMMA
from ..model import calibration
from ..model.morphable import MorphableModel
from ..nets.landmarker import Face
from ..photos.descriptor import describe
from ..photos.observe import observe
from ..values.errors import FaceFitError
from ..values.figure import Colour, Figure
from ..values.job import Photo
from ..values.observation import Label, Observation

CROP_SIDE = 600
MEAN_HEIGHTS_M = (1.63, 1.76)  # of adult women and men in Europe and North America
JAW_ANGLES, EYE_CORNERS = [172, 397], [33, 263]  # landmarks
# The jaw's width, relative to the eyes' and to the mean head's: for an average woman and man, and for each unit of
# build. These were chosen by eye.
TYPICAL_JAWS, JAW_PER_BUILD, BUILDS = (0.97, 1.03), 0.16, (-0.4, 0.8)
LEAST_CLOTHES = 0.003  # of the crop's area
SAMPLES, SAME_COLOUR = 1000, 0.1  # The latter is a distance in sRGB.
ALBEDOS = (0.012, 0.65)  # of black and of white cloth


def guess_figure(model: MorphableModel, head: np.ndarray, photo: Photo | None, landmarker: str) -> Figure:
    """`photo` has its `face` set. Without one that can be read, the sex and the colour keep their defaults."""
    figure = Figure()
    if seen := _observed(photo, landmarker):
        probe = calibration.read("figure")
        sex = 1 / (1 + np.exp(-(descriptor_of(seen) @ probe["weights"] + probe["bias"])))
        figure = replace(figure, sex=round(float(sex), 2), top_colour=_clothes_colour(seen) or figure.top_colour)
    jaw = _jaw_width(model, head) / _jaw_width(model, model.mean) - np.interp(figure.sex, (0, 1), TYPICAL_JAWS)
    height, build = np.interp(figure.sex, (0, 1), MEAN_HEIGHTS_M), np.clip(jaw / JAW_PER_BUILD, *BUILDS)
    return replace(figure, height=round(float(height), 2), build=round(float(build), 2))


def descriptor_of(seen: Observation) -> np.ndarray:
    """Return the face descriptor that tells people apart. The guess at the sex is a logistic regression on it."""
    assert seen.landmarks is not None
    return describe(seen.crop.pixels, Face((seen.landmarks - [*seen.crop.origin, 0]) * seen.crop.scale, 1))


def _observed(photo: Photo | None, landmarker: str) -> Observation | None:
    try:
        found = observe([photo], landmarker, crop_side=CROP_SIDE)[0] if photo else None
    except FaceFitError:
        return None
    return found if isinstance(found, Observation) and found.landmarks is not None else None


def _jaw_width(model: MorphableModel, head: np.ndarray) -> float:
    across = model.landmarks.at(head, model.triangles)[:, 0]
    return float(np.ptp(across[JAW_ANGLES]) / np.ptp(across[EYE_CORNERS]))


def _clothes_colour(seen: Observation) -> Colour | None:
    """Return the commonest colour of the clothes, since the mean of a dark jacket and a white shirt is neither."""
    crop = seen.hair_crop
    worn = (crop.labels == Label.CLOTHES) & (crop.person > 127)
    if worn.mean() < LEAST_CLOTHES:
        return None
    colours = crop.pixels[worn][:: worn.sum() // SAMPLES + 1] / 255
    alike = cdist(colours, colours) < SAME_COLOUR
    linear = (colours[alike[alike.sum(1).argmax()]].mean(0) ** GAMMA).clip(ALBEDOS[0])
    red, green, blue = (linear * min(1, ALBEDOS[1] / linear.max())).tolist()
    return red, green, blue
