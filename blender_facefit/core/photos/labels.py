"""The segmentation: what each pixel of a crop shows."""

from __future__ import annotations

import cv2
import numpy as np

from ..imaging.kernels import disc
from ..imaging.resample import Window, look, shrink
from ..nets import parts
from ..values.observation import Label, Observation
from ..values.results import Hidden
from .crown import bald
from .turning import turn_box, turn_image
from .whiskers import hanging_beard

FINEST_SIDE = 672  # labels are drawn at most this fine, which is three times the net's own grid
# To leave some skin out does less harm than to paint a frame or a finger on, so these odds are multiplied.
WARINESS = {Label.GLASSES: 2.0, Label.THING: 1.3}
DOUBTFUL, SURE_SHARE, HOLE = 0.12, 0.3, 11  # least probability; a component's sure share; hole size in ~2 mm pixels
HAT_HOLE = 27  # the hole size above the brows
SURE, LEAST_GLASSES = 0.8, 0.012  # a probability; and an area with that probability, as a share of the skin's
SPECK = 0.002  # a share of the crop, too small to be worth naming


def _whole_occluders(probabilities: np.ndarray) -> np.ndarray:
    """Return the occluder probability, raised over each sure occluder's connected component and its holes, because the
    net is less sure of a badge on a hat or of the dark under a brim. Components away from the person get 0."""
    probability, labels = probabilities[..., Label.THING], probabilities.argmax(-1)
    pieces = cv2.connectedComponents((probability > DOUBTFUL).view(np.uint8))[1]
    person = cv2.dilate(((labels > Label.BACKGROUND) & (labels < Label.CLOTHES)).view(np.uint8), disc(HOLE)) > 0
    sure, near = (np.bincount(pieces[where], minlength=pieces.max() + 1) for where in (probability > SURE, person))
    whole = ((sure > SURE_SHARE * np.bincount(pieces.ravel())) & (near > 0))[pieces] & (pieces > 0)
    closed, hat = (cv2.morphologyEx(whole.view(np.uint8), cv2.MORPH_CLOSE, disc(side)) for side in (HOLE, HAT_HOLE))
    if len(brows := np.nonzero(labels == Label.BROWS)[0]):
        closed[: brows.min()] = hat[: brows.min()]
    return probability * (near > 0)[pieces] + closed


def label_pixels(pixels: np.ndarray, kept: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's Label and its person probability (0 to 255). Pixels in `kept` are never occluders."""
    size = np.array(pixels.shape[1::-1])
    square = look(pixels, Window(size / 2, size.max()), parts.SIDE, cv2.BORDER_CONSTANT)
    probabilities = parts.probabilities(square)
    named = probabilities.argmax(-1).repeat(2, 0).repeat(2, 1)
    for rule, taken_for, truly in ((bald, Label.HAIR, Label.SKIN), (hanging_beard, Label.NECK, Label.BEARD)):
        moved = probabilities[..., taken_for] * rule(square, named)[::2, ::2]
        probabilities[..., taken_for] -= moved
        probabilities[..., truly] += moved

    # Narrow eyes and deep wrinkles look a little like frames. Real glasses are long, and leave no doubt.
    if (probabilities[..., Label.GLASSES] > SURE).sum() < LEAST_GLASSES * (probabilities[..., Label.SKIN] > 0.5).sum():
        probabilities[..., Label.GLASSES] = 0

    probabilities[..., Label.THING] = _whole_occluders(probabilities)

    def placed(image: np.ndarray, onto: np.ndarray) -> np.ndarray:
        steps = size / onto * len(image) / size.max()
        placing = np.c_[np.diag(steps), (len(image) - 1) / 2 - steps * (onto - 1) / 2]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(image, placing, onto.tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def best(count: int) -> np.ndarray:
        """Return the likeliest of the first `count` labels. `argmax` is slow along the first axis."""
        highest, winner = odds[:count].max(0), np.zeros(odds.shape[1:], np.uint8)
        for label in range(count - 1, -1, -1):
            winner[odds[label] == highest] = label
        return cv2.resize(winner, size.tolist(), interpolation=cv2.INTER_NEAREST_EXACT)

    fine = np.ceil(size * min(1, FINEST_SIDE / size.max())).astype(int)
    odds = np.array([placed(probabilities[..., label] * WARINESS.get(label, 1), fine) for label in Label])
    labels = best(len(Label)) if kept is None else np.where(kept, best(Label.GLASSES), best(len(Label)))
    return labels, placed(np.round(255 * (1 - probabilities[..., Label.BACKGROUND])).astype(np.uint8), size)


def hidden_in(seen: Observation) -> Hidden | None:
    """Return the mask of glasses and occluders in the photo as the user sees it, or None if there are none."""
    crop, back = seen.crop, -seen.quarter_turns
    if crop.usable.all():
        return None
    left, top, right, bottom = (
        turn_box(crop.origin + np.array([(0, 0), crop.size]) / crop.scale, seen.size, back).ravel().tolist()
    )
    mask = turn_image(shrink(crop.shows(Label.GLASSES, Label.THING), parts.SIDE), back) > 127
    kinds = (label.name.lower() for label in (Label.GLASSES, Label.THING) if (crop.labels == label).mean() > SPECK)
    return Hidden(mask, (left, top, right, bottom), tuple(kinds))
