"""The hair's shape, in drawn photos of known styles, and in real ones."""

from dataclasses import replace

import numpy as np
import pytest
from drawn import SIDE, camera_at, photographs
from scipy.spatial import ConvexHull, cKDTree

from blender_facefit.core.geometry.camera import pixels_per_metre
from blender_facefit.core.geometry.mesh import unit
from blender_facefit.core.geometry.raster import render
from blender_facefit.core.hair.grow import grow
from blender_facefit.core.hair.mesh import make_mesh
from blender_facefit.core.hair.sheet import Piece
from blender_facefit.core.model import rig
from blender_facefit.core.model.auricles import auricles
from blender_facefit.core.photos.crown import bald
from blender_facefit.core.photos.whiskers import hanging_beard
from blender_facefit.core.pipeline import reconstruct
from blender_facefit.core.values.job import Photo, Settings, TextureSettings
from blender_facefit.core.values.landmarks import CHIN, OUTER_LIPS
from blender_facefit.core.values.observation import Label
from tools.bench.outlines import outline_apart, silhouette

SKULL = np.array([0, 0.03, 0.015])
FRONT, THREE = (0,), (0, -50, 50)


def cap(model, thickness_m, label=Label.HAIR, above_m=-1):
    scalp = model.regions["scalp"]
    inside = (cKDTree(model.mean[scalp < 0.1]).query(model.mean)[0] / thickness_m).clip(0, 1)
    rounded = np.sqrt(1 - (1 - inside[:, None]) ** 2)
    points = model.mean + (thickness_m * rounded - 0.001) * unit(model.mean - SKULL)
    kept = (scalp[model.triangles].max(1) > 0) & (points[model.triangles, 1].min(1) > above_m)
    return points, model.triangles[kept], label


def blob(middle, radii, label=Label.HAIR):
    ways = unit(np.random.default_rng(0).normal(size=(600, 3)))
    hull = ConvexHull(ways).simplices
    return middle + radii * ways, np.vstack([hull, hull[:, ::-1]]), label


def style(model, name):
    back = model.mean[model.regions["scalp"] > 0.5, 2].min()
    return {
        "short": [cap(model, 0.012)],
        "afro": [cap(model, 0.045)],
        "long": [cap(model, 0.014), blob([0, -0.03, back + 0.06], np.array([0.1, 0.13, 0.078]))],
        "tail": [cap(model, 0.008), blob([0, -0.04, back - 0.035], np.array([0.022, 0.08, 0.022]))],
    }[name]


def grown(model, things, turns):
    seen = photographs(model, model.mean, turns, things)
    return grow(model, model.mean, [(one.crop, camera_at(turn)) for one, turn in zip(seen, turns)])


def outline_mm(model, sheets, things, turn):
    camera, hair, head = camera_at(turn), make_mesh(sheets), (model.mean, model.triangles)
    made = silhouette([head, (hair.vertices, hair.faces)], camera, (SIDE, SIDE))
    true = silhouette([head, *(thing[:2] for thing in things)], camera, (SIDE, SIDE))
    return 1000 * outline_apart(true, made, true & ~silhouette([head], camera, (SIDE, SIDE))) / pixels_per_metre(camera)


@pytest.mark.parametrize("name", ["short", "afro", "long"])
def test_hair_meets_its_outline_also_in_a_view_that_it_was_not_made_from(model, name):
    things = style(model, name)
    sheets = grown(model, things, THREE)
    assert outline_mm(model, sheets, things, 0) < 2.5
    assert outline_mm(model, sheets, things, 25) < 3.5


