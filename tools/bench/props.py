"""Glasses, hats and hands, put on a head in a photo whose camera is known.

Each is laid out in the head's own space, so one seed gives the same prop in every photo of a person. The numbers are
ranges to draw from, in metres; they were chosen to span what people wear, and not measured.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from blender_facefit.core.geometry.camera import Camera, pixels_per_metre, rotation_matrix
from blender_facefit.core.geometry.mesh import smoothstep, unit, vertex_normals
from blender_facefit.core.geometry.raster import render
from blender_facefit.core.model.morphable import MorphableModel
from blender_facefit.core.values.landmarks import IRISES

FINE = 3  # wires are drawn at this many times the resolution
FRAME_COLOURS = np.array([[15, 15, 17], [15, 15, 17], [60, 35, 20], [90, 85, 85], [175, 175, 180], [185, 150, 95]])


@dataclass
class Stage:
    """A photo that props are painted onto, and where they and their shadows have landed."""

    model: MorphableModel
    vertices: np.ndarray
    camera: Camera
    pixels: np.ndarray  # (h, w, 3) float32, from 0 to 255

    def __post_init__(self) -> None:
        self.size = self.pixels.shape[1], self.pixels.shape[0]
        raster = render(self.vertices, self.model.triangles, self.camera, self.size)
        self.depths = raster.image(raster.depth, np.inf)
        self.scale = pixels_per_metre(self.camera)
        self.eyes = self.model.landmarks.at(self.vertices, self.model.triangles)[IRISES[:, 0]].mean(0)
        self.glasses, self.things = np.zeros((2, *self.depths.shape), np.float32)

    def blur(self, image: np.ndarray, metres: float) -> np.ndarray:
        return cv2.GaussianBlur(image, (0, 0), max(metres * self.scale, 0.3))

    def noise(self, random: Generator, metres: float) -> np.ndarray:
        cells = np.maximum(np.array(self.depths.shape) / (metres * self.scale), 2).astype(int)
        own = np.random.default_rng(random.integers(2**31))  # so that later draws do not depend on the photo's size
        return cv2.resize(own.standard_normal(cells, np.float32), self.size, interpolation=cv2.INTER_CUBIC)

    def colour_at(self, offset: np.ndarray) -> np.ndarray:
        """Of the face, at this offset from between the eyes, on the side that is turned to the camera."""
        column, row = self.camera.project(self.eyes + offset * [np.copysign(1, self.camera.position[0]), 1, 1]).astype(
            int
        )
        return self.blur(self.pixels, 0.003)[row, column]

    def paint(self, colours: np.ndarray, cover: np.ndarray) -> None:
        self.pixels += cover[..., None] * (colours - self.pixels)

    def shade(self, cover: np.ndarray, shift_m: np.ndarray, blur_m: float, strength: float) -> np.ndarray:
        """Cast the shadow of `cover` on the head, and give its depth."""
        moved = cv2.warpAffine(cover, np.c_[np.eye(2), shift_m * self.scale], self.size)
        shadow = strength * self.blur(moved, blur_m) * np.isfinite(self.depths)
        self.pixels *= 1 - shadow[..., None] * np.array([0.85, 1, 1.05], np.float32)
        return shadow

    def put(self, colours: np.ndarray, cover: np.ndarray, random: Generator) -> None:
        """Something solid, with its shadow."""
        shift = random.uniform([-0.008, 0], [0.008, 0.015])
        self.shade(cover, shift, random.uniform(0.002, 0.008), random.uniform(0, 0.45))
        self.paint(colours, self.blur(cover, random.uniform(0.0003, 0.0009)))
        self.things = np.maximum(self.things, cover)

    def wire(self, points: np.ndarray, widths_m: np.ndarray | float) -> np.ndarray:
        """How far a line through the points covers each pixel, where the head does not hide it."""
        pixels, canvas = self.camera.project(points), np.zeros(FINE * np.array(self.depths.shape), np.uint8)
        columns, rows = pixels.astype(int).clip(0, np.array(self.size) - 1).T
        shown = self.camera.depth(points) < self.depths[rows, columns] + 0.006
        widths = np.maximum(np.broadcast_to(widths_m, len(points)) * self.scale * FINE, 1).round().astype(int)
        ends = (pixels * FINE).round().astype(int).tolist()
        for index in np.flatnonzero(shown[:-1] & shown[1:]):
            cv2.line(canvas, ends[index], ends[index + 1], (255,), int(widths[index]))
        return cv2.resize(canvas, self.size, interpolation=cv2.INTER_AREA) / np.float32(255)

    def solid(self, vertices: np.ndarray, triangles: np.ndarray, random: Generator) -> tuple[np.ndarray, np.ndarray]:
        """The cover and the shading of a two-sided mesh, where the head does not hide it."""
        both = np.vstack([triangles, triangles[:, ::-1]])
        raster = render(vertices, both, self.camera, self.size)
        lamp = unit(random.normal([0, 0.6, 1], 0.4)) @ self.camera.rotation
        light = raster.interpolate((0.45 + 0.65 * np.abs(vertex_normals(vertices, triangles) @ lamp))[both][..., None])
        return (raster.image(raster.depth, np.inf) < self.depths).astype(np.float32), raster.image(light, 0.7)


def _rim(random: Generator) -> tuple[np.ndarray, np.ndarray]:
    """(N, 2) a lens's outline about the middle of the eyes, and how high on it each point is, from -1 to 1."""
    turn, power = np.linspace(0, 2 * np.pi, 48), 2 / random.uniform(2, 5)
    x, y = (np.sign(wave) * np.abs(wave) ** power for wave in (np.cos(turn), np.sin(turn)))
    half = random.uniform([0.021, 0.012], [0.028, 0.023])
    across = half[0] * x * (1 + random.uniform(0, 0.15) * y) + half[0] + random.uniform(0.007, 0.011)
    return np.c_[across, half[1] * (y + random.uniform(-0.1, 0.15) * x) - random.uniform(0, 0.009)], y


