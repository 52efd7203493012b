"""Turns a studio portrait into an everyday one: things in the way, paint, other light, another place and camera.

The numbers are chances and ranges to draw from. They were chosen to be wider than real photos, and not measured.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from blender_facefit.core.geometry.mesh import smoothstep
from blender_facefit.core.model.morphable import MorphableModel
from blender_facefit.core.nets.parts import SIDE
from blender_facefit.core.values.observation import Label
from tools.bench import props
from tools.bench.props import Stage
from tools.train.parts.labels import UNKNOWN, wears
from tools.train.parts.portraits import Portrait

SQUARE = (SIDE, SIDE)
FACE = [Label.SKIN, Label.LIPS, Label.BROWS, Label.BEARD, Label.EYES, Label.TEETH]


@dataclass(frozen=True)
class Chances:
    hat: float = 0.33
    paint: float = 0.15
    grey: float = 0.07


class Wardrobe:
    def __init__(self, model: MorphableModel, portraits: Sequence[Portrait], hands: Path) -> None:
        self.model, self.portraits, self.hands = model, portraits, sorted(hands.glob("Dataset/*/*.JPG"))

    def dress(
        self, portrait: Portrait, labels: np.ndarray, chances: Chances, random: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        stage, labels = (
            Stage(self.model, portrait.vertices, portrait.camera, portrait.pixels.astype("f4")),
            labels.copy(),
        )
        skin = np.median(stage.pixels[labels == Label.SKIN], axis=0)
        if random.random() < 0.45:
            stage.paint(self._scenery(stage, random), stage.blur((labels == Label.BACKGROUND).astype("f4"), 0.0008))
        if random.random() < chances.paint:
            _paint_face(stage, np.isin(labels, [Label.SKIN, Label.LIPS, Label.NECK]), skin, random)
        if random.random() < 0.2 and (labels == Label.HAIR).any():
            labels[_let_down_hair(stage, np.median(stage.pixels[labels == Label.HAIR], axis=0), random)] = Label.HAIR
        if random.random() < 0.07:
            self._hood(stage, labels, random)
        elif random.random() < chances.hat:
            props.put_on_hat(stage, self._cloth(stage, random), random)
        behind = stage.things.copy()
        if random.random() < 0.6 and not wears(portrait, "glasses"):
            props.put_on_glasses(stage, random, dark=random.random() < 0.12)
        stage.things, behind = 0 * behind, stage.things
        if random.random() < 0.22:
            self._hand(stage, skin, random)
        elif random.random() < 0.05:
            props.raise_hand(stage, skin, random)
        if random.random() < 0.15:
            props.hold_up_microphone(stage, self._cloth(stage, random), random)
        if random.random() < 0.1:  # a mask, a scarf, a cup
            middle = stage.camera.project(stage.eyes + random.uniform([-0.03, -0.13, 0.02], [0.03, -0.08, 0.02]))
            corners = middle + random.uniform(-1, 1, (9, 2)) * random.uniform(0.04, 0.09, 2) * stage.scale
            cover = cv2.fillPoly(0 * behind, [cv2.convexHull(corners.astype(np.int32))], (1,))
            stage.put(self._cloth(stage, random), (stage.blur(cover, 0.006) > 0.5).astype("f4"), random)
        labels[cv2.dilate(stage.glasses, np.ones((2, 2))) > 0.4] = Label.GLASSES
        labels[np.maximum(behind, stage.things) > 0.5] = Label.THING
        return _photograph(stage, labels, chances.grey, random)

    def _scrap(self, random: Generator) -> np.ndarray:
        """A corner of some portrait, enlarged: a flag, a wall, a jacket."""
        side, other = random.integers(50, 130), self.portraits[random.integers(len(self.portraits))]
        top, left = random.choice([40, SIDE - side]), random.choice([30, SIDE - side - 30])
        return cv2.resize(np.rot90(other.pixels[top:, left:][:side, :side], random.integers(4)), SQUARE).astype("f4")

    def _scenery(self, stage: Stage, random: Generator) -> np.ndarray:
        image = self._scrap(random)[..., random.permutation(3)]
        for _ in range(random.integers(1, 5)):
            blots = smoothstep(0, random.uniform(0.1, 2), stage.noise(random, np.exp(random.uniform(-5, -2))))
            image += blots[..., None] * (random.uniform(0, 1, 3) * random.uniform(20, 255) - image)
        return image

    def _cloth(self, stage: Stage, random: Generator) -> np.ndarray:
        def colour() -> np.ndarray:
            return (random.uniform(0.1, 1) ** 1.5 * 255 * (1 - random.uniform(0, 0.9) * random.random(3))).astype("f4")

        cloth = self._scrap(random) if random.random() < 0.25 else np.full_like(stage.pixels, colour())
        rows, columns = np.mgrid[:SIDE, :SIDE].astype("f4")
        angle = random.choice([0, np.pi / 2, random.uniform(0, np.pi)])
        along = np.cos(angle) * rows + np.sin(angle) * columns + 3 * stage.noise(random, 0.05)
        if random.random() < 0.4:
            pattern = np.sin(along / random.uniform(2, 25)) if random.random() < 0.6 else stage.noise(random, 0.015)
            cloth[pattern > random.uniform(0, 0.9)] = colour()
        weave = random.uniform(0, 0.12) * stage.noise(random, 0.002) + random.uniform(0, 0.15) * stage.noise(
            random, 0.025
        )
        weave += max(random.uniform(-0.2, 0.2), 0) * np.sin(along / random.uniform(0.6, 1.6))
        return (cloth * np.exp(weave)[..., None]).clip(0, 255).astype("f4")

    def _hood(self, stage: Stage, labels: np.ndarray, random: Generator) -> None:
        head = np.isin(labels, [*FACE, Label.HAIR, Label.EARS, Label.NECK, UNKNOWN]).astype("f4")
        turn = np.linspace(0, 2 * np.pi, 40)[:, None]
        radii = random.uniform([0.055, 0.07], [0.068, 0.09])
        ring = stage.eyes + np.hstack(
            [radii[0] * np.cos(turn), radii[1] * np.sin(turn) - 0.032, -0.03 * np.cos(turn) ** 2]
        )
        hull = cv2.convexHull(
            stage.camera.project(np.vstack([ring, stage.eyes + np.array([0, -0.04, 0.05])])).astype("i4")
        )
        cover = cv2.fillPoly((stage.blur(head, 0.012) > 0.25).astype("f4"), [hull], (0,))
        stage.put(self._cloth(stage, random), cover, random)

    def _hand(self, stage: Stage, skin: np.ndarray, random: Generator) -> None:
        photo = cv2.resize(cv2.imread(str(self.hands[random.integers(len(self.hands))]))[..., ::-1], (200, 200)).astype(
            "f4"
        )
        warmth = (photo[..., 0] - photo[..., 2]) / (photo[..., 0] + 20)
        cover = cv2.erode(cv2.medianBlur((warmth > np.quantile(warmth, 0.97) / 2).astype("f4"), 5), np.ones((3, 3)))
        if not 0.08 < cover.mean() < 0.4:
            return
        photo = photo * (skin * random.uniform(0.85, 1.1) / np.median(photo[cover > 0], axis=0)).astype("f4")
        placing = cv2.getRotationMatrix2D(
            (100, 100), random.normal(0, 40), random.uniform(0.2, 0.28) * stage.scale / 200
        )
        placing[:, 2] = (
            placing[:, 2] + stage.camera.project(stage.eyes + random.uniform([-0.09, -0.17, 0], [0.09, -0.05, 0])) - 100
        )
        flip = slice(None, None, random.choice([-1, 1]))
        photo, cover = (cv2.warpAffine(image[:, flip], placing, SQUARE) for image in (photo, cover))
        stage.put((photo * np.exp(0.025 * stage.noise(random, 0.0015))[..., None]).clip(0, 255), cover, random)


def _paint_face(stage: Stage, skin_at: np.ndarray, skin: np.ndarray, random: Generator) -> None:
    """Paint keeps the skin's own shading."""
    for _ in range(random.integers(2, 7)):
        start, cover = random.uniform([0, -0.1, 0], [0.055, 0.05, 0]), np.zeros(SQUARE, np.float32)
        start = np.array([0.033, 0.003, 0]) if random.random() < 0.2 else start
        end, width = (
            start + random.normal(0, 1, 3) * random.choice([0.006, 0.03]) * [0.6, 1, 0],
            np.exp(random.uniform(-5.5, -3.2)),
        )
        for side in (1, -1)[: random.choice([1, 2, 2])]:
            ends = stage.camera.project(stage.eyes + np.array([start, end]) * [side, 1, 1]).astype(int).tolist()
            cv2.line(cover, ends[0], ends[1], (1,), max(round(width * stage.scale), 1))
        cover = stage.blur(cover, 0.002) + 0.1 * stage.noise(random, 0.003)
        colours = (
            random.uniform(5, 255, 3)
            * random.uniform(0.3, 1)
            * (stage.pixels.mean(-1, keepdims=True).clip(0) / skin.mean()) ** 0.8
        )
        stage.paint(colours.clip(0, 255), smoothstep(0.4, 0.6, cover) * skin_at * random.uniform(0.6, 1))


