"""Which rays have hair: the hairline, the nape, and the front edge and the hem of hair that hangs loose."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..geometry.mesh import smoothstep
from .rays import ACROSS, AREAS_M2, FAN_ROWS, ROWS, TURNS, Rays, blurred, relaxed
from .view import SKIN_OUTVOTES, HairView

MIRRORED, GUESS = 0.1, 0.03  # the weights of the other side's votes and of the prior, against a photo's 1
HAIRLINE_M = 0.003  # how smooth the coverage is
LEAST_HAIR_M2, LEAST_HOLE_M2 = 0.002, 0.0012
# A head counts as bald if this area of scalp is bare, and the hair's area is under this share of the bare area.
BARE_CROWN_M2, BALD_SHARE = 0.006, 0.03
FACE_RAD, SIDES_RAD, BACK_RAD = (0.5, 0.75), (1.3, 2.2), (1.4, 1.9)  # turns from straight ahead
FRINGE_M = 0.012  # how far a fringe may hang below the top of the brows
ROOTS_M = 0.003  # above the skin, where the votes are read
STUBBLE_M = 0.003  # Thinner hair may be stubble, which is painted on.
OUTLINE, OUTLINE_CELLS = 0.98, 150  # a silhouette ray's least sine with the view; how many such rays suffice
HAIRY_SHARE = (0.25, 0.5)  # As hair's share of a row rises through this range, unseen rays become hair.
HIDDEN_CELLS = 5  # how many rays' evidence it takes to overrule plain short hair
TEMPLES_ROWS = 13  # below this row, the front of the scalp is often bare on a full head of hair
LOBES_ROW = FAN_ROWS + 10  # about level with the ear lobes
LOOSE_ROWS = 4  # Hair is loose if it hangs beside the neck for this many rows below the lobes.
HEM_ROWS, BACK_DIP_ROWS = 7, 2  # Loose hair thins out over this many rows, and is this much longer behind.
BRIDGED_ROWS = 15  # the tallest hidden gap that loose hair is taken to fall across
SWEEP = 0.3  # Hanging hair comes forward by at most this many columns in a row, since the hair above carries it.
HEMS = {"short": None, "chin": LOBES_ROW + 10, "shoulder": ROWS}  # the row of the hem for each length
ROW_OF = np.arange(ROWS)[:, None]


def count_votes(rays: Rays, views: Sequence[HairView]) -> np.ndarray:
    """Return the (2, ROWS, COLUMNS) votes of all the views for and against hair."""
    return np.sum([view.votes(rays.ear_tops + ROOTS_M * rays.scalp) for view in views], 0)


def is_bald(rays: Rays, votes: np.ndarray) -> bool:
    hair, bare = (np.sum(AREAS_M2 * (vote > 0.5) * (rays.scalp > 0.5)) for vote in votes)
    return bool(hair < BALD_SHARE * bare and bare > BARE_CROWN_M2)


def is_stubble(views: Sequence[HairView], covered: np.ndarray) -> bool:
    """Return whether the hair is stubble: its silhouette is the skull's, and the scalp shows through it."""
    runs = np.concatenate([one.run[covered & one.known & (one.sideways > OUTLINE)] for one in views])
    flat = (runs > 0).sum() > OUTLINE_CELLS and np.quantile(runs, 0.75) < STUBBLE_M
    return bool(flat) and not any(one.dense for one in views)


def _by_row(values: np.ndarray, weights: np.ndarray, usual: float, cells: float, doubt: float = 1e-4) -> np.ndarray:
    """Return each row's (ROWS, 1) weighted mean, blended with nearby rows so that rows with no data are filled."""
    nearness = np.exp(-np.abs(ROW_OF - ROW_OF.T) / cells)
    return ((nearness @ (values * weights).sum(1) + doubt * usual) / (nearness @ weights.sum(1) + doubt))[:, None]


def find_hem(rays: Rays, votes: np.ndarray) -> float | None:
    """Return the row at which loose hair ends, or None if the hair is short or tied. A cut is about level, so the
    longer side counts most: the other may lie behind its shoulder."""
    yes, no = votes
    share, known = yes / (yes + no + 1e-9), yes + no / SKIN_OUTVOTES  # Each photo that shows a ray counts once.
    beside = known * (np.abs(TURNS) > SIDES_RAD[0]) * (np.abs(TURNS) < SIDES_RAD[1]) * (rays.scalp < 0.5) * ~rays.on_ear

    def length(weights: np.ndarray) -> int:
        """Return the number of rows below the lobes that best splits the rows with hair from those without."""
        hairy = _by_row(share, weights + 1e-6 * (share == 0), 0, 0.7)[LOBES_ROW:, 0] - np.mean(HAIRY_SHARE)
        return int(np.r_[0, np.cumsum(hairy.clip(-0.3, 0.3))].argmax())

    if (both := length(beside)) < LOOSE_ROWS:
        return None
    return LOBES_ROW + (both + 2 * max(length(beside * (TURNS > 0)), length(beside * (TURNS < 0)))) / 3


