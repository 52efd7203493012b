"""The ears, skull and neck, in drawn photos of heads whose shape is known."""

from dataclasses import replace

import numpy as np
import pytest
from drawn import camera_at, photographs
from scipy.spatial import cKDTree

from blender_facefit.core.fit.whole.fitting import fit_whole
from blender_facefit.core.geometry.mesh import smoothstep, vertex_normals
from blender_facefit.core.model.auricles import auricles
from blender_facefit.core.values.observation import Label
from blender_facefit.core.values.results import Head, Pose

ROUND = (0, -45, 45, -85, 85)


def fitted(model, truth, turns=ROUND, things=()):
    poses = tuple(Pose(camera_at(turn), np.zeros(len(model.expressions))) for turn in turns)
    head = Head(model.mean, np.zeros(model.mean.shape), poses, np.zeros(len(model.mean)))
    return fit_whole(model, head, dict(enumerate(photographs(model, truth, turns, things))), 1.0)


def near(model, part, within_m):
    """From 1 on the part to 0 that far from it."""
    return smoothstep(within_m, 0, cKDTree(model.mean[part]).query(model.mean)[0])[:, None]


def mm(moves):
    return 1000 * np.linalg.norm(moves, axis=1).mean()


@pytest.mark.parametrize("move", [(0, 0.007, -0.004), (0.003, -0.006, 0.005)])
def test_ears_go_where_the_photos_have_them_and_the_face_stays(model, move):
    ears, face = auricles(model) > 0.5, model.regions["face"] > 0.5
    truth = model.mean + near(model, ears, 0.02) * move * np.sign(model.mean * [1, 0, 0] + [0, 1, 1])
    head = fitted(model, truth)
    assert mm((head.vertices - truth)[ears]) < mm([move]) / 3
    assert mm((head.vertices - model.mean)[face]) < 0.05
    assert head.confidence[ears].mean() > 0.3


def test_a_hidden_ear_is_taken_from_the_other(model):
    ears = auricles(model) > 0.5
    truth = model.mean + near(model, ears, 0.02) * [0, 0.008, 0]
    rise = (fitted(model, truth, turns=(70,)).vertices - model.mean)[ears & (model.mean[:, 0] < 0), 1].mean()
    assert 0.005 < rise < 0.01


@pytest.mark.parametrize(("part", "swell_m"), [("neck", 0.007), ("neck", -0.006), ("scalp", 0.006)])
def test_a_bare_neck_and_skull_follow_their_outlines(model, part, swell_m):
    from_face = cKDTree(model.mean[model.regions["face"] > 0.5]).query(model.mean)[0]
    chosen = (model.regions[part] > 0.9) & (from_face > 0.03) & (model.mean[:, 1] > -0.11)
    normals = vertex_normals(model.mean, model.triangles)
    weights = near(model, chosen, 0.03) * smoothstep(0, 0.03, from_face)[:, None] * (1 - auricles(model)[:, None])
    truth = model.mean + swell_m * weights * normals
    errors = ((fitted(model, truth).vertices - truth) * normals).sum(1)[chosen]
    assert np.abs(errors).mean() < abs(swell_m) / 3


def test_a_skull_that_the_frame_cuts_is_not_flattened_where_the_net_loses_it(model):
    camera, scalp = camera_at(85), model.regions["scalp"] > 0.9
    (seen,) = photographs(model, model.mean, (85,), ())
    back = model.mean[scalp][model.mean[scalp, 2].argmin()]
    cut, lost = ((camera.project(back + np.outer([0.003, 0.015], [0, 0, 1])) - seen.crop.origin) * seen.crop.scale)[
        :, 0
    ]
    assert lost < cut
    pixels, labels, person = (
        image[:, : int(cut)].copy() for image in (seen.crop.pixels, seen.crop.labels, seen.crop.person)
    )
    labels[:, int(lost) :] = Label.BACKGROUND
    seen = replace(seen, crop=replace(seen.crop, pixels=pixels, labels=labels, person=person))
    pose = Pose(camera, np.zeros(len(model.expressions)))
    head = fit_whole(model, Head(model.mean, 0 * model.mean, (pose,), np.zeros(len(model.mean))), {0: seen}, 1.0)
    assert head.vertices[scalp, 2].min() == pytest.approx(back[2], abs=0.003)


def test_a_skull_does_not_swell_to_fill_its_hair(model):
    scalp = model.regions["scalp"]
    hair = model.mean + (0.025 * scalp[:, None] - 0.002) * vertex_normals(model.mean, model.triangles)
    head = fitted(model, model.mean, things=[(hair, model.triangles[scalp[model.triangles].max(1) > 0], Label.HAIR)])
    assert mm((head.vertices - model.mean)[scalp > 0.9]) < 2
