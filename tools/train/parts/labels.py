"""A label for each pixel of the portraits, grown from a few sure patches, the landmarks and the photo's own colours.

`seeds.npz` is model-labelled. DINOv2's features of all the portraits were put in 144 clusters, and a model that looked
at samples of each named those that show one thing alone. It also listed who wears glasses, a hat or a beard, and who
keeps their mouth shut.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy.special import softmax

from blender_facefit.core.geometry.mesh import smoothstep
from blender_facefit.core.geometry.raster import render
from blender_facefit.core.model.morphable import MorphableModel
from blender_facefit.core.nets.dino import PATCHES
from blender_facefit.core.nets.parts import SIDE
from blender_facefit.core.values.landmarks import BROWS, EYE_RINGS, INNER_LIPS, NOSE_BASE, OUTER_LIPS, OVAL
from blender_facefit.core.values.observation import Label
from tools.train.parts.portraits import Portrait

SEEDS = dict(np.load(Path(__file__).with_name("seeds.npz")))
UNKNOWN = 255
BROAD = np.array([Label.BACKGROUND, Label.SKIN, Label.HAIR, Label.CLOTHES], np.uint8)
HALF = SIDE // 2
MOUSTACHE, CHIN = [165, 167, 393, 391, 92, 322], [175, 171, 396, 199, 140, 369]
CHEEKS, FOREHEAD = [50, 280, 117, 346, 195, 4], [9, 108, 337]
LEAST_BEARD = 0.5
PARTED = 0.045  # of the way between the eyes' outer corners


def wears(portrait: Portrait, what: str) -> bool:
    return portrait.name in SEEDS[what]


def has_parted_lips(portrait: Portrait) -> bool:
    """The landmarks part many shut lips, which the net must not learn."""
    marks = portrait.landmarks
    if marks is None or "neutral" in portrait.name or portrait.name in SEEDS["solemn"]:
        return False
    return bool(np.linalg.norm(marks[13] - marks[14]) > PARTED * np.linalg.norm(marks[33] - marks[263]))


def _regression(features: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(WIDTH + 1, classes) softmax weights, by gradient descent with momentum."""
    design, wanted = _with_bias(features), np.eye(classes.max() + 1, dtype=np.float32)[classes]
    balance = (wanted @ wanted.mean(0) ** -0.5)[:, None] / len(design)
    weights = speed = np.zeros((design.shape[1], wanted.shape[1]), np.float32)
    for _ in range(150):
        speed = 0.9 * speed + design.T @ (balance * (softmax(design @ weights, 1) - wanted)) + 1e-3 * weights
        weights = weights - 0.3 * speed
    return weights


def _with_bias(features: np.ndarray) -> np.ndarray:
    return np.concatenate([features.astype(np.float32) / 16, np.ones((*features.shape[:-1], 1), np.float32)], -1)


def _patches_at(portrait: Portrait, landmarks: list[int]) -> np.ndarray:
    assert portrait.landmarks is not None
    columns, rows = (portrait.landmarks[landmarks] * PATCHES / SIDE).astype(int).clip(0, PATCHES - 1).T
    return portrait.features[rows, columns]


