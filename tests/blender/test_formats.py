"""Projects outlive the code and the model that saved them."""

import json
import lzma
import shutil
from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np
import pytest

import blender_facefit
from blender_facefit import api
from blender_facefit.blender import jobs, objects, project
from blender_facefit.blender.animation import take_video
from blender_facefit.blender.character import armature, companions, hair, head, shape, teeth
from blender_facefit.blender.photos import cameras, masks, pins
from blender_facefit.blender.project import properties, records, schema, stored
from blender_facefit.core.fit.drag import pin_points
from blender_facefit.core.model.morphable import Part
from blender_facefit.core.model.store import save_model
from blender_facefit.core.values.job import Pin
from blender_facefit.core.values.results import Hidden

ROOT = Path(__file__).parents[2]
VERSION_1, VERSION_4 = (ROOT / "tests" / "saved" / f"version_{number}" for number in (1, 4))
EXPECTED = json.loads((VERSION_1 / "expected.json").read_text())
NOSE_TIP, CHIN = 4, 199


@pytest.fixture(scope="module")
def old_blend(tmp_path_factory, model):
    folder = shutil.copytree(VERSION_1, tmp_path_factory.mktemp("old"), dirs_exist_ok=True)
    (folder / "project.blend").write_bytes(lzma.decompress((folder / "project.blend.xz").read_bytes()))
    return folder / "project.blend"


@pytest.fixture
def old(old_blend, add_on):
    bpy.ops.wm.open_mainfile(filepath=str(old_blend))
    return bpy.data.collections["Ada"].facefit


@pytest.fixture
def remodel(model, monkeypatch):
    """From then on, the default model is one with these changes."""

    def change(**changes):
        changed = replace(model, **changes)
        monkeypatch.setattr(stored, "prepared_model", lambda name: changed)
        return changed

    return change


def other_modes(model):
    """The same faces, from other coefficients: the modes are mixed, one is new, and the expressions are reordered."""
    mix = np.linalg.qr(np.random.default_rng(0).standard_normal((len(model.identity),) * 2))[0].astype(np.float32)
    return {
        "mean": model.mean + model.identity[0] / 2,
        "identity": np.concatenate([np.tensordot(mix, model.identity, 1), model.mean[None] * np.float32([0, 0.01, 0])]),
        "expressions": model.expressions[::-1],
        "expression_names": model.expression_names[::-1],
    }


def shown(thing):
    return objects.positions(thing.evaluated_get(bpy.context.evaluated_depsgraph_get()).data)


def sculpt(person):
    return head.sculpted(person.head) - head.given(person.head)


def smile(photo):
    model = stored.model(project.owner(photo))
    return schema.read_pose(photo.pose, model).expression[model.expression_names.index("mouthSmileLeft")]


def assert_has_shape(model, photo, wanted):
    """The teeth of a photo's own fit are the model's, which no photo has moved."""
    rows = model.parts[::500] != Part.TEETH
    assert model.shape(stored.fit(photo).identity)[::500][rows] == pytest.approx(np.array(wanted)[rows], abs=1e-3)


def test_a_version_1_project_opens_whole(old, model):
    front, left, right = old.photos
    assert old.version == properties.FORMAT_VERSION
    assert not (project.why_no_fit(old) or stored.why_no_model(old) or project.deleted(old))
    assert (old.stiffness, old.texture_size, old.segments["Mouth"].measure) == (1.5, "1024", "euclidean")
    assert api.pin_pixels(front) == pytest.approx(np.array([EXPECTED["pin"]]), abs=0.1)
    assert np.array_equal(stored.mask(left), np.outer(np.arange(50) >= 40, np.arange(50) < 21))
    assert stored.disabled_landmarks(right) == (CHIN,)
    assert sculpt(old).max() > 0.002 and old.colour.pixels[:3] == (1, 0, 1)
    for photo, wanted in zip(old.photos, EXPECTED["photos"], strict=True):
        assert [
            photo.score,
            stored.camera(photo).focal,
            smile(photo),
            *api.landmarks(photo)[NOSE_TIP],
        ] == pytest.approx([wanted["score"], wanted["focal"], wanted["smile"], *wanted["nose"]])
    for photo, wanted in zip((front, left), EXPECTED["photos"]):
        assert_has_shape(model, photo, wanted["fit"])
    assert stored.fit(right) and right.fit_object