def _lenses(stage: Stage, rims: list[np.ndarray], random: Generator, dark: bool) -> None:
    power, tint, glare = random.uniform(0.88, 1.04), random.uniform(0, 0.12), random.uniform(-0.3, 0.6)
    gleam = smoothstep(0.7, 1.8, stage.noise(random, random.uniform(0.004, 0.015))) * max(glare, 0)
    gleam_colour, shade_colour = random.uniform(170, 255, 3), random.uniform(5, 60) * random.uniform(0.7, 1.3, 3)
    opacity = random.uniform(0.8, 1)
    for rim in rims:
        if (stage.camera.position - rim.mean(0)) @ [rim[:, 0].mean(), 0, 0.05] < 0:  # the far lens of a profile
            continue
        outline = stage.camera.project(rim)
        lens = cv2.fillPoly(np.zeros_like(stage.things), [outline.round().astype(np.int32)], (1,))
        placing = cv2.getRotationMatrix2D(outline.mean(0).tolist(), 0, power)
        stage.paint(cv2.warpAffine(stage.pixels, placing, stage.size) * (1 - tint), lens)
        if dark:
            stage.paint(shade_colour, opacity * lens)
            stage.things = np.maximum(stage.things, lens)
        stage.paint(gleam_colour, gleam * lens)
        stage.glasses = np.maximum(stage.glasses, smoothstep(0.1, 0.2, gleam * lens))


