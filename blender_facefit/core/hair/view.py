"""A hair view: one photo's segmentation, and its votes on which rays from the skull have hair."""

from __future__ import annotations

from functools import cached_property

import cv2
import numpy as np

from ..geometry.camera import Camera, pixels_per_metre
from ..geometry.mesh import smoothstep, unit
from ..geometry.raster import render
from ..imaging.kernels import disc
from ..imaging.picture import Picture, sample
from ..model.morphable import MorphableModel
from ..values.observation import Crop, Label
from .orientation import Orientation
from .rays import TURNS, WAYS, Rays

PIXEL_M = 0.0015
STRAY_M = 0.004  # hair any narrower is a stray lock, and no part of the outline
# A separate patch under this area, this far below the skull's centre, is an earring or a shadow.
SCRAP_M2, EARS_M = 0.0015, 0.025
STEP_M, LONGEST_RUN_M, WIDEST_GAP_M = 0.002, 0.08, 0.03
SIDEWAYS = 0.2  # the sine of the angle from the view, above which a ray crosses the outline
BACKWARDS, TAIL_GAP_M = np.abs(TURNS) > 2.1, 0.004  # behind the head, hair past such a gap is a tail
BEHIND_M, FAR_M = 0.004, 1e3  # a depth tolerance; the depth where there is no head
FACING, RIM = (0.1, 0.4), (-0.65, -0.35)  # cosines with the view, between which a ray's root and its length have a vote
LEAST_RUN_M = (0.002, 0.005)
SKIN_OUTVOTES = 3  # hair in front of a cheek may be hanging free, but a cheek that shows is surely bare
ABSENT = 3  # the weight of a ray with no hair along it, except on the scalp, where hair may be cropped
DENSE = 0.55  # hair that is darker than this share of the skin's sRGB level hides the scalp, however flat it lies
# Hair with locks hides the scalp too. Locks are a mean log-brightness contrast between two blurs, over a least area.
# From the front, the London set's stubble has at most 0.041, and its longer hair that lies as flat at least 0.05.
LOCKS, LOCK_M, LOCKS_M2, CLEAR_OF_EDGES_M = 0.045, (0.0012, 0.003), 0.0015, 0.003
IN_THE_WAY = (Label.GLASSES, Label.THING, Label.HAIR)  # labels that can occlude a beard
OWN = (Label.SKIN, Label.LIPS, Label.EYES, Label.TEETH, Label.BROWS, Label.BEARD, Label.EARS, Label.NECK)


def _has_locks(grey: np.ndarray, share: np.ndarray, pixel_m: float) -> bool:
    hair = (share > 0.9).astype(np.float32)
    logs = np.dstack([np.log(grey + 8, dtype=np.float32) * hair, hair])
    within = cv2.erode(hair, np.ones((2 * round(CLEAR_OF_EDGES_M / pixel_m) + 1,) * 2)) > 0
    fine, broad = (np.divide(*cv2.GaussianBlur(logs, (0, 0), blur / pixel_m)[within].T) for blur in LOCK_M)
    return bool(np.abs(fine - broad).sum() > LOCKS * max(len(fine), LOCKS_M2 / pixel_m**2))


