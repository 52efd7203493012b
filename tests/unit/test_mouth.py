"""What the photos' colours say of teeth, lips and lids, on drawn faces where the answer is known."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from blender_facefit.core.export.preview import Portrait, cast_shadows, orbit
from blender_facefit.core.fit.finish.bite import fit_bite
from blender_facefit.core.fit.terms.smile import usual_smile
from blender_facefit.core.geometry.camera import pixels_per_metre
from blender_facefit.core.geometry.raster import render
from blender_facefit.core.imaging.lips import ALONG, LOWER, MIDDLE, traced_landmarks
from blender_facefit.core.model import rig, teeth
from blender_facefit.core.model.morphable import Part
from blender_facefit.core.model.openings import close_lips
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.texture.teeth import mouth_occlusion
from blender_facefit.core.track.openings import eyes_showing, mouth_showing
from blender_facefit.core.values.job import Photo, Settings
from blender_facefit.core.values.observation import Label
from blender_facefit.core.values.results import Pose

SIDE = 700
CAMERA = orbit(0, SIDE)


def drawn(model, result, vertices):
    portrait = Portrait(model, vertices, cast_shadows(model, vertices), CAMERA, SIDE, with_teeth=True)
    return portrait.textured(result.textures.colour)


def keyed(model, **weights):
    return np.array(
        [next((w for start, w in weights.items() if n.startswith(start)), 0) for n in model.expression_names]
    )


@pytest.mark.parametrize("bite", [teeth.Bite(upper_m=0.002, width=0.93), teeth.Bite(upper_m=-0.001, width=1.07)])
def test_the_place_and_the_size_of_drawn_teeth_are_found(model, result, portraits, bite):
    neutral, smile = (
        teeth.seat_teeth(model, close_lips(model, model.mean)),
        usual_smile(model) + keyed(model, jawOpen=0.15),
    )
    posed = model.express(teeth.seat_teeth(model, neutral, bite), smile)
    raster = render(posed, model.triangles, CAMERA, (SIDE, SIDE))
    inside = np.isin(model.parts[model.triangles[raster.triangles, 0]], [Part.TEETH, Part.MOUTH, Part.TONGUE])
    labels = raster.image(np.where(inside, Label.TEETH, Label.SKIN).astype(np.uint8), 0)
    (seen,) = observe([Photo(portraits[0])], Settings().landmarker, crop_side=SIDE)
    crop = replace(seen.crop, pixels=drawn(model, result, posed), labels=labels, origin=np.zeros(2), scale=1.0)
    found = fit_bite(model, neutral, [(replace(seen, crop=crop), Pose(CAMERA, smile))])
    assert found.upper_m == pytest.approx(bite.upper_m, abs=0.0007)
    assert found.width == pytest.approx(bite.width, abs=0.04)


@pytest.mark.parametrize("miss_m", [-0.002, 0.0025])
def test_a_parted_lip_is_traced_to_its_edge_where_the_landmarks_miss_it(model, result, portraits, miss_m):
    posed = rig.posed(model, result.head.vertices, usual_smile(model) + keyed(model, jawOpen=0.15))
    true, (seen,) = (
        model.landmarks.at(posed, model.triangles),
        observe([Photo(portraits[0])], "face-mesh", crop_side=SIDE),
    )
    labels = np.full((SIDE, SIDE), Label.TEETH, np.uint8)
    crop = replace(seen.crop, pixels=drawn(model, result, posed), labels=labels, origin=np.zeros(2), scale=1.0)

    def traced(miss):
        marks = true.copy()
        marks[LOWER, 1] -= miss * np.sqrt(1 - ALONG**2)
        return traced_landmarks(replace(seen, crop=crop, landmarks=CAMERA.project(marks)))[LOWER[MIDDLE], 1].mean()

    edge = CAMERA.project(true)[LOWER[MIDDLE], 1].mean()
    assert traced(miss_m) == pytest.approx(edge, abs=0.001 * pixels_per_metre(CAMERA))


def test_the_colours_tell_a_blink_and_shut_lips_where_the_landmarks_say_open(model, result):
    def marks(vertices):
        return CAMERA.project(model.landmarks.at(vertices, model.triangles))

    rest = result.head.vertices
    wink, ajar = (rig.posed(model, rest, keyed(model, **key)) for key in ({"eyeBlinkLeft": 1}, {"mouthLowerDown": 0.5}))
    at_rest, winking, parted = (cv2.blur(drawn(model, result, each), (2, 2)) for each in (rest, wink, ajar))
    right, left = eyes_showing(winking, marks(rest)) / eyes_showing(at_rest, marks(rest))
    assert right == pytest.approx(1, abs=0.1) and left < 0.6
    assert mouth_showing(at_rest, marks(ajar)) < 0.6 * mouth_showing(parted, marks(ajar))


def test_the_throat_is_dark_and_the_face_is_not_shaded(model):
    light = mouth_occlusion(model, model.mean)
    throat = (model.parts == Part.MOUTH) & (model.mean[:, 2] < 0.05)
    assert light[throat].max() < 0.3 and light[(model.parts == Part.SKIN) & (model.regions["lips"] == 0)].min() > 0.7