@pytest.mark.parametrize("name", ["short", "afro", "long"])
def test_one_frontal_photo_gives_hair_all_round_and_none_on_the_face(model, name):
    hair = make_mesh(grown(model, style(model, name), FRONT), cards=False)
    triangles = np.vstack([model.triangles, len(model.mean) + hair.faces[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)])

    def bare(turn):
        seen = render(np.vstack([model.mean, hair.vertices]), triangles, camera_at(turn), (SIDE, SIDE)).triangles
        return model.triangles[seen[seen < len(model.triangles)], 0]

    assert all((model.regions["scalp"][bare(turn)] > 0.99).sum() < 400 for turn in (120, 180, -120))
    whole = model.triangles[render(model.mean, model.triangles, camera_at(0), (SIDE, SIDE)).triangles, 0]
    face = (model.regions["face"] > 0.5) & (model.mean[:, 1] < 0.025) & (np.abs(model.mean[:, 0]) < 0.055)
    assert face[bare(0)].sum() == face[whole].sum()


def test_short_hair_leaves_the_ears_out(model):
    (shell,) = grown(model, style(model, "short"), THREE)
    ears = model.mean[auricles(model) > 0.9]
    covered = shell.outer[shell.cover > 0.5]
    assert np.linalg.norm(covered - ears[ears[:, 0] > 0].mean(0), axis=1).min() > 0.015


def test_a_ponytail_is_a_piece_of_its_own(model):
    things = style(model, "tail")
    sheets = grown(model, things, (0, -50, 50, 88))
    assert len(sheets) == 2 and outline_mm(model, sheets, things, -88) < 4


def beard(model, length_m):
    chin = model.landmarks.at(model.mean, model.triangles)[CHIN]
    return blob(chin + np.array([0, 0.01, -0.03]), np.array([0.05, 0.01 + length_m, 0.04]), Label.BEARD)


@pytest.mark.parametrize("turns", [FRONT, (35,), THREE])
def test_a_thick_beard_hangs_from_the_chin_and_opens_with_the_jaw(model, turns):
    things, marks = [beard(model, 0.06)], model.landmarks.at(model.mean, model.triangles)
    sheets = grown(model, things, turns)
    hair = make_mesh(sheets)
    assert [sheet.piece for sheet in sheets] == [Piece.BEARD] and outline_mm(model, sheets, things, 88) < 6
    assert hair.vertices[:, 1].min() == pytest.approx(marks[CHIN, 1] - 0.06, abs=0.008)
    assert cKDTree(hair.vertices).query(marks[OUTER_LIPS])[0].min() > 0.003
    drops = rig.shape_keys(model, model.mean)[model.expression_names.index("jawOpen"), hair.roots, 1]
    hanging = (hair.vertices[:, 1] < marks[CHIN, 1] - 0.02) & (hair.vertices[:, 2] > marks[CHIN, 2] - 0.04)
    assert hanging.sum() > 100 and drops[hanging].max() < -0.005 and np.median(drops[hanging]) < -0.015


def test_a_short_beard_stays_painted(model):
    assert grown(model, [beard(model, 0.01)], THREE) == ()


def test_a_beards_vertices_keep_their_ids_with_and_without_other_hair(model):
    alone, both = (make_mesh(grown(model, [beard(model, 0.06), *more], FRONT)) for more in ([], style(model, "short")))
    shared = np.isin(alone.ids, both.ids)
    assert shared.mean() > 0.9
    assert both.vertices[np.isin(both.ids, alone.ids)] == pytest.approx(alone.vertices[shared], abs=0.003)


@pytest.mark.parametrize(("grain", "hangs"), [(25, True), (0, False)], ids=["beard", "shadow"])
def test_a_neck_that_looks_like_the_beard_is_beard(grain, hangs):
    labels = np.repeat([Label.SKIN, Label.LIPS, Label.BEARD, Label.NECK], [60, 10, 40, 90])[:, None].repeat(100, 1)
    levels = np.repeat([190, 150, 70, 70, 190], [60, 10, 40, 50, 40])[:, None]
    noise = np.repeat([2, 25, grain, 2], [70, 40, 50, 40])[:, None] * np.random.default_rng(0).normal(size=labels.shape)
    found = hanging_beard((levels + noise).clip(0, 255).astype(np.uint8)[..., None].repeat(3, 2), labels)
    assert (found[120:150, 10:90].mean() > 0.9) == hangs and not found[175:].any()