def put_on_glasses(stage: Stage, random: Generator, dark: bool = False) -> None:
    flat, height = _rim(random)
    bend, ahead = random.uniform(1, 3.5), random.uniform(0.016, 0.022)
    width = np.exp(random.uniform(np.log(0.0008), np.log(0.0055)))
    upper, lower = [(1, 1), (1, 1), (1, 1), (1, 0), (0, 0)][random.integers(5)]  # which halves have a rim
    widths = width * (1 + random.uniform(0, 0.5) * height)
    arm, ear = width * random.uniform(0.8, 1.8), random.uniform(-0.008, 0.004)
    top, skull = flat[:, 1].max() - random.uniform(0.003, 0.009), stage.vertices[stage.model.regions["scalp"] > 0.5]

    def placed(points: np.ndarray) -> np.ndarray:
        return stage.eyes + np.c_[points, ahead - bend * points[:, 0] ** 2]

    along = np.linspace(-1, 1, 9)
    bridge = np.c_[along * (flat[:, 0].min() + 0.001), top - 0.002 * along**2]
    frame, edges, rims = stage.wire(placed(bridge), max(width, 0.0014)), 0 * stage.things, []
    for side in (1, -1):
        rims.append(rim := placed(flat * [side, 1]))
        for half, framed in ((slice(0, 25), upper), (slice(23, None), lower)):
            if framed:
                frame = np.maximum(frame, stage.wire(rim[half], widths[half]))
            else:
                edges = np.maximum(edges, stage.wire(rim[half], 0.0009))
        hinge = placed(np.array([[side * (flat[:, 0].max() - 0.001), top], [side * (flat[:, 0].max() + 0.007), top]]))
        end = np.array([side * (np.abs(skull[:, 0]).max() + 0.001), stage.eyes[1] + ear, stage.eyes[2] - 0.095])
        frame = np.maximum(frame, stage.wire(np.vstack([hinge[0], np.linspace(hinge[1], end, 30)]), max(arm, 0.0014)))
        pad = stage.eyes + np.array([[side * 0.008, -0.002, 0.012], [side * 0.011, -0.011, 0.011]])
        edges = np.maximum(edges, stage.wire(pad, 0.0035) * (width < 0.002))

    shift, softness = random.uniform([-0.005, 0.001], [0.005, 0.011]), random.uniform(0.0005, 0.0025)
    shadow = stage.shade(np.maximum(frame, 0.6 * edges), shift, softness, random.uniform(0, 0.5))
    _lenses(stage, rims, random, dark)
    colour = FRAME_COLOURS[random.integers(len(FRAME_COLOURS))] * random.uniform(0.7, 1.2)
    colour = random.uniform(10, 220, 3) if random.random() < 0.15 else colour
    mottled = colour * np.exp(random.uniform(0.1, 0.5) * stage.noise(random, random.uniform(0.003, 0.015)))[..., None]
    shine = (frame - np.roll(frame, max(1, round(0.0007 * stage.scale)), 0)).clip(0) * stage.noise(random, 0.01).clip(0)
    stage.paint(np.full(3, random.choice([40, 110, 230])), random.uniform(0.25, 0.6) * stage.blur(edges, 0.0003))
    opacity = min(random.uniform(0.6, 2.5), 1)
    stage.paint((mottled + random.uniform(0, 130) * shine[..., None]).clip(0, 255), opacity * stage.blur(frame, 0.0003))
    marked = [stage.glasses, smoothstep(0.05, 0.4, np.maximum(frame, edges)), smoothstep(0.06, 0.11, shadow)]
    stage.glasses = np.maximum.reduce(marked)