def test_a_version_1_project_can_be_merged_textured_and_exported(old, model, reopen, tmp_path):
    bump, before, normal = sculpt(old), head.given(old.head), old.normal.packed_file.data
    old.segments["Nose"].count = 1
    assert 1e-4 < np.abs(head.given(old.head) - before).max() < 0.01 and not old.notice
    person = reopen()
    thing, painted = person.head, person.colour
    assert api.merge(person) == thing
    api.texture(person)
    api.export(person, tmp_path / "ada.glb")

    eyes, pixels = model.segments == 0, api.pin_pixels(person.photos[0])[0]
    assert sculpt(person) == pytest.approx(bump, abs=1e-6)
    assert head.given(thing)[eyes] == pytest.approx(before[eyes], abs=1e-6)
    assert pixels == pytest.approx(np.array([EXPECTED["pin"][0]] * 2), abs=0.5)
    nodes = thing.data.materials[0].node_tree.nodes
    assert nodes["Colour"].image == painted and painted.pixels[:3] == (1, 0, 1)
    assert nodes["Normal"].image == person.normal and person.normal.packed_file.data != normal
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(tmp_path / "ada.glb"))
    assert "jawOpen" in bpy.data.shape_keys[0].key_blocks


def test_a_version_1_project_opens_on_a_model_with_other_modes(old, model, remodel):
    changed = remodel(**other_modes(model))
    for photo, wanted in zip(old.photos[:2], EXPECTED["photos"]):
        assert_has_shape(changed, photo, wanted["fit"])
        assert smile(photo) == pytest.approx(wanted["smile"])


def test_a_version_1_person_is_upgraded_when_appended_or_linked(old_blend, add_on):
    for link in (False, True):
        bpy.ops.wm.read_homefile(use_empty=True)
        with bpy.data.libraries.load(str(old_blend), link=link) as (_, wanted):
            wanted.collections = ["Ada"]
        assert stored.mask(bpy.data.collections["Ada"].facefit.photos[1]).any()


def test_a_version_1_file_that_was_open_before_the_add_on_was_enabled(old_blend, add_on):
    blender_facefit.unregister()
    bpy.ops.wm.open_mainfile(filepath=str(old_blend))
    blender_facefit.register()
    assert len(api.pin_pixels(api.people()[0].photos[0])) == 1


def test_a_version_1_smile_lines_up_as_it_did_and_the_head_keeps_its_keys(old, model, reopen):
    def marks(vertices):
        return model.landmarks.at(vertices, model.triangles)[:468:4]

    person = reopen()
    photo = person.photos[0]
    wanted = marks(pins.posed_head(photo))
    assert np.abs(wanted - marks(shape.fitted(person))).max() > 0.003
    api.move_pin(photo, 0, api.pin_pixels(photo)[0, 1])  # which stores the pose anew
    api.use_expression(person, photo)
    offsets = objects.to_core(shown(person.head)) - head.sculpted(person.head)
    assert marks(shape.fitted(person) + offsets) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("model_is_loaded", [True, False])