class HairView:
    def __init__(self, model: MorphableModel, vertices: np.ndarray, rays: Rays, crop: Crop, camera: Camera) -> None:
        picture = Picture(crop, 1 / (PIXEL_M * pixels_per_metre(camera)))
        self.rays, self.camera = rays, camera.cropped(crop.origin, picture.scale)
        self.pixel_m = 1 / pixels_per_metre(self.camera)
        hair, own = picture.share(Label.HAIR), picture.share(*OWN)
        hair = np.minimum(hair, cv2.morphologyEx(hair + own, cv2.MORPH_OPEN, disc(STRAY_M / self.pixel_m)))
        _, pieces, stats, _ = cv2.connectedComponentsWithStats((hair > 0.25).view(np.uint8))
        low = stats[:, cv2.CC_STAT_TOP] > self.camera.project(rays.centre - [0, EARS_M, 0])[1]
        hair *= ~(low & (stats[:, cv2.CC_STAT_AREA] * self.pixel_m**2 < SCRAP_M2))[pieces]
        self._shares = np.dstack(
            [hair, own, picture.share(Label.BACKGROUND, Label.CLOTHES), picture.share(Label.BACKGROUND)]
        )
        self._beard = np.dstack([picture.share(Label.BEARD), picture.share(*set(Label) - {Label.BEARD, *IN_THE_WAY})])
        grey = picture.pixels.mean(2)
        levels = [np.median(grey[share > 0.5]) if (share > 0.5).any() else np.nan for share in (hair, own)]
        self.dense = bool(levels[0] < DENSE * levels[1]) or _has_locks(grey, picture.share(Label.HAIR), self.pixel_m)
        self.size = hair.shape[1], hair.shape[0]
        raster = render(vertices, model.triangles, self.camera, self.size)
        self._depths = cv2.erode(raster.image(raster.depth, FAR_M), np.ones((2, 2)))
        self.facing = (WAYS * unit(camera.position - rays.at(rays.skull))).sum(-1)
        self.sideways = np.sqrt(1 - self.facing**2)
        self._trace()
        self._photo = crop, camera

    @cached_property
    def orientation(self) -> Orientation:
        return Orientation(*self._photo, Label.HAIR)

    def read(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's shares of hair, skin, background or clothes, and background alone, which are all 0 under
        an occluder. Also return each point's depth behind the head's surface."""
        pixels = self.camera.project(points)
        return sample(self._shares, pixels, cv2.BORDER_CONSTANT), self.camera.depth(points) - sample(
            self._depths, pixels
        )

    def beard(self, points: np.ndarray) -> np.ndarray:
        """Return (2, ...) votes for and against a beard at each point. Both are 0 where the point is hidden."""
        shares = sample(self._beard, self.camera.project(points), cv2.BORDER_CONSTANT)
        return np.moveaxis(shares, -1, 0) * (self.read(points)[1] < BEHIND_M)

    def _trace(self) -> None:
        """Set each ray's `run`, the length of it that passes through hair beside the head, and `known`, whether the
        photo shows what lies there."""
        rays, crossing = self.rays, (self.sideways > SIDEWAYS) & (self.facing > RIM[0]) & (self.facing < FACING[1])
        steps = np.arange(0, LONGEST_RUN_M, STEP_M)
        points = rays.at(rays.skull)[crossing, None] + steps[:, None] * WAYS[crossing, None]
        shares, behind = self.read(points)
        beside = behind < -FAR_M / 2
        gaps = np.where(BACKWARDS, TAIL_GAP_M, WIDEST_GAP_M)[crossing, None]
        hair = shares[..., 0] * (np.cumsum(shares[..., 2], 1) * STEP_M < gaps)
        first_beside = shares[np.arange(len(hair)), (beside.argmax(1) + 2).clip(0, len(steps) - 1)]
        self.run, self.known = np.zeros(crossing.shape), np.zeros(crossing.shape, bool)
        self.run[crossing] = (hair * beside).sum(1) * STEP_M
        self.known[crossing] = beside.any(1) & (first_beside[:, :3].sum(1) > 0.5)

    def votes(self, radii: np.ndarray) -> np.ndarray:
        """Return (2, ROWS, COLUMNS) votes for and against hair on each ray, sampled at these radii."""
        shares, behind = self.read(self.rays.at(radii))
        hair, own, other = np.moveaxis(shares[..., :3], -1, 0) * smoothstep(*FACING, self.facing) * (behind < BEHIND_M)
        rim = smoothstep(*RIM, self.facing) * smoothstep(*FACING[::-1], self.facing) * self.known
        runs = smoothstep(*LEAST_RUN_M, self.run)
        absent = (other + rim * (1 - runs)) * ABSENT * (1 - self.rays.scalp)
        return np.array([hair + rim * runs, SKIN_OUTVOTES * own + absent])
