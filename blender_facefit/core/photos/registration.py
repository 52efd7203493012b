"""Finds where a photo's earlier version lies in its present one, after a crop, a resize or a retouch."""

from __future__ import annotations

import cv2
import numpy as np

from ..values.delivery import BACKDROP, Registration, StandIn

SAME_LEVELS = 3  # the mean difference, of 255, that JPEG compression and a small retouch stay under
BACKDROP_LEVELS = 4  # JPEG moves a flat grey by less than this
FEATURES, RATIO = 3000, 0.75  # SIFT's keypoints in each picture, and the limit of Lowe's ratio test
INLIER_PX, LEAST_INLIERS, LEAST_SHARE = 1.5, 12, 0.5
MOST_TURN_RAD = 0.005  # a pose and a mask can follow a crop, but not a turn


def register(old: StandIn, new: StandIn) -> Registration | None:
    """Return the transform between two versions of a photo, or None if they differ. `old` may be cut out or empty."""
    identity = Registration(np.zeros(2), 1.0) if old.size == new.size else None
    if not (old.jpeg and new.jpeg):
        return identity
    before, after = (cv2.imdecode(np.frombuffer(each.jpeg, np.uint8), cv2.IMREAD_GRAYSCALE) for each in (old, new))
    if identity and before.shape == after.shape:
        shown = cv2.absdiff(before, np.full_like(before, BACKDROP)) > BACKDROP_LEVELS
        if np.minimum(cv2.absdiff(before, after), 10 * SAME_LEVELS)[shown].sum() <= SAME_LEVELS * shown.sum():
            return identity
    if (similarity := _similarity(before, after)) is None:
        return None
    into_old, into_new = (max(each.size) / max(grey.shape) for each, grey in ((old, before), (new, after)))
    scale = float(np.hypot(*similarity[:, 0])) * into_new / into_old
    return Registration(-similarity[:, 2] * into_new / scale, scale)


def _similarity(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """Return the (2, 3) similarity from the first image's pixels to the second's, by RANSAC on SIFT matches."""
    sift = cv2.SIFT.create(FEATURES, enable_precise_upscale=True)
    (old_points, old_codes), (new_points, new_codes) = (
        sift.detectAndCompute(grey, np.ones_like(grey)) for grey in (before, after)
    )
    if min(len(old_points), len(new_points)) < LEAST_INLIERS:
        return None
    pairs = cv2.BFMatcher().knnMatch(old_codes, new_codes, k=2)
    good = [best for best, second in pairs if best.distance < RATIO * second.distance]
    if len(good) < LEAST_INLIERS:
        return None
    # OpenCV puts the first pixel's centre at 0, and FaceFit at 0.5.
    source = np.array([old_points[match.queryIdx].pt for match in good]) + 0.5
    target = np.array([new_points[match.trainIdx].pt for match in good]) + 0.5
    matrix, inliers = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=INLIER_PX)
    if matrix is None or inliers.sum() < max(LEAST_INLIERS, LEAST_SHARE * len(good)):
        return None
    return matrix if abs(np.arctan2(matrix[1, 0], matrix[0, 0])) < MOST_TURN_RAD else None
