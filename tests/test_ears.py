from dataclasses import replace

import numpy as np
import pytest
from blender_facefit.core.texture.ears import onto_ears

from blender_facefit.core.geometry.raster import render
from blender_facefit.core.imaging.lighting import to_srgb
from blender_facefit.core.output.preview import orbit
from blender_facefit.core.texture.shot import PIXEL_M, take_shot
from blender_facefit.core.texture.surface import Surface
from blender_facefit.core.values.job import Photo
from blender_facefit.core.values.observation import Crop, Label, Observation
from blender_facefit.core.values.results import Pose

SIDE, SKIN, HAIR = 430, np.array([0.45, 0.25, 0.17]), 0.02


@pytest.fixture(scope="module")
def surface(model):
    return Surface(model, model.mean)


def find(surface, colours, slip):
    """The left ear's mean move in millimetres and its belief, in a drawn photo whose pose is `slip` pixels off."""
    model, camera = surface.model, orbit(55, SIDE)
    raster = render(model.mean, model.triangles, camera, (SIDE, SIDE))
    pixels = raster.image(to_srgb(raster.interpolate(colours[model.triangles])), 200)
    person = raster.image(np.full(len(raster.pixels), 255, np.uint8))
    corner = model.triangles[raster.triangles, 0]
    labels = np.select(
        [colours[corner].max(1) == HAIR, surface.auricles[corner] > 0.5], [Label.HAIR, Label.EARS], Label.SKIN
    )
    crop = Crop(pixels, np.zeros(2), 1.0, raster.image(labels.astype(np.uint8)), person)
    pose = Pose(replace(camera, principal=camera.principal - slip), np.zeros(len(model.expressions)))
    shot = take_shot(surface, Observation(Photo("drawn.png"), (SIDE, SIDE), crop, None), pose)
    moves, belief = onto_ears(surface, shot)
    ear = (surface.auricles > 0.9) & (model.mean[:, 0] > 0)
    return 1000 * PIXEL_M * moves[ear].mean(0), belief[ear].mean()


@pytest.mark.parametrize("slip", [(0, 0), (14, -9), (-11, 16)])
def test_an_ear_is_found_where_the_photo_has_it(surface, slip):
    flushed = SKIN * (1 - surface.auricles[:, None] * [0, 0.15, 0.15])
    move, belief = find(surface, flushed * surface.transfer.sum(1, keepdims=True) ** 2, np.array(slip))
    assert move == pytest.approx(0.7 * np.array(slip), abs=2)
    assert belief > 0.95


def test_an_ear_under_hair_is_not_believed(surface):
    move, belief = find(surface, np.where(surface.from_ears[:, None] < 0.045, HAIR, SKIN), np.zeros(2))
    assert belief < 0.1 and not move.any()
