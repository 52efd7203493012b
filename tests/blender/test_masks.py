"""The automatic mask, and the artist's corrections of it."""

import bpy
import numpy as np
import pytest

from blender_facefit import api
from blender_facefit.blender import jobs
from blender_facefit.blender.photos import masks, strokes
from blender_facefit.blender.project import stored
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.results import Hidden

BRIDGE, NOSE_TIP, CHIN = 168, 4, 199
FOUND = Hidden(np.outer(np.arange(100) < 50, np.arange(200) < 100), (100, 200, 500, 400))  # 100 to 300, 200 to 300


def brush(photo, start, end, radius, *, ignore):
    stroke = strokes.MaskStroke(photo, ignore=ignore)
    stroke.paint(start, end, radius)
    stroke.commit(photo)


def at(photo, mask, *pixels):
    columns, rows = (np.array(pixels) / photo.size * mask.shape[::-1]).astype(int).T
    return mask[rows, columns].tolist()


def shown(photo):
    found = masks.still_automatic(photo, stored.unmask(photo))
    return masks.resampled(found.mask, found.box, masks.brush_shape(photo.size), masks.whole(photo))


def test_erasing_overrules_only_the_automatic_mask_and_painting_takes_that_back(person, reopen):
    masks.remember(person.photos[0], FOUND)
    brush(person.photos[0], (250, 250), (450, 250), 20, ignore=False)
    person = reopen()
    photo, places = person.photos[0], [(150, 250), (250, 250), (450, 250)]
    assert at(photo, api.automatic_mask(photo), *places) == [True, True, False]
    assert at(photo, shown(photo), *places) == [True, False, False]
    asked = jobs.reconstruct(person).arguments
    assert at(photo, asked["photos"][0].unmask, *places) == [False, True, False] and asked["photos"][0].mask is None
    assert asked["known_fits"].keys() == {1, 2}
    brush(photo, (250, 250), (450, 250), 25, ignore=True)
    assert stored.unmask(photo) is None and at(photo, stored.mask(photo), *places) == [False, True, True]


def test_the_brush_is_fine_on_a_scripts_coarse_masks(person):
    photo = person.photos[0]
    api.set_mask(photo, np.eye(2))
    api.set_unmask(photo, np.ones((3, 1)))
    brush(photo, (100, 100), (100, 100), 10, ignore=False)
    assert at(photo, stored.mask(photo), (100, 100), (120, 100)) == [False, True] and stored.unmask(photo).all()
    with pytest.raises(FaceFitError, match="rows and columns"):
        api.set_unmask(photo, np.ones(3))


def test_an_answer_is_not_used_if_the_artist_erased_meanwhile(person):
    request = jobs.texture(person)
    api.set_unmask(person.photos[0], np.eye(2))
    with pytest.raises(jobs.Outdated):
        request.apply(person, {})


def test_glasses_are_masked_until_they_are_erased_and_again_after_a_reset(add_on, shared):
    person = api.add_person()
    api.add_photos(person, shared / "photos/wild/glasses/0.jpg")
    (photo,), person.method = person.photos, "merge"
    assert not api.automatic_mask(photo).any()
    api.merge(person)
    found, marks = api.automatic_mask(photo), api.landmarks(photo)
    span, places = np.ptp(marks[:, 0]), marks[[BRIDGE, NOSE_TIP, CHIN]]
    assert at(photo, found, *places) == [True, False, False] and "Glasses" in person.advice
    assert photo.grade_reason == "part of the face is hidden"

    brush(photo, marks[BRIDGE], marks[BRIDGE], span, ignore=False)
    brush(photo, marks[CHIN], marks[CHIN], span / 10, ignore=True)
    api.merge(person)
    assert "Glasses" not in person.advice and not any(at(photo, shown(photo), *places))
    assert photo.grade == "good", photo.grade_reason
    bpy.ops.facefit.clear(what="MASK")
    assert stored.mask(photo) is None and (shown(photo) != found).sum() < 0.05 * found.sum()
