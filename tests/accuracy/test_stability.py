"""A change that is too small to see leaves the head as it is, and a pin moves only the face."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from blender_facefit.core import pipeline
from blender_facefit.core.fit.lens import lens_blocks, usual_focal
from blender_facefit.core.geometry.camera import focal_in_mm, pixels_per_metre
from blender_facefit.core.model import rig
from blender_facefit.core.photos.sources import gather
from blender_facefit.core.pipeline import Memory, reconstruct, repin
from blender_facefit.core.values.job import Photo, Pin, Settings
from blender_facefit.core.values.observation import Observation

SHAPE = Settings(texture=None)
JAW = 136  # a landmark on the person's right
CHANGES = {
    "shift": lambda image: np.pad(image, ((1, 0), (1, 0), (0, 0)), "edge")[:-1, :-1],
    "resize": lambda image: cv2.resize(image, None, fx=1.01, fy=1.01, interpolation=cv2.INTER_CUBIC),
}


@pytest.fixture(scope="module")
def fitted(stranger):
    """The head from one portrait, and the memory that it left."""
    memory = Memory()
    return reconstruct([Photo(stranger)], SHAPE, memory=memory), memory


def moved_mm(first, second):
    return 1000 * np.linalg.norm(first.head.vertices - second.head.vertices, axis=1)


def lenses_mm(result):
    return [focal_in_mm(pose.camera.focal, size) for pose, size in zip(result.head.poses, result.sizes) if pose]


@pytest.mark.parametrize("change", CHANGES)
def test_a_shift_or_a_resize_leaves_the_head_the_lens_and_the_hair(model, stranger, fitted, tmp_path, change):
    cv2.imwrite(str(tmp_path / "changed.png"), CHANGES[change](cv2.imread(str(stranger))))
    first, second = fitted[0], reconstruct([Photo(tmp_path / "changed.png")], SHAPE)
    # The segmentation's borders move by a millimetre or so, and the ears, skull and neck follow them.
    assert moved_mm(first, second)[model.regions["face"] > 0.5].max() < 0.8 and moved_mm(first, second).max() < 1.5
    assert lenses_mm(second) == pytest.approx(lenses_mm(first), rel=0.02)
    assert np.ptp(second.head.hair.vertices[:, 0]) == pytest.approx(np.ptp(first.head.hair.vertices[:, 0]), abs=0.002)


def test_a_pin_on_the_jaw_is_met_and_leaves_the_nape(model, fitted):
    (first, memory), triangle, weights = fitted, model.landmarks.triangles[JAW], model.landmarks.weights[JAW]

    def pixel(head):
        pose = head.poses[0]
        return pose.camera.project(
            weights @ rig.posed(model, head.vertices, pose.expression)[model.triangles[triangle]]
        )

    millimetre = pixels_per_metre(first.head.poses[0].camera) / 1000
    pin = Pin(int(triangle), tuple(weights.tolist()), tuple(pixel(first.head) - [6 * millimetre, 0]))
    photos, poses = [replace(first.photos[0], pins=(pin,))], {0: first.head.poses[0]}
    pinned = repin(photos, SHAPE, known_fits={}, start_poses=poses, memory=memory)
    nape = (model.mean[:, 2] < -0.04) & (model.mean[:, 1] < -0.03)
    assert np.linalg.norm(pixel(pinned.head) - pin.pixel) < millimetre
    assert moved_mm(first, pinned).max() > 3 and moved_mm(first, pinned)[nape].max() < 1


def test_a_memory_repeats_no_stage(fitted, monkeypatch):
    first, memory = fitted
    for stage in ("fit_photo", "refine", "fit_whole"):
        monkeypatch.setattr(pipeline, stage, lambda *_, stage=stage: pytest.fail(f"{stage} ran again"))
    again = reconstruct(first.photos, SHAPE, memory=memory)
    assert np.array_equal(again.head.vertices, first.head.vertices)


def test_a_videos_frames_share_one_lens(shared):
    lenses = lenses_mm(reconstruct(gather([shared / "photos/hard/video-long-hair/0.mp4"]), replace(SHAPE, hair="none")))
    assert len(lenses) > 3 and lenses == pytest.approx([lenses[0]] * len(lenses), rel=1e-6)


def test_photos_share_a_lens_by_their_video_or_by_their_tag_and_size():
    def seen(name, frame=None, size=(300, 200), tag=None):
        return Observation(Photo(name, frame), size, None, None, exif_focal_mm=tag)

    photos = [seen("a.mp4", 0), seen("a.mp4", 9), seen("b.mp4", 0), seen("c.jpg"), seen("d.jpg")]
    photos += [seen("e.jpg", tag=50), seen("f.jpg", tag=50), seen("g.jpg", size=(200, 200), tag=50)]
    assert lens_blocks(photos, [1000] * 8, same_camera=False) == [0, 0, 1, 2, 3, 4, 4, 5]
    assert set(lens_blocks(photos, [1000] * 8, same_camera=True)) == {0}
    zoomed = [seen("a.mp4", frame) for frame in range(4)]
    assert lens_blocks(zoomed, [1000, 2500, 1200, 2300], same_camera=False) == [0, 1, 0, 1]


def test_the_expected_lens_has_no_jump_between_a_portrait_and_a_selfie():
    focals = [usual_focal((3024, 4032), scale) for scale in np.geomspace(2000, 25000, 2500)]
    assert np.abs(np.diff(np.log(focals))).max() < 0.01