class Labeller:
    def __init__(self, model: MorphableModel, portraits: Sequence[Portrait]) -> None:
        self.model, seeds = model, dict(zip(SEEDS["names"], SEEDS["patches"]))
        features = np.concatenate([p.features.reshape(PATCHES**2, -1)[n % 3 :: 3] for n, p in enumerate(portraits)])
        labels = np.concatenate([seeds[p.name].ravel()[n % 3 :: 3] for n, p in enumerate(portraits)])
        broad = np.where(np.isin(labels, [Label.EARS, Label.NECK]), Label.SKIN, labels)
        self.broad = _regression(features[broad != UNKNOWN], np.searchsorted(BROAD, broad[broad != UNKNOWN]))
        skin = broad == Label.SKIN
        self.ears = _regression(features[skin], (labels[skin] == Label.EARS).astype(int))
        bearded, shaven = [], []
        for portrait in (portrait for portrait in portraits if portrait.landmarks is not None):
            shaven.append(_patches_at(portrait, CHEEKS + FOREHEAD))
            if wears(portrait, "moustache"):
                bearded.append(_patches_at(portrait, MOUSTACHE + CHIN * wears(portrait, "beard")))
            elif not wears(portrait, "stubble"):
                shaven.append(_patches_at(portrait, MOUSTACHE + CHIN + [172, 397, 214, 434]))
        sides = np.concatenate(shaven), np.concatenate(bearded)
        self.beard = _regression(np.concatenate(sides), np.repeat([0, 1], [len(side) for side in sides]))

    def __call__(self, portrait: Portrait) -> np.ndarray:
        """(SIDE, SIDE) uint8."""
        small = cv2.resize(portrait.pixels, (HALF, HALF), interpolation=cv2.INTER_AREA)

        def chances(weights: np.ndarray) -> np.ndarray:
            return cv2.resize(softmax(_with_bias(portrait.features) @ weights, -1), (HALF, HALF))

        def snapped(values: np.ndarray) -> np.ndarray:
            return cv2.ximgproc.guidedFilter(small, values.astype(np.float32), 3, 60)

        model, marks = self.model, portrait.landmarks
        raster = render(portrait.vertices, model.triangles, portrait.camera.cropped(np.zeros(2), 0.5), (HALF, HALF))
        zones = np.c_[*(model.regions[name] for name in ("face", "ears", "neck")), model.mean[:, 1:]]
        face, ears, neck, height, _ = np.moveaxis(raster.image(raster.interpolate(zones[model.triangles])), -1, 0)
        face = face > 0.5 if marks is None else _polygon(marks[OVAL] / 2, HALF) | (face > 0.5)
        nose = model.landmarks.at(model.mean, model.triangles)[NOSE_BASE, 1]
        inner = cv2.erode(face.view(np.uint8), np.ones((7, 7))) > 0
        prior = chances(self.broad)
        prior[inner] *= [0, 1, 0.5, 0]
        prior[inner & (height < 0.01), 1] += 1
        prior = (prior + 1e-4) / (prior + 1e-4).sum(-1, keepdims=True)
        belief = prior
        for _ in range(3):
            belief = (cv2.GaussianBlur(prior, (0, 0), 1.5) + 0.003) * _colour_likelihood(small, belief, portrait)
            belief = snapped(belief / belief.sum(-1, keepdims=True)).clip(1e-6)
        labels = BROAD[cv2.resize(belief, (SIDE, SIDE)).argmax(-1)]

        def large(values: np.ndarray) -> np.ndarray:
            return cv2.resize(values.astype(np.float32), (SIDE, SIDE))

        beside = (labels == Label.SKIN) & (large(face) < 0.5)
        near_ears = cv2.GaussianBlur(ears, (0, 0), 4)
        from_eyes = np.arange(SIDE)[:, None] - portrait.camera.project(np.array([0, -0.015, 0.02]))[1]
        labels[beside & (from_eyes > 0)] = Label.NECK
        on_ear = snapped(chances(self.ears)[..., 1] + 1.3 * near_ears - 0.5 * neck)
        labels[(labels != Label.HAIR) & beside & (large(on_ear) > 0.5)] = Label.EARS
        lower = cv2.dilate((face & (height < nose + 0.012)).view(np.uint8), np.ones((5, 5))) > 0
        if wears(portrait, "moustache"):
            hairy = large(snapped(chances(self.beard)[..., 1]) * lower) > LEAST_BEARD
            labels[hairy & (labels != Label.BACKGROUND) & (labels != Label.CLOTHES)] = Label.BEARD
        elif wears(portrait, "stubble"):
            labels[large(lower & (chances(self.beard)[..., 1] > 0.2)) > 0.5] = UNKNOWN
        self._draw_features(portrait, labels)
        if wears(portrait, "hat"):
            labels[np.isin(labels, [Label.HAIR, Label.CLOTHES, Label.BACKGROUND]) & (from_eyes < 0)] = UNKNOWN
        labels[~portrait.within] = Label.BACKGROUND
        return labels

    def _draw_features(self, portrait: Portrait, labels: np.ndarray) -> None:
        on_head = self.model.landmarks.at(portrait.vertices, self.model.triangles)
        marks = portrait.camera.project(on_head) if portrait.landmarks is None else portrait.landmarks
        sides = [0, 1] if portrait.landmarks is not None else [int(portrait.camera.position[0] > 0)]
        own = (labels == Label.SKIN) | (labels == Label.BEARD) | (labels == UNKNOWN)
        rings = [(Label.LIPS, OUTER_LIPS), *((Label.BROWS, BROWS[side]) for side in sides)]
        rings += [(Label.EYES, EYE_RINGS[side]) for side in sides]
        if has_parted_lips(portrait):
            rings.append((Label.TEETH, INNER_LIPS))
        for label, ring in rings:
            labels[_polygon(marks[ring], SIDE) & own] = label
        if wears(portrait, "glasses"):
            middle = on_head[EYE_RINGS.ravel()].mean(0)
            box = middle + np.array([[x, y, z] for x in (-0.08, 0.08) for y in (-0.036, 0.022) for z in (-0.06, 0.02)])
            labels[_polygon(cv2.convexHull(portrait.camera.project(box).astype(np.float32))[:, 0], SIDE)] = UNKNOWN


def _polygon(points: np.ndarray, side: int) -> np.ndarray:
    corners = np.round((points - 0.5) * 16).astype(np.int32)
    return cv2.fillPoly(np.zeros((side, side), np.uint8), [corners], (1,), shift=4) > 0


def _colour_likelihood(pixels: np.ndarray, belief: np.ndarray, portrait: Portrait) -> np.ndarray:
    """For each class, how common each pixel's colour is among the sure pixels of that class nearby."""
    colours = cv2.cvtColor(cv2.GaussianBlur(pixels, (0, 0), 0.6), cv2.COLOR_RGB2LAB).astype(np.float32) * [0.6, 1, 1]
    colours = colours.reshape(-1, 3).astype(np.float32)
    cv2.setRNGSeed(0)
    stop = (cv2.TERM_CRITERIA_MAX_ITER, 5, 0)
    centres = cv2.kmeans(colours[::17], 24, None, stop, 1, cv2.KMEANS_PP_CENTERS)[2]  # type: ignore[call-overload]
    shares = softmax((2 * colours @ centres.T - (centres**2).sum(1)) / np.float32(50), 1).reshape(HALF, HALF, -1)
    sure = smoothstep(0.7, 0.98, belief) * portrait.within[::2, ::2, None]
    likelihoods = []
    for weights in np.moveaxis(sure, -1, 0).astype(np.float32):
        counts = cv2.resize(shares * weights[..., None], (14, 14), interpolation=cv2.INTER_AREA)
        counts = cv2.GaussianBlur(counts, (0, 0), 1.2) + 0.1 * counts.mean((0, 1)) + 1e-6
        likelihoods.append((cv2.resize(counts / counts.sum(-1, keepdims=True), (HALF, HALF)) * shares).sum(-1))
    return np.dstack(likelihoods) + 0.002