def _let_down_hair(stage: Stage, colour: np.ndarray, random: Generator) -> np.ndarray:
    cover, along = np.zeros(SQUARE, np.float32), np.linspace(0, 1, 14)[:, None]
    for _ in range(random.integers(1, 4)):
        root = random.uniform([-0.05, 0.06, 0.02], [0.05, 0.08, 0.02])
        fall, curl = random.uniform([-0.03, -0.18, 0], [0.03, -0.04, 0]), random.uniform(-0.04, 0.04) * np.eye(3)[0]
        lock = np.zeros_like(cover)
        for _ in range(random.integers(4, 18)):
            line = root + random.normal(0, 0.002, 3) + along * fall * random.uniform(0.7, 1.1, 3) + along**2 * curl
            lock += 0.45 * stage.wire(stage.eyes + line, 0.0005)
        cover = np.maximum(cover, lock.clip(0, 0.95))
    stage.paint(colour * np.exp(0.2 * stage.noise(random, 0.004))[..., None], cover)
    return cv2.dilate(cover, np.ones((2, 2))) > 0.25


def _photograph(
    stage: Stage, labels: np.ndarray, grey_chance: float, random: Generator
) -> tuple[np.ndarray, np.ndarray]:
    light = random.uniform(0, 0.3) * stage.noise(random, 0.15)
    if random.random() < 0.25:  # the sun's hard shadows
        light -= random.uniform(0.2, 0.7) * (smoothstep(0, random.uniform(0.05, 0.4), stage.noise(random, 0.08)) - 0.4)
    cast = random.normal(0, 0.07) * np.array([1, 0, -1.3]) + random.normal(0, 0.03, 3) + random.uniform(-0.35, 0.2)
    image = (stage.pixels / 255 * np.exp(light[..., None] + cast)).clip(0, 1).astype("f4") ** random.uniform(0.75, 1.4)
    grey = image.mean(-1, keepdims=True)
    image = grey + (random.uniform(0.6, 1.3) if random.random() < 1 - grey_chance else 0) * (image - grey)
    placing = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), random.normal(0, 10), np.exp(random.normal(0.03, 0.15)))
    placing[:, 2] = placing[:, 2] + random.normal(0, 16, 2)
    flip = slice(None, None, random.choice([-1, 1]))
    image = cv2.warpAffine(image, placing, SQUARE, flags=cv2.INTER_CUBIC)[:, flip]
    labels = cv2.warpAffine(labels, placing, SQUARE, flags=cv2.INTER_NEAREST)[:, flip]
    if random.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), random.uniform(0.4, 1.4))
    image = (
        (255 * (image + random.uniform(0, 0.02) * random.standard_normal(image.shape, "f4"))).clip(0, 255).astype("u1")
    )
    saved = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(50, 96))])[1]
    return cv2.imdecode(saved, cv2.IMREAD_COLOR), np.ascontiguousarray(labels)
