"""A .blend keeps only the person of each photo, and goes by the contents of the photo's file."""

import io
import os
import re
from dataclasses import replace

import bpy
import numpy as np
import pytest
from PIL import Image, ImageOps

from blender_facefit import api
from blender_facefit.blender.photos import originals
from blender_facefit.blender.project import stored
from blender_facefit.core.export.cutout import cut_out
from blender_facefit.core.values.delivery import BACKDROP

NOSE_TIP = 4
PERSON, BYSTANDER = np.s_[130:400, 370:600], np.s_[:, 700:]  # the face, and the other half of the picture


@pytest.fixture
def photo(add_on, portraits, stranger, tmp_path):
    """Of two people, shoulder to shoulder, in a person with the quickest settings."""
    both = Image.new("RGB", (1200, 700))
    both.paste(Image.open(portraits[0]), (0, 0))
    both.paste(Image.open(stranger).crop((330, 80, 850, 780)), (680, 0))
    both.save(tmp_path / "two.bmp")
    person = api.add_person()
    api.add_photos(person, tmp_path / "two.bmp")
    person.method, person.texture_size, person.photos[0].face = "merge", "1024", (480, 260)
    return person.photos[0]


def pictures_in(blend):
    """Every JPEG anywhere in the file."""
    content = blend.read_bytes()
    return [
        np.asarray(Image.open(io.BytesIO(content[at.start() :]))) for at in re.finditer(b"\xff\xd8\xff\xe0", content)
    ]


def test_the_whole_photo_is_shown_but_only_the_person_is_saved(photo, tmp_path):
    def save():
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "work.blend"), compress=False)
        assert photo.plane.data == photo.camera.data.background_images[0].image == originals.shown(photo) != photo.image
        assert bpy.app.tempdir.encode() + b"facefit" not in (tmp_path / "work.blend").read_bytes()
        return pictures_in(tmp_path / "work.blend")

    whole = np.asarray(Image.open(tmp_path / "two.bmp")).astype(int)
    assert tuple(originals.shown(photo).size) == (1200, 700) and save() == []
    api.merge(api.people()[0])
    bpy.ops.file.pack_all()
    (packed,) = save()
    assert np.abs(packed[PERSON] - whole[PERSON]).mean() < 3 and np.abs(packed[BYSTANDER] - float(BACKDROP)).max() < 3
    thumbnail = np.reshape(photo.image.preview.image_pixels_float[:], (128, 128, 4))
    assert np.ptp(thumbnail[40:90, 80:, :3]) < 0.02 < np.ptp(thumbnail[40:90, :70, :3])


def test_a_cropped_photo_takes_its_pins_and_its_mask_along(photo, tmp_path):
    person = api.people()[0]
    api.merge(person)
    marks = api.landmarks(photo)
    api.add_pin(photo, marks[NOSE_TIP])
    api.set_mask(photo, np.outer(np.arange(70) >= 60, np.arange(120) < 40))
    Image.open(tmp_path / "two.bmp").resize((450, 480), box=(100, 20, 700, 660)).save(tmp_path / "two.bmp")
    api.merge(person)
    wanted = (marks - [100, 20]) * 0.75
    assert tuple(photo.size) == tuple(photo.image.size) == (450, 480) and not person.notice
    assert np.abs(api.landmarks(photo) - wanted).mean() < 2
    assert api.pin_pixels(photo)[0] == pytest.approx(wanted[[NOSE_TIP] * 2], abs=0.7)
    rows, columns = np.nonzero(stored.mask(photo))
    assert (rows.min(), columns.max() + 1) == pytest.approx((435, 225), abs=1)


def test_another_picture_of_the_same_size_and_date_is_fitted_anew_and_loses_no_pin(photo, tmp_path):
    def write(picture):
        picture.save(path)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert path.stat().st_size == status.st_size

    person, path = api.people()[0], tmp_path / "two.bmp"
    status, first = path.stat(), Image.open(path).copy()
    api.merge(person)
    marks = api.landmarks(photo)
    api.add_pin(photo, marks[NOSE_TIP])
    write(ImageOps.pad(first.crop((0, 0, 680, 700)).rotate(12), first.size, centering=(1, 0)))
    api.merge(person)
    assert api.landmarks(photo)[NOSE_TIP, 0] > marks[NOSE_TIP, 0] + 400
    assert not stored.pins(photo) and "set aside" in person.notice
    write(first)
    api.merge(person)
    assert api.pin_pixels(photo)[0] == pytest.approx(marks[[NOSE_TIP] * 2], abs=0.5)


def test_a_face_that_the_hair_reaches_over_is_cut_away(result):
    width, height = result.sizes[2]
    white, (left, top, right, bottom) = np.full((height, width, 3), 255, np.uint8), result.faces[2][0]
    wide = replace(result.head.hair, vertices=result.head.hair.vertices * [4, 1, 1])
    result = replace(result, head=replace(result.head, hair=wide))
    beside = (right + 0.5 * (right - left), top - 40, right + 1.5 * (right - left), bottom)
    there = np.s_[int(beside[1]) + 3 : int(beside[3]) - 3, int(beside[0]) + 3 : int(beside[2]) - 3]
    assert cut_out(white, result, 2)[there].max() == 255
    shown = cut_out(white, replace(result, faces=((), (), (*result.faces[2], beside))), 2)
    assert shown[there].max() == BACKDROP and shown[int(top + bottom) // 2, int(left + right) // 2, 0] == 255
