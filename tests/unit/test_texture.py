"""The bake, on drawn photos of a head whose true colours, light and cameras are known."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blender_facefit.core.export.preview import orbit
from blender_facefit.core.geometry.mesh import unit, vertex_normals
from blender_facefit.core.geometry.raster import rasterise, render
from blender_facefit.core.imaging.colour import median, unpainted, without_sheen
from blender_facefit.core.imaging.lighting import LUMINANCE, to_linear, to_srgb
from blender_facefit.core.model import openings
from blender_facefit.core.model.morphable import Part
from blender_facefit.core.pipeline import Memory, retexture
from blender_facefit.core.texture.atlas import GRID
from blender_facefit.core.texture.bake import make_textures
from blender_facefit.core.texture.choose import MAX_PHOTOS, choose_views
from blender_facefit.core.texture.relief import make_relief
from blender_facefit.core.texture.surface import Surface
from blender_facefit.core.texture.teeth import ENAMEL, paint_teeth, tooth_places
from blender_facefit.core.texture.tiles import by_tiles
from blender_facefit.core.texture.tones import without_cast
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.job import Photo, TextureSettings
from blender_facefit.core.values.observation import Crop, Label, Observation
from blender_facefit.core.values.results import Pose

SIDE, SIZE = 640, 1024
SKIN, HAIR, IRIS = np.array([0.45, 0.25, 0.17]), np.array([0.04, 0.025, 0.015]), np.array([0.08, 0.18, 0.3])
WALL, SHIRT = (0, 255, 0), np.array([0.05, 0.1, 0.7])
RIGHT_CHEEK, LEFT_CHEEK, FOREHEAD, MOLE = 50, 280, 151, 425


def marks(model):
    return model.landmarks.at(model.mean, model.triangles)


def draw(model, turn, *, lamp=(0, 0, 0), lamp_colour=1, exposure=1, slip=0):
    """A view of the mean head, with freckles, a mole, dark hair and a blue collar, before a green wall. The pose that
    it claims is `slip` pixels off."""
    camera = orbit(turn, SIDE)
    raster = render(model.mean, model.triangles, camera, (SIDE, SIDE))
    points = raster.interpolate(model.mean[model.triangles])
    normals = unit(raster.interpolate(vertex_normals(model.mean, model.triangles)[model.triangles]))
    corner = model.triangles[raster.triangles, 0]
    albedo = SKIN * (1 + 0.05 * np.sin(points @ np.random.default_rng(0).normal(0, 700, (3, 12))).sum(1))[:, None]
    albedo[np.linalg.norm(points - marks(model)[MOLE], axis=1) < 0.002] *= 0.3
    albedo[model.regions["scalp"][corner] > 0.5] = HAIR
    albedo[points[:, 1] < -0.135] = SHIRT
    eyes = np.isin(model.parts[corner], openings.EYES)
    albedo[eyes] = 0.6
    albedo[eyes & (np.linalg.norm(points[:, None] - marks(model)[[468, 473]], axis=2).min(1) < 0.006)] = IRIS
    light = exposure * (1 - 0.5 * np.linalg.norm(lamp) + (normals @ lamp).clip(0)[:, None] * lamp_colour)
    pixels, person = raster.image(to_srgb(albedo * light)), raster.image(np.full(len(points), 255, np.uint8))
    pixels[person == 0] = WALL
    kinds = [eyes, points[:, 1] < -0.135, model.regions["scalp"][corner] > 0.5, model.regions["ears"][corner] > 0.5]
    labels = np.select(kinds, [Label.EYES, Label.CLOTHES, Label.HAIR, Label.EARS], Label.SKIN).astype(np.uint8)
    crop = Crop(pixels, np.zeros(2), 1.0, raster.image(labels), person)
    landmarks = np.c_[camera.project(marks(model)), np.zeros(478)]
    pose = Pose(replace(camera, principal=camera.principal + slip), np.zeros(len(model.expressions)))
    return Observation(Photo(Path("drawn.png")), (SIDE, SIDE), crop, landmarks), pose


def spoil(model, view, landmark, *, masked=False):
    """Put something purple in front of a landmark."""
    seen, pose = view
    centre = tuple(seen.landmarks[landmark, :2].astype(int).tolist())
    covered = cv2.circle(np.zeros((SIDE, SIDE), np.uint8), centre, 24, 1, -1) > 0
    pixels = np.where(covered[..., None], np.uint8([150, 40, 190]), seen.crop.pixels)
    return replace(
        seen,
        crop=replace(
            seen.crop, pixels=pixels, labels=np.where(covered & masked, np.uint8(Label.THING), seen.crop.labels)
        ),
    ), pose


class Baked:
    def __init__(self, model, views, size=SIZE, **settings):
        self.model, albedo = model, model.colour_mean
        self.maps = make_textures(model, model.mean, albedo, views, TextureSettings(size=size, **settings))
        raster = rasterise((model.triangle_uvs * [1, -1] + [0, 1]) * size, (size, size))
        self.texels, self.points = raster.pixels, raster.interpolate(model.mean[model.triangles])
        self.parts = model.parts[model.triangles].max(1)[raster.triangles]
        # The drawn photos are matte, so the sheen that the bake takes out of a photo is put back.
        levels = np.arange(256) if settings.get("keep_light") else without_sheen(np.arange(256, dtype=np.uint8)).ravel()
        self.colours = to_linear(np.searchsorted(levels, self.maps.colour)).reshape(-1, 3)[raster.pixels]

    def near(self, place, radius=0.008, part=Part.SKIN):
        point = marks(self.model)[place] if isinstance(place, int) else place
        return self.colours[(np.linalg.norm(self.points - point, axis=1) < radius) & (self.parts == part)].mean(0)

    def cheek_ratio(self):
        return self.near(LEFT_CHEEK) @ LUMINANCE / (self.near(RIGHT_CHEEK) @ LUMINANCE)


@pytest.fixture(scope="module")
def blended(model):
    """Three exposures and lights, poses that are 2 mm off, and an intruder in the best photo of the forehead."""
    front = spoil(model, draw(model, 0, lamp=(0.9, 0, 0.3), lamp_colour=np.array([1.1, 1, 0.8])), FOREHEAD)
    sides = [draw(model, 35, exposure=0.7, slip=4), draw(model, -35, lamp=(0, 0.6, 0.6), exposure=1.2, slip=-4)]
    return Baked(model, [front, None, *sides])


@pytest.fixture(scope="module")
def side_lit(model):
    return draw(model, 0, lamp=(0.9, 0, 0.3), lamp_colour=np.array([1.2, 1, 0.7]))


@pytest.fixture(scope="module")
def surface(model):
    return Surface(model, model.mean)


def test_the_blend_has_the_skins_own_colour(blended):
    for place in (LEFT_CHEEK, RIGHT_CHEEK):
        assert blended.near(place) == pytest.approx(SKIN, rel=0.2)
    assert blended.cheek_ratio() == pytest.approx(1, abs=0.05)


def test_what_one_photo_alone_shows_is_outvoted(blended):
    assert blended.near(FOREHEAD, 0.006) == pytest.approx(blended.near(LEFT_CHEEK), rel=0.2)


def test_a_mole_stays_single_and_dark(model, blended):
    around = (np.linalg.norm(blended.points - marks(model)[MOLE], axis=1) < 0.012) & (blended.parts == Part.SKIN)
    light = blended.colours[around] @ LUMINANCE
    dark = blended.points[around][light < 0.6 * np.median(light)]
    assert light.min() < 0.45 * np.median(light)
    assert np.ptp(dark, axis=0).max() < 0.0055


def test_neither_wall_nor_collar_reaches_the_head(blended):
    red, green, blue = blended.colours[blended.parts == Part.SKIN].T
    assert (green < red).all() and (blue < red).all()


def test_the_unseen_back_is_hair_above_and_skin_below(model, blended):
    def rearmost(region):
        return model.mean[np.where(model.regions[region] > 0.99, model.mean[:, 2], 1).argmin()]

    nape = model.mean[np.where(model.regions["neck"] > 0.99, model.mean[:, 2] + model.mean[:, 1], 1).argmin()]
    assert blended.near(rearmost("scalp")) == pytest.approx(HAIR, abs=0.02)
    assert blended.near(nape) == pytest.approx(SKIN, rel=0.3)


def test_every_texel_is_filled_and_the_islands_are_padded(blended):
    assert blended.maps.colour.max(2).min() > 0
    used = np.zeros(SIZE * SIZE, np.uint8)
    used[blended.texels] = 1
    used, colour = used.reshape(SIZE, SIZE), blended.maps.colour.astype(int)
    border = (used[:, 1:] != used[:, :-1]).nonzero()
    assert np.quantile(np.abs(colour[:, 1:] - colour[:, :-1])[border].max(1), 0.98) < 15


def test_the_iris_has_its_colour_and_the_lids_do_not(model, blended):
    for eye, pupil in ((Part.EYE_RIGHT, 468), (Part.EYE_LEFT, 473)):
        iris = blended.near(marks(model)[pupil] - [0, 0.0038, 0.0005], 0.001, eye)
        assert iris[2] > 1.3 * iris[1] > 2 * iris[0]
        assert blended.near(pupil, 0.0012, eye).max() < 0.01


def test_eyes_are_glossier_than_skin_and_hair_is_duller(model, blended):
    roughness, skin = blended.maps.roughness.ravel()[blended.texels], blended.parts == Part.SKIN
    face, hair = (
        np.median(roughness[skin & rows]) for rows in (blended.points[:, 2] > 0.1, blended.points[:, 1] > 0.09)
    )
    assert roughness[blended.parts == Part.EYE_LEFT].max() < 40 < face < hair - 25


def test_coloured_side_light_is_taken_out_or_kept(model, side_lit):
    relit = Baked(model, [side_lit])
    assert relit.near(LEFT_CHEEK) == pytest.approx(relit.near(RIGHT_CHEEK), rel=0.05)
    assert Baked(model, [side_lit], keep_light=True).cheek_ratio() > 1.5


def test_a_chosen_photo_is_used_alone_with_its_mask_and_its_mirror_image(model, side_lit):
    baked = Baked(model, [side_lit, spoil(model, draw(model, 75), LEFT_CHEEK - 17, masked=True)], 1100, photo=1)
    mole = marks(model)[MOLE]
    assert baked.maps.colour.shape == baked.maps.normal.shape == (1100, 1100, 3)
    assert baked.near(mole * [-1, 1, 1], 0.001) @ LUMINANCE < 0.6 * SKIN @ LUMINANCE
    red, _, blue = baked.colours[baked.parts == Part.SKIN].T
    assert (blue < red).all()


@pytest.mark.parametrize("photo", [1, 2, -1])
def test_a_chosen_photo_that_is_not_in_use_is_named(surface, side_lit, photo):
    with pytest.raises(FaceFitError, match=f"Photo {photo + 1} was chosen"):
        choose_views(surface, [side_lit, None], photo)


def test_with_nothing_to_see_the_fitted_colours_fill_the_head(model, side_lit):
    seen, pose = side_lit
    hidden = replace(seen, crop=replace(seen.crop, labels=np.full_like(seen.crop.labels, Label.THING)))
    expected = model.landmarks.at(model.colour_mean, model.triangles)[LEFT_CHEEK]
    assert Baked(model, [None, (hidden, pose)]).near(LEFT_CHEEK, 0.003) == pytest.approx(expected, rel=0.1)


def test_of_many_photos_the_only_side_view_is_kept(model, surface, side_lit):
    profile = (side_lit[0], replace(side_lit[1], camera=orbit(90, SIDE)))
    chosen = choose_views(surface, [side_lit] * 40 + [profile], None)
    assert len(chosen) == MAX_PHOTOS and chosen[-1] is profile


def test_a_dark_spot_is_a_pit_in_the_normal_map(model, surface):
    corner = model.triangle_uvs[model.landmarks.triangles[LEFT_CHEEK], 0]
    x, y = int(corner[0] * SIZE), int((1 - corner[1]) * SIZE)
    colour = cv2.circle(np.full((SIZE, SIZE, 3), 160, np.uint8), (x, y), 3, (120,) * 3, -1)
    normals = make_relief(surface, colour, np.zeros(len(model.mean)))[0] / 127.5 - 1
    # Each wall faces the middle. Green is up, and rows run down.
    assert normals[y, x - 3, 0] > 0.03 > -0.03 > normals[y, x + 3, 0]
    assert normals[y + 3, x, 1] > 0.03 > -0.03 > normals[y - 3, x, 1]
    assert np.linalg.norm(normals, axis=2) == pytest.approx(1, abs=0.01)


def test_tiles_join_with_no_step():
    cells = np.random.default_rng(0).uniform(0, 255, (GRID, GRID, 3)).astype(np.float32)
    whole = cv2.resize(cells, None, fx=3, fy=3)
    assert np.abs(by_tiles(lambda tile: tile.enlarge(cells), 3, 3) - whole).max() < 0.51


def test_twins_are_mirror_images(surface):
    atlas = surface.atlas
    points = atlas.spread(surface.vertices)
    twins = cv2.remap(points, atlas.twins - 0.5, None, cv2.INTER_LINEAR)
    assert np.quantile(np.linalg.norm(twins * [-1, 1, 1] - points, axis=2)[atlas.inside], 0.99) < 0.002


@given(st.lists(st.tuples(st.integers(-50, 50), st.integers(1, 5)), min_size=1, max_size=12))
def test_a_weight_counts_as_that_many_copies(pairs):
    values, weights = np.array(pairs).T
    copies = np.sort(np.repeat(values, weights))
    assert median(values[:, None], weights)[0] == copies[(len(copies) - 1) // 2]


@pytest.mark.parametrize("skin", [(70, 50, 42), (140, 95, 65), (200, 150, 125), (215, 190, 180)])
def test_any_skin_is_told_from_paint_in_any_light(skin):
    tone = np.log(np.array(skin) / 255)
    paint = np.log(np.array([(235, 235, 240), (128, 128, 128), (20, 25, 60), (200, 20, 30), (60, 140, 70)]) / 255)
    assert unpainted(np.array([tone, tone - 0.6, tone + 0.15]), tone).min() > 0.9
    assert unpainted(paint, tone).max() < 0.1


def test_the_real_photos_give_maps_and_a_preview(result):
    assert result.textures.colour.shape == (1024, 1024, 3)
    side = result.draw_preview().shape[1] // 6
    assert result.draw_preview().shape == (2 * side, 6 * side, 3)
    for column in (0, 2, 4):
        photo, head = (result.draw_preview()[:side, side * (column + step) :][:, :side] for step in (0, 1))
        middle = np.s_[side * 3 // 8 : side * 5 // 8, side * 3 // 8 : side * 5 // 8, 1]
        assert np.corrcoef(photo[middle].ravel(), head[middle].ravel())[0, 1] > 0.5


def test_a_frontal_photo_gives_the_hair_its_colour_from_the_rim_alone(model):
    seen, pose = draw(model, 0)
    brow = pose.camera.project(marks(model)[FOREHEAD])
    rows, columns = np.indices((SIDE, SIDE))
    pixels = seen.crop.pixels.copy()
    receding = np.hypot(columns - brow[0], rows - brow[1] - 15) < 125
    bald, labels = receding & (rows < brow[1]) & (seen.crop.person > 0), seen.crop.labels.copy()
    pixels[bald], labels[bald] = to_srgb(SKIN), Label.SKIN
    baked = Baked(model, [(replace(seen, crop=replace(seen.crop, pixels=pixels, labels=labels)), pose)])
    assert baked.near(model.mean[model.mean[:, 2].argmin()]) == pytest.approx(HAIR, abs=0.03)


def repaint(view, where, colour, label=None):
    seen, pose = view
    labels = seen.crop.labels if label is None else np.where(where, np.uint8(label), seen.crop.labels)
    pixels = np.where(where[..., None], np.asarray(colour, np.uint8), seen.crop.pixels)
    return replace(seen, crop=replace(seen.crop, pixels=pixels, labels=labels)), pose


def stroke(view, landmarks, width):
    line = view[0].landmarks[landmarks, :2].astype(np.int32)
    return cv2.polylines(np.zeros((SIDE, SIDE), np.uint8), [line], False, 1, width) > 0


def test_frames_and_strands_leave_plain_skin_but_paint_stays(model):
    view = draw(model, 0)
    view = repaint(view, stroke(view, [RIGHT_CHEEK, LEFT_CHEEK], 8), (10, 10, 10), Label.GLASSES)
    view = repaint(view, stroke(view, [108, FOREHEAD, 337], 5), to_srgb(HAIR), Label.HAIR)
    view = repaint(view, stroke(view, [199, 200], 16), (20, 90, 200))
    baked = Baked(model, [view])
    for place in (RIGHT_CHEEK, LEFT_CHEEK, FOREHEAD):
        assert baked.near(place, 0.002) == pytest.approx(baked.near(9), rel=0.15)
    assert baked.near(199, 0.002)[2] > 5 * baked.near(199, 0.002)[0]


def test_white_hair_stays_white_and_a_dark_beard_dark(model):
    view, white = draw(model, 0, lamp=(0, 0.9, 0.3)), np.full(3, 0.6)
    view = repaint(view, view[0].crop.labels == Label.HAIR, to_srgb(white))
    view = repaint(view, stroke(view, [150, 175, 379], 44) & (view[0].crop.person > 0), to_srgb(HAIR), Label.BEARD)
    baked = Baked(model, [view])
    back = baked.near(model.mean[model.mean[:, 2].argmin()])
    assert back[2] > 0.8 * back[0] > 0.3
    assert baked.near(175, 0.005).max() < 1.5 * HAIR.max()


@pytest.mark.parametrize("toning", [(1, 1, 1), (1.1, 0.95, 0.75)], ids=["grey", "sepia"])
def test_a_photo_with_no_colour_takes_it_from_the_others(model, toning):
    old = draw(model, 30)
    old = repaint(old, np.ones((SIDE, SIDE), bool), (old[0].crop.pixels @ LUMINANCE)[..., None] * toning)
    baked = Baked(model, [old, draw(model, -25)])
    for place in (marks(model)[LEFT_CHEEK], model.mean[(model.mean @ [1, 1, 0]).argmax()]):
        assert baked.near(place) == pytest.approx(baked.near(place * [-1, 1, 1]), rel=0.15, abs=0.004)


def test_an_orange_cast_goes_and_a_natural_tone_stays():
    for skin in [(70, 50, 42), (140, 100, 78), (200, 155, 135), (210, 185, 175)]:
        tone = np.log(np.array(skin) / 255)
        orange = tone + np.log([1.25, 1, 0.6])
        assert without_cast(tone) == pytest.approx(tone, abs=0.01)
        assert np.ptp(without_cast(orange) - tone) < 0.7 * np.ptp(orange - tone)
        on_whites = -np.diff(orange - tone)
        assert without_cast(orange, on_whites) == pytest.approx(without_cast(orange))
        assert np.diff(without_cast(orange, 0 * on_whites)) == pytest.approx(np.diff(orange), abs=0.03)


def test_the_two_front_teeth_are_apart(model):
    teeth = model.parts == Part.TEETH
    counts = tooth_places(model, model.mean)[teeth, 0]
    middle, tooth = paint_teeth(np.array([[0, 0.4, 0], [0.5, 0.4, 0]]), ENAMEL) @ LUMINANCE
    assert (np.sign(counts) == np.sign(model.mean[teeth, 0]))[np.abs(counts) > 0.01].all() and middle < 0.8 * tooth


def test_the_hair_keeps_its_map_after_a_sculpt_but_not_after_a_dye(result):
    memory, head = Memory(), result.head

    def texture(vertices, settings=result.settings):
        return retexture(result.photos, settings, vertices, head.poses, head.colours, memory=memory)

    first, sculpted = texture(head.vertices), texture(head.vertices * [1.02, 1, 1])
    assert first.hair is not None and sculpted.hair is first.hair and (sculpted.colour != first.colour).any()
    red = replace(result.settings, texture=replace(result.settings.texture, hair_colour=(0.5, 0.02, 0.02)))
    dyed = texture(head.vertices, red).hair
    assert np.median(dyed[dyed[..., 3] > 200, 0]) > 2 * np.median(dyed[dyed[..., 3] > 200, 1])
