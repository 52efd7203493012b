"""The hair's shape, in drawn photos of known styles, and in real ones."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from drawn import SIDE, camera_at, photographs
from scipy.spatial import ConvexHull, cKDTree

from blender_facefit.core.export.lod.chords import coarsen
from blender_facefit.core.fit.single import fit_photo
from blender_facefit.core.geometry.camera import pixels_per_metre, rotation_matrix
from blender_facefit.core.geometry.mesh import triangulate, unit, vertex_normals
from blender_facefit.core.geometry.raster import render
from blender_facefit.core.hair.curl import find_curl
from blender_facefit.core.hair.grow import grow
from blender_facefit.core.hair.guides import trace
from blender_facefit.core.hair.mesh import IDS, make_mesh
from blender_facefit.core.hair.orientation import Orientation
from blender_facefit.core.hair.sheet import Piece
from blender_facefit.core.model import rig
from blender_facefit.core.model.auricles import auricles
from blender_facefit.core.photos.crown import bald
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.photos.whiskers import hanging_beard
from blender_facefit.core.pipeline import SHAPE_CROP_SIDE, reconstruct
from blender_facefit.core.values.hairstyle import AS_SEEN, CURLS, HEADWEARS, LENGTHS, Hairstyle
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


def grown(model, things, turns, style=AS_SEEN):
    seen = photographs(model, model.mean, turns, things)
    return grow(model, model.mean, [(one.crop, camera_at(turn)) for one, turn in zip(seen, turns)], style=style)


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


def test_one_photo_gives_no_visor_however_thick_the_hair(model):
    brow = model.mean[(model.mean[:, 1] > 0.01) & (model.mean[:, 1] < 0.03), 2].max()
    for turn in (0, 20, -35):
        hair = make_mesh(grown(model, [cap(model, 0.022)], (turn,)))
        assert hair.vertices[:, 2].max() < brow + 0.005


def test_a_bystanders_hair_gives_no_horn(model):
    behind = blob([0.115, 0.1, -0.15], np.array([0.06, 0.06, 0.06]))
    plain, crowded = (grown(model, [*style(model, "short"), *more], FRONT) for more in ([], [behind]))
    assert len(crowded) == 1 and np.linalg.norm(crowded[0].outer - plain[0].outer, axis=-1).max() < 0.008


@pytest.mark.parametrize("roll_deg", [-15, 15])
def test_hair_that_hung_plumb_from_a_tilted_head_hangs_evenly_from_the_upright_one(model, roll_deg):
    """The photo is of an upright head whose hair is sheared, and the camera is then rolled until the hair is plumb."""
    points, faces, label = blob([0, -0.07, -0.02], np.array([0.105, 0.17, 0.07]))
    slope = np.tan(np.radians(roll_deg))
    points = points + slope * (-0.02 - points[:, 1:2]).clip(0) * [1, 0, 0]
    (seen,) = photographs(model, model.mean, FRONT, [cap(model, 0.014), (points, faces, label)])
    turn = cv2.getRotationMatrix2D(((SIDE - 1) / 2,) * 2, -roll_deg, 1)
    images = {name: getattr(seen.crop, name) for name in ("pixels", "labels", "person")}
    images = {
        name: cv2.warpAffine(image, turn, (SIDE, SIDE), flags=cv2.INTER_NEAREST) for name, image in images.items()
    }
    roll, camera = rotation_matrix(np.radians([0, 0, -roll_deg])), camera_at(0)
    camera = replace(camera, rotation=roll @ camera.rotation, translation=roll @ camera.translation)
    (shell,) = grow(model, model.mean, [(replace(seen.crop, **images), camera)])
    low = shell.outer[(shell.cover > 0.5) & (shell.outer[..., 1] < -0.12), 0]
    assert abs(low.max() + low.min()) / 2 < 0.009  # 30 mm in the photo


def test_a_far_blob_of_hair_gives_no_floating_tail(model):
    stray = blob([0, -0.1, -0.2], np.array([0.025, 0.05, 0.025]))
    assert len(grown(model, [*style(model, "short"), stray], (0, 88))) == 1


@pytest.mark.parametrize("name", ["short", "long"])
def test_the_artist_overrules_the_length_and_the_tie(model, name):
    def made(**asked):
        return grown(model, style(model, name), FRONT, Hairstyle(**asked))

    short, chin, shoulder = (make_mesh(made(length=length)).vertices[:, 1].min() for length in LENGTHS[1:])
    assert short > chin + 0.02 > shoulder + 0.06
    for tie, least_m, most_m in (("bun", 0.05, 0.09), ("ponytail", 0.18, 0.25)):
        shell, tail = made(tie=tie)
        assert not shell.hangs.any() and least_m < np.ptp(tail.outer[..., 1]) < most_m
        assert cKDTree(shell.outer[shell.cover > 0.5]).query(tail.cap.reshape(-1, 3))[0].min() < 0.004


@pytest.mark.parametrize(("parting", "side"), [("left", -1), ("right", 1)])
def test_hair_flows_away_from_its_parting_and_then_down(model, parting, side):
    (shell,) = grown(model, style(model, "long"), FRONT, Hairstyle(parting=parting))
    x, y, z = np.moveaxis(shell.outer - shell.centre, -1, 0)
    assert (side * shell.flow[(np.abs(x) < 0.01) & (y > 0.08) & (z > 0), 0] > 0.5).all()
    assert (shell.flow[(shell.cover > 0.5) & (y < -0.07) & (z < -0.03), 1] < -0.8).all()


@pytest.mark.parametrize(("person", "curl"), [("082", "coily"), ("137", "coily"), ("087", "straight")])
def test_the_curl_is_told_from_a_photo(model, london, person, curl):
    (seen,) = observe([Photo(london / person / "smiling_front.jpg")], Settings().landmarker, crop_side=SHAPE_CROP_SIDE)
    camera = fit_photo(model, seen, Settings()).pose.camera
    assert find_curl([Orientation(seen.hair_crop, camera, Label.HAIR)]) == curl


@pytest.mark.parametrize("curl", CURLS[1:])
def test_cards_lie_outside_the_head_and_are_few_enough_for_the_lowest_density(model, curl):
    sheets = grown(model, style(model, "afro"), FRONT, Hairstyle(curl=curl))
    hair, cards = make_mesh(sheets), sum(len(guides.seeds) for guides in trace(sheets[0])[1:])
    coarse = coarsen(hair.vertices, hair.faces, hair.uvs, 0 * hair.vertices, np.ones(len(hair.vertices)), 2400)
    assert len(triangulate(coarse.faces)) <= 2400
    assert cards > 100 and np.isfinite(hair.vertices).all() and (np.diff(hair.ids) > 0).all()
    assert hair.uvs.min() > 0 and hair.uvs.max() < 1
    points, skin = hair.vertices[hair.ids >= IDS], np.flatnonzero(model.regions["scalp"] > 0.9)
    nearest = skin[cKDTree(model.mean[skin]).query(points)[1]]
    heights = ((points - model.mean[nearest]) * vertex_normals(model.mean, model.triangles)[nearest]).sum(1)
    assert np.quantile(heights, 0.01) > 0


def test_hair_that_is_grown_again_on_a_sculpted_head_keeps_its_cards_in_the_texture(model):
    views = [(seen.crop, camera_at(0)) for seen in photographs(model, model.mean, FRONT, style(model, "long"))]
    before, after = (trace(grow(model, model.mean * scale, views)[0])[2] for scale in (1, [1.01, 1, 0.99]))
    _, old, new = np.intersect1d(before.seeds, after.seeds, return_indices=True)
    assert len(old) > 0.9 * len(before.seeds) and np.median(np.abs(before.cells[old] - after.cells[new])) < 0.2


def scarf(model):
    (x, y, z), chin = model.mean.T, model.landmarks.at(model.mean, model.triangles)[CHIN]
    face = (np.abs(x) < 0.055) & (y > chin[1] + 0.01) & (y < 0.05) & (z > 0.04) | (model.parts != 0)
    lifted = model.mean + 0.012 * vertex_normals(model.mean, model.triangles)
    return lifted, model.triangles[~face[model.triangles].any(1)], Label.THING


def test_a_headscarf_is_kept_and_a_hat_comes_off_unless_the_artist_says_otherwise(model):
    hat = [cap(model, 0.008), cap(model, 0.03, Label.THING, above_m=0.04)]
    for things, kept in (([scarf(model)], (True, True, False)), (hat, (False, True, False))):
        made = [grown(model, things, FRONT, Hairstyle(headwear=headwear))[0] for headwear in HEADWEARS]
        assert tuple(sheet.label == Label.THING for sheet in made) == kept
    assert grown(model, style(model, "short"), FRONT, Hairstyle(headwear="keep"))[0].label == Label.HAIR


def test_a_headscarf_hides_the_scalp_and_the_ears_from_all_round_and_leaves_the_face(model):
    hair = make_mesh(grown(model, [scarf(model)], FRONT))
    triangles = np.vstack([model.triangles, len(model.mean) + hair.faces[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)])
    for turn in (0, 90, 180):
        seen = render(np.vstack([model.mean, hair.vertices]), triangles, camera_at(turn), (SIDE, SIDE)).triangles
        bare = model.triangles[seen[seen < len(model.triangles)], 0]
        assert not ((model.regions["scalp"] > 0.99) & (model.mean[:, 2] < 0.04) | (auricles(model) > 0.9))[bare].any()
        assert turn or (model.regions["face"][bare] > 0.5).sum() > 20_000
