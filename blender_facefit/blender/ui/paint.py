"""Drawing with the graphics card. Colours are sRGB with alpha."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

Colour = Sequence[float]
CIRCLE = np.exp(2j * np.pi * np.arange(24) / 24)[:, None].view(float)
IMAGE_SHADER = "IMAGE_SCENE_LINEAR_TO_REC709_SRGB" if bpy.app.version >= (5, 0) else "IMAGE"
QUAD = np.array([[0, 1, 2], [0, 2, 3]])


@contextmanager
def state(*, depth_test: str = "NONE", write_depth: bool = False) -> Iterator[None]:
    gpu.state.blend_set("ALPHA")
    gpu.state.depth_test_set(depth_test)
    gpu.state.depth_mask_set(write_depth)
    try:
        yield
    finally:
        gpu.state.blend_set("NONE")
        gpu.state.depth_test_set("NONE")
        gpu.state.depth_mask_set(False)


def triangles(points: np.ndarray, indices: np.ndarray, colour: Colour | np.ndarray) -> None:
    """`colour` is either one colour for all points, or one for each point."""
    _draw(gpu.shader.from_builtin("SMOOTH_COLOR"), "TRIS", points, indices, colour)


def lines(points: np.ndarray, indices: np.ndarray, colour: Colour | np.ndarray, width: float = 1) -> None:
    shader = gpu.shader.from_builtin("POLYLINE_SMOOTH_COLOR")
    shader.bind()
    shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
    shader.uniform_float("lineWidth", width * bpy.context.preferences.system.pixel_size)
    _draw(shader, "LINES", points, indices, colour)


def segments(starts: np.ndarray, ends: np.ndarray, colour: Colour, width: float = 1) -> None:
    lines(np.concatenate([starts, ends]), np.arange(2 * len(starts)).reshape(2, -1).T, colour, width)


def ring(centre: Sequence[float], radius: float, colour: Colour, width: float = 1) -> None:
    points = np.asarray(centre) + radius * CIRCLE
    segments(points, np.roll(points, 1, 0), colour, width)


def discs(centres: np.ndarray, radius: float, colour: Colour | np.ndarray) -> None:
    count = len(CIRCLE)
    fan = np.stack([np.zeros(count - 2, int), np.arange(1, count - 1), np.arange(2, count)], 1)
    colours = np.repeat(np.broadcast_to(colour, (len(centres), 4)), count, 0)
    points = (centres[:, None] + radius * CIRCLE).reshape(-1, 2)
    triangles(points, fan + count * np.arange(len(centres))[:, None, None], colours)


def boxes(bounds: np.ndarray, colour: Colour | np.ndarray) -> None:
    """Draw filled rectangles. Each row of `bounds` is left, top, right and bottom."""
    colours = np.repeat(np.broadcast_to(colour, (len(bounds), 4)), 4, 0)
    points = bounds[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2)
    triangles(points, QUAD + 4 * np.arange(len(bounds))[:, None, None], colours)


def image(picture: bpy.types.Image, size: Sequence[int]) -> None:
    """Draw the image from the origin to `size`, with y pointing down."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    shader = gpu.shader.from_builtin(IMAGE_SHADER)
    content = {"pos": (corners * size).tolist(), "texCoord": (corners * (1, -1) + (0, 1)).tolist()}
    shader.bind()
    shader.uniform_sampler("image", gpu.texture.from_image(picture))
    batch_for_shader(shader, "TRIS", content, indices=QUAD.tolist()).draw(shader)


def _draw(
    shader: gpu.types.GPUShader, kind: str, points: np.ndarray, indices: np.ndarray, colour: Colour | np.ndarray
) -> None:
    if not indices.size:
        return
    positions = np.zeros((len(points), 3), np.float32)
    positions[:, : points.shape[1]] = points
    content = {"pos": positions, "color": np.ascontiguousarray(np.broadcast_to(colour, (len(points), 4)), np.float32)}
    elements = np.ascontiguousarray(indices.reshape(-1, indices.shape[-1]), np.int32)
    batch_for_shader(shader, kind, content, indices=elements).draw(shader)