def test_earrings_that_pass_for_hair_give_no_long_hair(model):
    earrings = [blob([side * 0.08, -0.07, 0], np.array([0.012, 0.02, 0.012])) for side in (1, -1)]
    plain, adorned = (make_mesh(grown(model, [*style(model, "short"), *more], FRONT)) for more in ([], earrings))
    assert adorned.vertices[:, 1].min() > plain.vertices[:, 1].min() - 0.01


@pytest.mark.parametrize("turns", [FRONT, (35,), THREE])
def test_a_bald_head_gets_no_hair(model, turns):
    assert grown(model, [], turns) == ()


def test_the_hair_under_a_hat_is_short(model):
    (shell,) = grown(model, [cap(model, 0.008), cap(model, 0.04, Label.THING, above_m=0.05)], THREE)
    assert 0.003 < shell.outer[..., 1].max() - model.mean[:, 1].max() < 0.015
    assert (shell.cover[:10] > 0.5).all()


@pytest.mark.parametrize(("strands", "tint", "bare"), [(0, 1, True), (25, 1, False), (0, (0.8, 0.95, 1.2), False)])
def test_a_crown_is_bare_where_it_is_as_smooth_as_the_forehead_and_of_its_colour(strands, tint, bare):
    rng = np.random.default_rng(0)
    labels = np.repeat([Label.HAIR, Label.SKIN, Label.BROWS, Label.LIPS], [80, 80, 10, 30])[:, None].repeat(120, 1)
    pixels = np.where(labels[..., None] == Label.LIPS, (190, 100, 100), (205, 160, 135)) + rng.normal(
        0, 1, (200, 120, 1)
    )
    pixels[:80] = pixels[:80] * tint + strands * rng.normal(size=(120, 1))
    assert (bald(pixels.clip(0, 255).astype(np.uint8), labels)[20:60, 20:100].mean() > 0.5) == bare


def test_a_real_head_has_hair_that_its_settings_can_leave_out(model, result):
    assert result.head.hair.vertices[:, 1].max() > result.head.vertices[:, 1].max()
    assert result.textures.hair.shape[2] == 4
    painted = reconstruct(result.photos[:1], replace(result.settings, hair="painted", texture=None))
    assert painted.head.hair is None


@pytest.mark.parametrize("person", ["021", "037"], ids=["bald", "shaven"])
def test_glare_on_a_bare_head_gives_it_no_white_hair(model, london, person):
    photos = [Photo(london / person / "smiling_front.jpg")]
    result = reconstruct(photos, Settings(texture=TextureSettings(size=512)))
    corners = model.triangle_uvs.mean(1) * [1, -1] + [0, 1]
    levels = result.textures.colour.mean(2)[tuple((512 * corners[:, ::-1]).astype(int).clip(0, 511).T)]
    back = (model.regions["scalp"] > 0.9) & (model.mean[:, 2] < 0)
    scalp, face = (np.median(levels[where[model.triangles[:, 0]]]) for where in (back, model.regions["face"] > 0.9))
    assert result.head.hair is None and 0.6 * face < scalp < 1.1 * face


@pytest.mark.parametrize(("person", "hair"), [("100", True), ("099", True), ("042", False), ("172", False)])
def test_hair_that_is_tied_tightly_back_is_not_taken_for_stubble(london, person, hair):
    result = reconstruct([Photo(london / person / "smiling_front.jpg")], Settings(), stop_after="shape")
    assert (result.head.hair is not None) == hair


def test_a_close_cap_with_no_hair_showing_gives_short_hair(model):
    (shell,) = grown(model, [cap(model, 0.002, Label.THING, above_m=0.01)], FRONT)
    assert (shell.cover[:10] > 0.5).all()
