"""The operators that start a child process, run as a script runs them."""

import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import bpy
import cv2
import numpy as np
import pytest
from PIL import Image

from blender_facefit import api
from blender_facefit.blender import job_runner, jobs, project
from blender_facefit.blender.character import head
from blender_facefit.blender.photos import pins
from blender_facefit.blender.project import stored
from blender_facefit.blender.ui.run import Run
from blender_facefit.core.fit import drag
from blender_facefit.core.geometry.camera import pixels_per_metre
from blender_facefit.core.model import rig
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.worker import standby, tasks
from blender_facefit.worker.mailbox import Mailbox


def test_from_a_folder_to_a_shape_step_by_step_with_undo(add_on, portraits, tmp_path):
    shutil.copy(portraits[0], tmp_path / "é 人.JPG")
    (tmp_path / "broken.jpg").write_bytes(b"not a photo")
    Image.new("RGB", (400, 300), "grey").save(tmp_path / "wall.png")
    bpy.ops.facefit.add_photos(directory=str(tmp_path))
    (person,) = api.people()
    person.method = "merge"
    bpy.ops.facefit.fit()
    assert {photo.name: bool(photo.fit_object) for photo in person.photos if not photo.reason} == {"é 人.JPG": True}
    assert "no face" in person.photos["wall.png"].reason and person.photos["broken.jpg"].reason
    assert not person.head

    first = person.photos["é 人.JPG"].fit_object.data
    api.add_photos(person, portraits[1], tmp_path / "wall.png")
    bpy.ops.ed.undo_push()
    assert bpy.ops.facefit.merge("EXEC_DEFAULT", True) == {"FINISHED"}
    assert len(person.photos) == 4 and person.photos[3].fit and person.photos["é 人.JPG"].fit_object.data == first
    shape = head.given(person.head)
    bpy.ops.ed.undo()
    assert not api.people()[0].head
    bpy.ops.ed.redo()
    assert (head.given(api.people()[0].head) == shape).all()


def test_with_no_usable_photo_nothing_changes(add_on, tmp_path):
    Image.new("RGB", (400, 300), "grey").save(tmp_path / "wall.png")
    person = api.add_person()
    api.add_photos(person, tmp_path)
    names = bpy.data.objects.keys()
    with pytest.raises(RuntimeError, match="no face"):
        bpy.ops.facefit.reconstruct()
    assert bpy.data.objects.keys() == names and not person.shape


def test_a_video_becomes_frames_in_the_list(add_on, london, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "turn.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, (540, 540))
    for side in np.repeat(["left", "front", "right"], 5):
        writer.write(cv2.resize(cv2.imread(str(london / "037" / f"neutral_{side}.jpg")), (540, 540)))
    writer.release()
    person = api.add_person()
    api.add_photos(person, tmp_path / "turn.avi")
    assert {photo.frame // 5 for photo in person.photos} == {0, 1, 2}
    assert all(photo.name == f"turn.avi #{photo.frame}" and photo.plane for photo in person.photos)
    assert [given.frame for given in jobs.reconstruct(person).arguments["photos"]] == [p.frame for p in person.photos]


def test_packed_images_and_relative_paths_are_read(add_on, portraits, tmp_path):
    for path in portraits[:2]:
        shutil.copy(path, tmp_path)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "work.blend"))
    image = bpy.data.images.load(str(tmp_path / portraits[0].name))
    image.pack()
    (tmp_path / portraits[0].name).unlink()
    person = api.add_person()
    api.add_photos(person, image, f"//{portraits[1].name}")
    assert [stored.photo(photo).path.read_bytes() for photo in person.photos] == [p.read_bytes() for p in portraits[:2]]
    assert not project.why_no_fit(person)


def test_photos_move_with_the_blend_and_are_relinked_when_they_do_not(add_on, portraits, tmp_path):
    shutil.copytree(portraits[0].parent, tmp_path / "a" / "photos")
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "a" / "work.blend"))
    api.add_photos(api.add_person(), "//photos")
    bpy.ops.wm.save_mainfile()
    (tmp_path / "a").rename(tmp_path / "b")
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "b" / "work.blend"))
    (person,) = api.people()
    assert not project.missing_photos(person)

    (tmp_path / "b" / "photos").rename(tmp_path / "elsewhere")
    with pytest.raises(RuntimeError, match=r"obama\.jpg has been moved"):
        bpy.ops.facefit.reconstruct()
    with pytest.raises(FaceFitError, match="None of the missing"):
        api.relink(person, tmp_path / "b")
    bpy.ops.facefit.relink(filepath=str(tmp_path))
    assert [project.photo_path(photo) for photo in person.photos] == [
        tmp_path / "elsewhere" / p.name for p in portraits
    ]


def test_another_model_gives_a_new_head_and_keeps_the_old(person, shared_models):
    old = person.head
    api.add_pin(person.photos[0], api.landmarks(person.photos[0])[4])
    person.model, person.method = "ict", "merge"
    person.photos[1].use = person.photos[2].use = False
    new = api.merge(person)
    assert new != old and len(new.data.vertices) == len(stored.model(person).mean) != len(old.data.vertices)
    assert old.name in person.notice and old.data.materials and not len(api.pin_pixels(person.photos[0]))


