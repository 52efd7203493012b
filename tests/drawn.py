"""Photos of a known head, with their true segmentation."""

import numpy as np

from blender_facefit.core.export.preview import MIDDLE, Framing, orbit
from blender_facefit.core.geometry.raster import render
from blender_facefit.core.imaging.lighting import to_srgb
from blender_facefit.core.model.auricles import auricles
from blender_facefit.core.texture.surface import Surface
from blender_facefit.core.values.job import Photo
from blender_facefit.core.values.observation import Crop, Label, Observation

SIDE, FRAMING = 600, Framing(MIDDLE, 0.42)
SKIN, FLUSH, DARK, WALL = np.array([0.45, 0.25, 0.17]), np.array([0, 0.15, 0.15]), 0.02, 200


def camera_at(turn):
    return orbit(turn, SIDE, framing=FRAMING)


def photographs(model, vertices, turns, things=()):
    """An observation from each turn. `things` are (vertices, triangles, label), and are dark."""
    ears = auricles(model)
    colours = SKIN * (1 - ears[:, None] * FLUSH) * Surface(model, vertices).transfer.sum(1, keepdims=True) ** 2
    labels = np.select([ears > 0.5, model.regions["neck"] > 0.5], [Label.EARS, Label.NECK], Label.SKIN)
    triangles = model.triangles
    for points, faces, label in things:
        triangles, vertices = np.vstack([triangles, faces + len(vertices)]), np.vstack([vertices, points])
        colours, labels = np.vstack([colours, np.full(points.shape, DARK)]), np.r_[labels, [label] * len(points)]
    observations = []
    for turn in turns:
        raster = render(vertices, triangles, camera_at(turn), (SIDE, SIDE))
        pixels = raster.image(to_srgb(raster.interpolate(colours[triangles])), WALL)
        parts = raster.image(labels[triangles[raster.triangles, 0]].astype(np.uint8))
        crop = Crop(pixels, np.zeros(2), 1.0, parts, raster.image(np.full(len(raster.pixels), 255, np.uint8)))
        observations.append(Observation(Photo(f"{turn}.png"), (SIDE, SIDE), crop, None))
    return observations