def test_a_version_1_head_gets_the_rig_and_keeps_its_gaze_and_its_groups(
    old_blend, add_on, tmp_path, reopen, model, model_is_loaded
):
    def eyes(thing):
        thing.modifiers["Mine"].show_viewport = False
        rows = np.isin(model.parts, [Part.EYE_LEFT, Part.EYE_RIGHT])
        return np.array([bpy.context.scene.frame_set(frame) or shown(thing)[rows] for frame in (1, 9)])

    blender_facefit.unregister()  # so that the file stays version 1 while it is edited, as in that release
    bpy.ops.wm.open_mainfile(filepath=str(old_blend))
    thing = bpy.data.objects["Ada Head"]
    thing.location, thing.rotation_euler = (1, 2, 3), (0, 0, 1)
    thing.vertex_groups["Neck"].add([0], 0.25, "REPLACE")
    thing.modifiers.new("Mine", "SMOOTH").vertex_group = "Neck"
    target = thing.modifiers[0].object_to.constraints[0].target
    for frame, target.location in {1: (0.2, -0.5, 0), 9: (-0.1, -0.4, 0.1)}.items():
        target.keyframe_insert("location", frame=frame)
    wanted = eyes(thing)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "old.blend"))
    blender_facefit.register()
    with pytest.MonkeyPatch.context() as patch:
        if not model_is_loaded:
            patch.setattr(stored, "prepared_path", lambda name: tmp_path / "model.npz")
        bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "old.blend"))
        assert np.ptp(wanted, axis=0).max() > 0.003
        assert np.abs(eyes(api.people()[0].head) - wanted).max() < 2e-5
    person = reopen()
    thing = person.head
    assert person.version == properties.FORMAT_VERSION and bool(armature.rig_of(thing)) == model_is_loaded
    person.segments["Nose"].strength = person.segments["Nose"].strength
    assert np.abs(eyes(thing) - wanted).max() < 2e-5
    assert [modifier.type for modifier in thing.modifiers] == ["ARMATURE", "SMOOTH"]
    assert thing.vertex_groups[thing.modifiers["Mine"].vertex_group].weight(0) == 0.25
    assert [each for each in person.id_data.objects if each.type == "EMPTY"] == [project.gaze_target(thing)]


@pytest.fixture
def version_4(add_on, model, tmp_path):
    shutil.copy(VERSION_4 / "portrait.jpg", tmp_path)
    (tmp_path / "old.blend").write_bytes(lzma.decompress((VERSION_4 / "project.blend.xz").read_bytes()))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "old.blend"))
    return api.people()[0]


def test_a_version_4_project_opens_whole(version_4, reopen):
    wanted, person = json.loads((VERSION_4 / "expected.json").read_text()), reopen()
    (photo,) = person.photos
    camera = photo.camera
    assert person.version == properties.FORMAT_VERSION and not (project.why_no_fit(person) or project.deleted(person))
    assert (
        api.pin_pixels(photo)[0] == pytest.approx(np.array(wanted["pin"]), abs=0.01) and stored.mask(photo).sum() == 100
    )
    bpy.context.scene.frame_set(wanted["frame"])
    person.symmetry = 0  # which gives the head its shape again
    for name, thing in zip(("head", "lashes", "hair"), companions.with_head(person.head), strict=True):
        assert shown(thing)[::500] == pytest.approx(np.array(wanted[name]), abs=2e-5), name
    assert camera.location[:] == pytest.approx(wanted["camera"], abs=1e-5) and photo.camera != camera
    assert not cameras.is_adjusted(photo.fit_camera)


def test_a_version_4_project_keeps_its_edits_through_a_new_fit_and_a_new_take(version_4):
    person, (photo,) = version_4, version_4.photos
    thing, pin = hair.of(person.head), api.pin_pixels(photo)[0, 0]
    faces, (sound,) = objects.corners(thing.data), take_video.strips(bpy.context.scene)
    person.method, person.head.name = "merge", "Renamed"
    api.reconstruct(person)
    assert photo.digest and api.pin_pixels(photo)[0] == pytest.approx(np.array([pin, pin]), abs=0.5)
    assert np.array_equal(objects.corners(thing.data), faces) and stored.mask(photo).sum() == 100
    api.import_take(person, VERSION_4 / "take.csv")
    bpy.context.scene.frame_set(25)
    keys = person.head.data.shape_keys
    values = [keys.key_blocks[name].value for name in ("jawLeft", "jawRight", "eyeLookDownLeft")]
    assert values == pytest.approx([0.5, 0, 0.5], abs=1e-4) and sound.mute and not keys.animation_data.nla_tracks


