import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blender_facefit.core.geometry.camera import Camera, rotation_matrix
from blender_facefit.core.geometry.mesh import edges_of
from blender_facefit.core.merge.blend import blend_segments
from blender_facefit.core.merge.quality import rate
from blender_facefit.core.merge.ranking import merge, rank_weights
from blender_facefit.core.model.morphable import Part, Segment
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.job import MEASURES, SegmentSettings
from blender_facefit.core.values.results import PhotoFit, Pose

DEFAULTS = (SegmentSettings(),) * 4


def fit(model, size, yaw=0, seed=0):
    camera = Camera(rotation_matrix(np.radians([0, yaw, 0])), np.array([0, 0, -1.0]), 1000.0, np.zeros(2))
    identity, marks = size * np.random.default_rng(seed).normal(size=len(model.identity)), np.zeros((478, 2))
    pose = Pose(camera, np.zeros(len(model.expressions)))
    return PhotoFit((9, 9), pose, identity, model.colour_mean, np.full(5, size), marks, marks, marks[:, 0] > 0)


def test_three_fits_get_the_papers_weights():
    assert rank_weights(3) == pytest.approx([1 / 2, 1 / 3, 1 / 6])


@given(st.integers(1, 200))
def test_rank_weights_fall_and_sum_to_one(count):
    weights = rank_weights(count)
    assert weights.sum() == pytest.approx(1) and (np.diff(weights) < 0).all() and weights.min() > 0


@pytest.mark.parametrize("measure", MEASURES)
def test_the_mean_face_scores_zero_and_stranger_faces_more(model, measure):
    mean, mild, wild = (rate(model, fit(model, size))[measure] for size in (0, 0.5, 2))
    assert mean == pytest.approx(np.zeros(5), abs=1e-3)
    assert (mild > 0).all() and (wild > mild).all()


def test_a_failed_fit_is_dropped_and_the_rest_are_ranked(model):
    merged = merge(model, [fit(model, 0.3), None, fit(model, 3), fit(model, 0.1)], DEFAULTS)
    assert (merged.ranks.T == [1, -1, -1, 0]).all()
    assert merged.vertices == pytest.approx(model.shape(fit(model, 0.3 / 3 + 0.2 / 3).identity), abs=1e-6)


def test_the_best_is_kept_with_a_note_when_none_passes(model):
    merged = merge(model, [fit(model, 4), fit(model, 3)], DEFAULTS)
    assert (merged.weights.T == [0, 1]).all() and len(merged.notes) == 4


def test_each_segment_follows_its_own_settings(model):
    settings = (
        SegmentSettings(count=1),
        SegmentSettings(forced_in=frozenset({2})),
        SegmentSettings(forced_out=frozenset({0})),
    )
    merged = merge(
        model, [fit(model, 0.1), fit(model, 0.2), fit(model, 3)], (*settings, SegmentSettings("image", 0.15))
    )
    assert merged.ranks.T.tolist() == [[0, -1, -1], [0, 1, 2], [-1, 0, -1], [0, -1, -1]]


def test_a_profile_counts_only_where_there_is_nothing_else(model):
    profile = fit(model, 0.1, yaw=70)
    assert (merge(model, [profile, fit(model, 0.3)], DEFAULTS).weights[0] == 0).all()
    assert (merge(model, [profile], DEFAULTS).weights == 1).all()


def test_no_fit_is_an_error(model):
    with pytest.raises(FaceFitError, match="no fit"):
        merge(model, [None], DEFAULTS)


def test_four_different_faces_join_without_a_seam(model):
    shapes = np.array([model.shape(fit(model, 1, seed=seed).identity) for seed in range(4)])
    edges = edges_of(model.triangles[(model.parts[model.triangles] == Part.SKIN).all(1)])
    border = edges[np.not_equal(*model.segments[edges].T)]

    def strain(vertices):
        steps = [np.diff(points[border], axis=1)[:, 0] for points in (vertices - model.mean, model.mean)]
        return np.percentile(np.linalg.norm(steps[0], axis=1) / np.linalg.norm(steps[1], axis=1), 99)

    cut = shapes[model.segments, np.arange(len(model.mean))]
    assert strain(blend_segments(model, shapes)) < 2 * max(map(strain, shapes)) < strain(cut)
    tip = model.mean[:, 2].argmax()
    assert model.segments[tip] == Segment.NOSE
    assert blend_segments(model, shapes)[tip] == pytest.approx(shapes[Segment.NOSE, tip], abs=0.002)