def _pieces(mask: np.ndarray) -> np.ndarray:
    """Return the area of each cell's connected component. Components wrap around the back of the head."""
    labels = ndimage.label(np.tile(mask, 2))[0]
    return np.maximum(*np.hsplit(np.bincount(labels.ravel(), np.tile(AREAS_M2 * mask, 2).ravel())[labels], 2)) * mask


def _curtain(cover: np.ndarray) -> np.ndarray:
    """Return the coverage below the ears of a curtain that is closed behind, and has one smooth edge on each side."""
    turns, column = np.abs(TURNS[0]), TURNS[0, 1] - TURNS[0, 0]
    curtain = np.zeros(cover.shape)
    for side in (TURNS[0] >= 0, TURNS[0] < 0):
        edges = (np.pi - column * cover[:, side].clip(0, 1).sum(1)).clip(0, BACK_RAD[1])
        slide = SWEEP * column * np.arange(ROWS - LOBES_ROW + 2)
        edges[LOBES_ROW - 2 :] = np.maximum.accumulate(edges[LOBES_ROW - 2 :] + slide) - slide
        edges = ndimage.gaussian_filter1d(edges, 1.5)
        curtain[:, side] = smoothstep(-2 * column, 2 * column, turns[side] - edges[:, None])
    return curtain


def find_cover(rays: Rays, votes: np.ndarray, usual: np.ndarray, hem: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the coverage, and a mask of the rays where hair would hang free. `usual` is the coverage of short hair."""
    yes, no = votes + MIRRORED * votes[..., ACROSS]
    share, known, turns = yes / (yes + no + 1e-9), (yes + no).clip(0, 1), np.abs(TURNS)
    temples = (ROW_OF > TEMPLES_ROWS) & (turns < SIDES_RAD[0] + 0.2)
    scalp = smoothstep(
        *HAIRY_SHARE, _by_row(share, known * (rays.scalp > 0.9) * ~rays.on_ear * ~temples, 1, 3, HIDDEN_CELLS)
    )
    # Under a bald crown, any hair at the sides goes on round the back.
    scalp = np.maximum(scalp, np.vstack([scalp[: FAN_ROWS - 4], np.maximum.accumulate(scalp[FAN_ROWS - 4 :])]))
    guess = usual * scalp * ~rays.on_ear
    if hem:
        guess = np.maximum(guess, smoothstep(*BACK_RAD, turns) * (ROW_OF > FAN_ROWS - 4))
        # Hair that is seen both above and below a hidden place falls across it.
        guess = np.maximum(guess, ndimage.grey_closing(np.maximum(guess, share * (known > 0.2)), (BRIDGED_ROWS, 1)))
    weights = yes + no + GUESS * (1 - known)
    cover = relaxed((yes + GUESS * (1 - known) * guess) / weights, weights.clip(0.15, 2), HAIRLINE_M)
    below = smoothstep(0, FRINGE_M / 2, rays.brows - FRINGE_M - rays.at(rays.skull)[..., 1])
    cover *= 1 - below * smoothstep(*FACE_RAD[::-1], turns)
    free = smoothstep(LOBES_ROW - 3, LOBES_ROW + 1, ROW_OF)
    if hem:
        cover += free * (_curtain(cover) - cover)
    else:  # Short or tied hair ends at the nape, and whatever shows below that is a tail or a shadow.
        cover += free * (np.minimum(cover, usual) - cover)
    cover = np.where((cover <= 0.5) & (_pieces(cover <= 0.5) < LEAST_HOLE_M2) & ~rays.on_ear, 1, cover)
    # Hair falls over an ear from above. A dark hollow under a bare rim is only a shadow.
    cover = np.where(rays.on_ear, np.minimum.accumulate(np.where(rays.on_ear, cover, 1)), cover)
    rooted = ndimage.binary_propagation((cover > 0.5) & (rays.scalp > 0.5), mask=cover > 0.5)
    kept = rooted & (_pieces(rooted) > LEAST_HAIR_M2)
    cover = np.where(kept, cover, np.minimum(cover, 0.45) * ndimage.binary_dilation(kept, iterations=2))
    if not hem:
        return cover, np.zeros(cover.shape)
    off_scalp = kept & (blurred(rays.scalp, 1) < 0.2) & (ROW_OF > LOBES_ROW - 3)
    hangs = np.maximum.accumulate(ndimage.binary_opening(off_scalp, np.ones((3, 1))), 0).astype(float)
    ends = min(hem, ROWS - 1 - HEM_ROWS / 2 - BACK_DIP_ROWS) - BACK_DIP_ROWS * np.cos(TURNS)
    return cover * ((ends - ROW_OF) / HEM_ROWS + 0.5).clip(0, 1), hangs