def test_a_project_needs_no_new_fit_after_the_models_modes_change(person, model, remodel):
    photo = person.photos[0]
    api.add_pin(photo, api.landmarks(photo)[NOSE_TIP])
    pixels, before, weight = api.pin_pixels(photo), shape.fitted(person), smile(photo)
    shapes = [model.shape(stored.fit(photo).identity) for photo in person.photos]
    changed = remodel(**other_modes(model))
    for wanted, each in zip(shapes, person.photos):
        assert np.abs(changed.shape(stored.fit(each).identity) - wanted).max() < 1e-4
    assert smile(photo) == weight and api.pin_pixels(photo) == pytest.approx(pixels, abs=0.1)
    assert jobs.reconstruct(person).arguments["known_fits"].keys() == {1, 2}
    person.segments["Nose"].count = 1
    assert not person.notice and 1e-4 < np.abs(shape.fitted(person) - before).max() < 0.01


def test_pins_stay_put_when_the_faces_are_reordered_and_split_the_other_way(person, model, remodel):
    photo = person.photos[0]
    for landmark in (NOSE_TIP, CHIN, 50, 280, 9):
        api.add_pin(photo, api.landmarks(photo)[landmark])
    pixels, triangles = api.pin_pixels(photo), [pin.triangle for pin in stored.pins(photo)]
    split = replace(model, faces=np.roll(model.faces[::-1], 1, axis=1))
    marks = [Pin(row, weights, (0, 0)) for row, weights in zip(model.landmarks.triangles, model.landmarks.weights)]
    carried = [schema.read_pin(schema.write_pin(mark, model), split) for mark in marks]
    remodel(faces=split.faces, landmarks=pin_points(carried))
    assert [pin.triangle for pin in stored.pins(photo)] != triangles
    assert api.pin_pixels(photo) == pytest.approx(pixels, abs=0.5)


def test_a_model_that_this_computer_lacks_is_loaded_first_so_that_pins_count(person, model, monkeypatch, tmp_path):
    api.add_pin(person.photos[0], api.landmarks(person.photos[0])[NOSE_TIP])
    monkeypatch.setattr(stored, "prepared_path", lambda name: tmp_path / "model.npz")
    first, other = jobs.reconstruct(person), jobs.texture(person)
    assert first.task == other.task == "prepare_model"
    save_model(model, tmp_path / "model.npz")
    assert len(first.then(person).arguments["photos"][0].pins) == 1 and other.then(person).task == "retexture"


def test_new_and_upgraded_projects_hold_just_the_documented_keys(person, old_blend):
    def keys(person):
        photo = person.photos[0]
        texts = (person.shape, person.merged, person.held, photo.fit, photo.pose, person.photos[1].mask)
        return [set(records.load(text)) for text in texts] + [set(project.pin_rows(photo)[0])]

    person.segments["Eyes"].locked = True
    api.add_pin(person.photos[0], api.landmarks(person.photos[0])[NOSE_TIP])
    api.set_mask(person.photos[1], np.eye(9))
    masks.remember(person.photos[2], Hidden(np.eye(9, dtype=bool), (0, 0, 9, 9)))
    later = {*records.load(person.photos[2].hidden), *records.load(person.hair_shape)}
    new, manual = keys(person), (ROOT / "docs" / "formats.md").read_text("utf-8")
    bpy.ops.wm.open_mainfile(filepath=str(old_blend))
    assert keys(api.people()[0]) == [new[0] - {"smile"}, *new[1:]]
    assert {key for key in later.union(*new) if f"`{key}`" not in manual} == set()


def test_no_stored_property_changes_its_name_default_or_numbers(add_on):
    """Blender stores only what was set, by name, and a choice by its number. Any change here needs a migration."""
    saved = json.loads((VERSION_1 / "properties.json").read_text())
    for kind, fields in saved.items():
        for name, was in fields.items():
            now = getattr(properties, kind).bl_rna.properties[name]
            assert [now.type, getattr(now, "default", None)] == [was["type"], was["default"]], name
            choices = {item.identifier: item.value for item in getattr(now, "enum_items", ())}
            assert choices.items() >= was["choices"].items(), name


def test_clearing_a_version_4_head_gives_the_new_keys_and_teeth_and_keeps_the_old_head(version_4, model):
    person, old = version_4, version_4.head
    person.method, person.head = "merge", None
    new = api.reconstruct(person)
    assert new != old and teeth.of(new) and not teeth.of(old) and old.name in bpy.context.scene.objects
    assert head.SCANNED_KEYS in new.data and head.SCANNED_KEYS not in old.data