def test_four_pins_bring_in_a_photo_in_which_no_face_is_found(person, tmp_path):
    first, marks = person.photos[0], api.landmarks(person.photos[0])
    pixels = [marks[landmark] for landmark in (4, 33, 263, 199)]
    wanted = tuple(pins.grab(first, pixel).pins[0] for pixel in pixels)
    Image.new("RGB", tuple(first.size), "grey").save(tmp_path / "blank.png")
    api.add_photos(person, tmp_path / "blank.png")
    person.method = "merge"
    stored.set_pins(person.photos[3], wanted)
    api.move_pin(person.photos[3], 0, pixels[0])
    api.merge(person)
    photo = person.photos[3]
    assert photo.posed and not photo.reason
    assert api.pin_pixels(photo)[:, 1] == pytest.approx(np.array(pixels), abs=0.5)


def test_a_second_person_leaves_the_first_alone(person, portraits, refit):
    before, second = head.given(person.head), api.add_person("Other")
    api.add_photos(second, *portraits)
    refit(second)
    assert (head.given(person.head) == before).all() and second.colour != person.colour
    assert second.head.location.x < -0.5 and project.active_person(bpy.context.scene) == second


def test_removing_a_photo_takes_its_objects_and_its_weight(person):
    count = len(bpy.data.objects)
    bpy.ops.facefit.remove_photo()
    assert len(bpy.data.objects) == count - 4
    assert np.sum([[rating.weight for rating in photo.ratings] for photo in person.photos], 0) == pytest.approx(1)


def test_an_answer_that_comes_after_the_project_changed_is_refused(person):
    request = jobs.reconstruct(person)
    api.remove_photo(person.photos[0])
    with pytest.raises(jobs.Outdated):
        request.apply(person, None)


def test_a_button_goes_on_from_loading_the_model_to_what_was_asked(add_on, model, portraits):
    person = api.add_person()
    request = replace(jobs.load_model(person.model), then=lambda person: jobs.add_photos(portraits[:1]))
    run = Run(bpy.context, person, request, gives_way=False)
    try:
        while not run.advance(bpy.context.scene):
            time.sleep(0.02)
    finally:
        run.close()
    assert person.photos.keys() == [portraits[0].name]


def test_a_released_pin_is_refined_from_the_last_fit_unless_it_lies_far_off(person, model):
    def refined():
        request = jobs.refine(person)
        answer = job_runner.answer(request)
        list(request.apply(person, answer))
        return "whole" if answer.result.timings else "quick"

    person.photos[2].use = False
    standby.dismiss()
    assert refined() == "whole"
    photo, face = person.photos[0], model.regions["face"] > 0.5
    before, chin = head.given(person.head), api.landmarks(photo)[199]
    down = np.array([0, 0.001 * pixels_per_metre(stored.camera(photo))])  # by a millimetre
    api.add_pin(photo, chin, chin + 4 * down)
    child = job_runner.start("reconstruct", jobs.reconstruct(person).arguments)
    job_runner.finish(child, gently=True)  # as when the artist takes hold of another pin
    result = job_runner.answer(jobs.refine(person)).result
    keyed = rig.posed(model, result.head.vertices, result.head.poses[0].expression)
    pixel = result.head.poses[0].camera.project(drag.pin_points(stored.pins(photo)).at(keyed, model.triangles))
    assert not result.timings and np.abs(pixel - chin - 4 * down).max() < 2 * down[1]  # the scene does the rest
    assert refined() == "quick" and np.ptp(api.pin_pixels(photo), axis=1).max() < 0.5
    assert head.given(person.head)[face].std(0) == pytest.approx(before[face].std(0), rel=0.02)

    api.remove_pin(photo, 0)
    assert refined() == "quick" and head.given(person.head) == pytest.approx(before, abs=1e-6)
    api.add_pin(photo, chin, chin + 15 * down)
    assert refined() == "whole"


def test_the_child_stays_for_the_next_job_until_its_surroundings_change_or_it_is_cut_short(add_on, monkeypatch):
    def worker(wait=True):
        child = job_runner.start("read_photos", {})
        if wait:
            assert list(child.wait())[-1] == ("done", ())
        job_runner.finish(child)
        return child.process

    first = worker()
    with pytest.raises(FaceFitError, match="no model"):
        job_runner.answer(jobs.load_model("nobody"))
    assert worker() is first and first.poll() is None
    monkeypatch.setenv("FACEFIT_OFFLINE", "1")
    second = worker()
    assert second is not first and first.poll() is not None
    assert worker(wait=False) is second and second.poll() is not None
    third = worker()
    standby.dismiss()
    assert third.poll() is not None


def test_an_idle_child_leaves(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "IDLE_S", 0.05)
    Mailbox(tmp_path, "call").send("rest", {})
    tasks.serve(tmp_path)
    assert list(Mailbox(tmp_path, "out").receive()) == [("done", None)]


def test_a_crash_in_the_child_is_an_error_message(person):
    request = jobs.reconstruct(person)
    child = job_runner.start(request.task, request.arguments)
    child.process.kill()
    with pytest.raises(FaceFitError, match="stopped unexpectedly"):
        list(child.wait())
    child.close()


def test_the_child_ends_with_a_parent_that_is_killed():
    script = """
import os
from blender_facefit.worker.process import Child
from blender_facefit.worker.mailbox import Mailbox
Mailbox.send = lambda *message: None  # so that the child would wait for ever
child = Child("", {}, quiet=False)
print(child._temporary.name, flush=True)
os._exit(0)
"""
    # The child holds this pipe too, so reading it to the end waits for the child.
    folder = subprocess.run(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, timeout=60
    ).stdout.strip()
    assert folder and not Path(folder).exists()
