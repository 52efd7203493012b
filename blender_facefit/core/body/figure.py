"""Shapes a body template by the sliders, and fits it to a head. Needs numpy alone.

The head is not changed. The sweater's collar is wrapped around its neck and is skinned as that skin is, so it covers
the head's lower rim in every pose and at every level of detail.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..geometry.mesh import smoothstep, unit
from ..model.morphable import MorphableModel, Part
from ..model.skeleton import HEAD, NECK, skeleton_of
from ..values.figure import Figure
from .humanoid import BONES
from .template import AGES, BUILDS, BodyTemplate

# The collar's profile: each ring's distance up the neck from the head's rim, and out from the skin.
COLLAR_M = ((-0.004, 0.007), (-0.002, 0.008), (0.006, 0.0065), (0.013, 0.0055), (0.0155, 0.003), (0.013, -0.004))
COLLAR_BLURS = 4
FIT_REACH_M = 0.16  # The sweater takes on the neck's shape within this distance of the neckline.
NECK_REACH_M = 0.06  # It follows the neck bone within this distance.
MOST_BONES = 4  # for a vertex, which is all that glTF's viewers and game engines use by default
BUILD_RANGE = 1.6  # The slider goes this far past MakeHuman's weight targets, which are mild.


@dataclass(frozen=True)
class Body:
    """A body in the head's model space."""

    vertices: np.ndarray  # (V, 3)
    bones: dict[str, np.ndarray]  # each bone's (2, 3) head and tail
    ground: np.ndarray  # (3,) the point between the soles


def dressed(template: BodyTemplate, model: MorphableModel, head: np.ndarray, figure: Figure) -> Body:
    """Return the body under a head with these (V, 3) vertices."""
    mix = _mix(figure)
    vertices, bones = (np.einsum("s,s...->...", mix, each) for each in (template.shapes, template.bones))
    collar = _collar(template, head)
    middle, sole = collar[0].mean(0), mix @ template.soles
    scale = (figure.height - (head[model.parts == Part.SKIN, 1].max() - middle[1])) / -sole
    vertices, bones = middle + scale * vertices, middle + scale * bones

    # Shepard's interpolation spreads the neckline's move over the shoulders.
    neckline = vertices[template.collar[0]]
    near = np.flatnonzero(np.linalg.norm(vertices - middle, axis=1) < 2 * FIT_REACH_M)
    distances = np.linalg.norm(vertices[near, None] - neckline, axis=2)
    shares = (distances + 1e-4) ** -3
    moves = np.einsum("vn,nc->vc", shares / shares.sum(1, keepdims=True), collar[0] - neckline)
    vertices[near] += moves * (1 - distances.min(1, keepdims=True) / FIT_REACH_M).clip(0) ** 2
    vertices[template.collar] = collar
    ground = np.array([bones[0, 0, 0], middle[1] + scale * sole, bones[0, 0, 2]])
    return Body(vertices.astype(np.float32), dict(zip(BONES, bones)), ground)


def skin_weights(template: BodyTemplate, model: MorphableModel) -> dict[str, np.ndarray]:
    """Return the (V,) weights of each bone that has any, the head's Neck and Head among them."""
    shape, skeleton = template.shapes.mean(0), skeleton_of(model)
    gaps = np.linalg.norm(shape[:, None] - shape[template.collar[0]], axis=2).min(1)
    neck, skull = smoothstep(NECK_REACH_M, 0, gaps), np.zeros(len(shape))
    on_head = 1 - skeleton.weights[skeleton.names.index(NECK), :, None]
    skull[template.collar] = _on_neck(template, model.mean, on_head)[..., 0]
    weights = np.vstack([template.weights * (1 - neck), neck - skull, skull])
    np.put_along_axis(weights, np.argsort(weights, 0)[:-MOST_BONES], 0, 0)
    weights /= weights.sum(0)
    return {name: row for name, row in zip((*BONES, NECK, HEAD), weights) if row.max() > 0.01}


def _mix(figure: Figure) -> np.ndarray:
    """Return the (S,) multilinear weights of the template's shapes."""
    old = np.interp(figure.age, list(AGES.values()), (0, 1))
    build = figure.build * (BUILD_RANGE if figure.build > 0 else 1)
    builds = [max(build * level, 0) if level else 1 - abs(build) for level in BUILDS.values()]
    return np.einsum("i,j,k->ijk", [1 - figure.sex, figure.sex], [1 - old, old], builds).ravel()


def _collar(template: BodyTemplate, head: np.ndarray) -> np.ndarray:
    """Return the collar's (R, N, 3) vertices."""
    skin = _on_neck(template, head, head)
    even = _blurred(skin)  # Cloth bridges the hollows between the neck's tendons.
    upwards = unit(even[3] - even[1])
    outwards = unit(np.cross(np.roll(even[2], 1, 0) - np.roll(even[2], -1, 0), upwards))
    proud = ((skin - even) * outwards).sum(2, keepdims=True).max(0, keepdims=True).clip(0)
    skin[:-1] = (even + outwards * _blurred(np.max([np.roll(proud, step, 1) for step in range(-2, 3)], 0)))[:-1]
    heights, offsets = np.transpose(COLLAR_M)[..., None, None]
    return skin + heights.clip(max=0) * upwards + offsets * outwards


def _blurred(rings: np.ndarray) -> np.ndarray:
    """Smooth (R, N, C) values around each ring."""
    for _ in range(COLLAR_BLURS):
        rings = (np.roll(rings, 1, 1) + 2 * rings + np.roll(rings, -1, 1)) / 4
    return rings


def _on_neck(template: BodyTemplate, head: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sample the head's (V, C) values at the skin under each of the collar's vertices, as (R, N, C)."""
    rings, heights = head[template.neck], [height for height, _ in COLLAR_M]
    lengths = np.cumsum(np.linalg.norm(np.diff(rings, axis=0, prepend=rings[:1]), axis=2), 0)
    columns = np.array(
        [
            [np.interp(heights, along, channel) for channel in values[column].T]
            for along, column in zip(lengths.T, template.neck.T)
        ]
    )
    have, wanted = _azimuths(rings[0]), _azimuths(template.shapes[:, template.collar[0]].mean(0))
    around = [[np.interp(wanted, have, channel, period=2 * np.pi) for channel in ring] for ring in columns.T]
    return np.transpose(around, (0, 2, 1))


def _azimuths(ring: np.ndarray) -> np.ndarray:
    x, _, z = (ring - (ring.min(0) + ring.max(0)) / 2).T
    return np.arctan2(x, z)