def _sheet(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mesh of a (rows, columns, 3) grid of points."""
    index = np.arange(grid.shape[0] * grid.shape[1]).reshape(grid.shape[:2])
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return grid.reshape(-1, 3), np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)


def put_on_hat(stage: Stage, cloth: np.ndarray, random: Generator) -> None:
    """A cap, a hat with a brim or a knitted one. `cloth` is a colour, or an image of the photo's size."""
    skull = stage.vertices[stage.model.regions["scalp"] > 0.5]
    low, high = skull.min(0), skull.max(0)
    radii = (high - low) / 2 + random.uniform(0.006, 0.02)
    middle = np.array([0, stage.eyes[1] + random.uniform(0.015, 0.04), (low[2] + high[2]) / 2 + 0.004])
    turn, rise = np.linspace(-np.pi, np.pi, 49), np.linspace(0, np.pi / 2, 12)[:, None]
    ring, flat = np.stack([radii[0] * np.sin(turn), 0 * turn, radii[2] * np.cos(turn)], -1), random.uniform(0.4, 1)
    height = high[1] - middle[1] + random.uniform(0.02, 0.06)
    crown = (np.cos(rise).clip(0) ** flat)[..., None] * ring + np.sin(rise)[..., None] * [0, height, 0]
    reach = [smoothstep(1.3, 0.2, np.abs(turn)) ** 0.6, np.ones_like(turn), np.full_like(turn, 0.02)][
        random.integers(3)
    ]
    reach = reach * random.uniform(0.04, 0.08) * np.linspace(1, 0, 4, endpoint=False)[:, None]
    brim = ring + reach[..., None] * (unit(ring) + np.array([0, random.uniform(-0.3, 0.2), 0]))
    vertices, triangles = _sheet(np.concatenate([brim, crown]))
    tilt = rotation_matrix(random.uniform([-0.35, -0.2, -0.12], [-0.05, 0.2, 0.12]))
    cover, light = stage.solid(middle + vertices @ tilt.T, triangles, random)
    stage.put((cloth * light).clip(0, 255), cover, random)


def _tube(start: np.ndarray, end: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    axis = unit(end - start)
    across = unit(np.cross(axis, [0.1, 0.2, 1]))
    turn, cap = np.linspace(0, 2 * np.pi, 13)[:, None], np.linspace(-np.pi / 2, np.pi / 2, 10)[:, None, None]
    ring = np.cos(turn) * across + np.sin(turn) * np.cross(axis, across)
    return _sheet(np.where(cap < 0, start, end) + radius * (np.cos(cap) * ring + np.sin(cap) * axis))


def raise_hand(stage: Stage, skin: np.ndarray, random: Generator) -> None:
    """Four fingers and the back of a hand, over one cheek and the chin. `skin` is its colour."""
    side = random.choice([-1, 1])
    wrist, parts = stage.eyes + np.array([side * 0.075, -0.21, 0.03]), []
    for finger, length in enumerate((0.9, 1, 0.95, 0.8)):
        tip = stage.eyes + np.array([side * (0.012 + 0.018 * finger), -0.065 + 0.009 * finger, 0.034 - 0.009 * finger])
        parts.append(
            _tube(wrist + np.array([side * 0.012 * (finger - 2), 0, 0]), wrist + length * (tip - wrist), 0.0085)
        )
    parts.append(_tube(wrist - [0, 0.06, 0], wrist + np.array([-side * 0.012, 0.045, -0.012]), 0.033))
    starts = np.cumsum([0, *(len(points) for points, _ in parts)])
    triangles = np.vstack([faces + start for (_, faces), start in zip(parts, starts)])
    cover, light = stage.solid(np.vstack([points for points, _ in parts]), triangles, random)
    stage.put((skin * light * np.exp(0.03 * stage.noise(random, 0.004))[..., None]).clip(0, 255), cover, random)


def hold_up_microphone(stage: Stage, cloth: np.ndarray, random: Generator) -> None:
    tip = stage.eyes + random.uniform([-0.06, -0.13, 0.05], [0.06, -0.07, 0.09])
    away = unit(random.normal([0, -1, 0.2], [0.6, 0.2, 0.2]))
    for end, radius in (
        (tip + 0.2 * away, random.uniform(0.003, 0.014)),
        (tip + 0.01 * away, random.uniform(0.008, 0.028)),
    ):
        cover, light = stage.solid(*_tube(tip, end, radius), random)
        stage.put((cloth * light**2).clip(0, 255), cover, random)
