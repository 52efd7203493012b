"""Videos are made with ffmpeg, as phones write them."""

import shutil
import subprocess
from contextlib import closing

import av
import cv2
import numpy as np
import pytest
from encoding import mux_frames
from PIL import Image

from blender_facefit.core.photos.decode import read_photo
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.photos.sources import gather
from blender_facefit.core.photos.video import Video
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.core.values.job import Photo

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
VIEWS = ["left_profile", "left", "front", "right", "right_profile"]
SHOT = 9  # frames


def ffmpeg(*arguments, frames=()):
    content = b"".join(np.ascontiguousarray(frame).tobytes() for frame in frames)
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], input=content, check=True)


def film(path, frames, *options, rate=30):
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "{}x{}".format(*frames[0].shape[1::-1]), "-r", rate, "-i", "-"]
    ffmpeg(*raw, *options, "-pix_fmt", "yuv420p", "-crf", 16, "-preset", "veryfast", path, frames=frames)
    return path


def shot(path, zoom, sharp):
    """A drifting camera, shaken in all but one frame."""
    photo, frames = np.asarray(Image.open(path).resize((720, 720))), []
    for step in range(SHOT):
        move = cv2.getRotationMatrix2D((360, 360), step - 4, zoom) + np.array([[0, 0, 3 * step - 130], [0, 0, -40]])
        frame = cv2.warpAffine(photo, move, (480, 640), borderMode=cv2.BORDER_REPLICATE)
        frames.append(frame if step == sharp else cv2.blur(frame, (7, 1) if step % 2 else (1, 7)))
    return frames


def test_sharp_frames_of_one_person_over_all_poses_through_cuts_and_zooms(london, tmp_path):
    shots = [
        (london / "003" / f"neutral_{view}.jpg", 1.3 - 0.2 * abs(index - 2), 2 + index)
        for index, view in enumerate(VIEWS)
    ]
    shots.insert(2, (london / "002" / "neutral_right.jpg", 1.1, 4))
    frames = [frame for one in shots for frame in shot(*one)] + [np.zeros((640, 480, 3), np.uint8)] * 4
    photos = gather([film(tmp_path / "clip.mp4", frames)])
    assert [divmod(photo.frame, SHOT) for photo in photos] == [(0, 2), (1, 3), (3, 4), (4, 5), (5, 6)]
    assert not any(hasattr(seen, "reason") for seen in observe(photos, "face-mesh", crop_side=256))


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_the_display_matrix_is_obeyed_as_ffmpeg_obeys_it(degrees, mirror, portraits, tmp_path):
    plain = film(tmp_path / "plain.mp4", [np.asarray(Image.open(portraits[0]).resize((96, 128)))] * 3)
    data = bytearray(plain.read_bytes())
    cos, sin = (round(65536 * turn(np.radians(degrees))) for turn in (np.cos, np.sin))
    matrix = data.index(b"tkhd") + 44
    data[matrix : matrix + 20] = np.array([mirror * cos, sin, 0, -mirror * sin, cos], ">i4").tobytes()
    plain.write_bytes(data)
    ffmpeg("-i", plain, "-frames:v", 1, tmp_path / "shown.png")
    pixels = read_photo(Photo(plain.rename(tmp_path / "видео: 100%d.MOV"), 1)).pixels
    assert np.abs(pixels - np.asarray(Image.open(tmp_path / "shown.png"), float)).mean() < 3


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_frame_number_means_a_time_even_where_the_rate_varies(suffix, tmp_path):
    """The brightness tells the time. The second half has a fifth of the frames."""
    frames = [np.full((64, 64, 3), level, np.uint8) for level in range(240)]
    dropping = ["-vf", "select='lt(n,120)+not(mod(n+1,5))'", "-vsync", "vfr", "-g", 50]
    path = film(tmp_path / f"a.{suffix}", frames, *dropping, rate=10)
    rate = cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FPS)
    for seconds in (0, 2, 7, 11, 15.4, 22.4):
        assert read_photo(Photo(path, round(seconds * rate))).pixels.mean() == pytest.approx(10 * seconds, abs=3)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "mts", "avi", "wmv"])
def test_frames_keep_the_numbers_that_opencv_gave_them(suffix, tmp_path):
    """Stored projects hold these numbers. Each frame shows its place in the file as eight bars."""
    frames = np.unpackbits(np.arange(130, dtype=np.uint8)[:, None], axis=1)[:, None, :, None] * np.uint8(255)
    frames = frames.repeat(16, 1).repeat(16, 2).repeat(3, 3)
    codec = [] if suffix == "wmv" else ["-c:v", "libx264"]
    path = film(tmp_path / f"a.{suffix}", frames, *codec, "-g", 25, rate="30000/1001")
    capture, places = cv2.VideoCapture(str(path)), {}
    for place in range(125):
        capture.grab()
        places[round(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 * capture.get(cv2.CAP_PROP_FPS))] = place
    for number in (3, 60, 99, 100, 101, 124):
        assert np.packbits(read_photo(Photo(path, number)).pixels[8, 8::16, 1] > 128) == places[number]


def flat_video(path, codec, luma_chroma, **tags):
    """10 bits, and one value in each plane."""
    frame = av.VideoFrame(64, 64, "yuv420p10le")
    for plane, value in zip(frame.planes, luma_chroma):
        plane.update(np.full(plane.buffer_size // 2, round(value), np.uint16).tobytes())
    for name, number in tags.items():
        setattr(frame, name, number)
    with av.open(path, "w", "mpegts" if path.suffix == ".mts" else None) as file:
        stream = file.add_stream(codec, 30, {"crf": "1"}, width=64, height=64, pix_fmt="yuv420p10le", **tags)
        mux_frames(file, stream, frame, 5)
    return read_photo(Photo(path, 2)).pixels[32, 32].astype(int)


CODED = [("a.mov", "libx265"), ("a.mkv", "libx265"), ("a.mts", "libx265"), ("a.webm", "av1"), ("a.mp4", "av1")]


@pytest.mark.parametrize(("name", "codec"), CODED)
@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_hdr_puts_a_grey_card_at_a_neutral_middle_grey(transfer, name, codec, tmp_path):
    """ITU-R BT.2408 gives the card 38% of the signal in both systems: 26 nits, where white is 203."""
    tags = {"color_primaries": 9, "color_trc": transfer, "colorspace": 9, "color_range": 1}
    grey = flat_video(tmp_path / name, codec, (64 + 876 * 0.38, 512, 512), **tags)
    assert grey == pytest.approx([100] * 3, abs=3)
    assert np.ptp(grey) == 0


@pytest.mark.parametrize(("name", "codec"), CODED)
@pytest.mark.parametrize("full", [False, True])
def test_ten_bits_in_either_range(full, name, codec, tmp_path):
    red, green, blue = np.array([230, 120, 30]) / 255
    luma = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    signal = np.array([luma, (blue - luma) / 1.8556, (red - luma) / 1.5748])
    values = signal * 1023 + [0, 512, 512] if full else signal * [876, 896, 896] + [64, 512, 512]
    tags = {"color_primaries": 1, "color_trc": 1, "colorspace": 1, "color_range": 1 + full}
    assert flat_video(tmp_path / name, codec, values, **tags) == pytest.approx([230, 120, 30], abs=1)


def test_wide_pixels_are_made_square_before_the_frame_is_shrunk(tmp_path):
    path = film(tmp_path / "a.mp4", [np.zeros((48, 48, 3), np.uint8)] * 2, "-vf", "setsar=4/3")
    with closing(Video(path)) as video:
        assert [video.read(0)[1].shape, video.read(1, max_side=32)[1].shape] == [(48, 64, 3), (24, 32, 3)]


def test_a_playlist_in_a_videos_name_opens_no_other_file(tmp_path):
    film(tmp_path / "other.mp4", [np.zeros((16, 16, 3), np.uint8)] * 3)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(FaceFitError, match="not a readable video"):
        read_photo(Photo(tmp_path / "a.mp4", 0))


@pytest.mark.parametrize("space", ["bt709", "smpte170m"])
def test_skin_keeps_its_colour(space, tmp_path):
    frames = [np.full((64, 64, 3), (200, 120, 90), np.uint8)]
    tags = ["-colorspace", space, "-color_primaries", space, "-color_trc", space]
    path = film(tmp_path / "a.mp4", frames, "-vf", f"scale=out_color_matrix={space}", *tags)
    assert read_photo(Photo(path, 0)).pixels[9, 9] == pytest.approx([200, 120, 90], abs=3)


def test_videos_that_give_nothing_get_their_cause(tmp_path):
    blank = film(tmp_path / "blank.mp4", [np.zeros((64, 64, 3), np.uint8)] * 5)
    (tmp_path / "cut.mp4").write_bytes(blank.read_bytes()[:500])
    found = observe([*gather([tmp_path]), Photo(blank, 99)], "face-mesh", crop_side=256)
    assert [seen.reason.split(":")[0] for seen in found] == [
        "no face found",
        "not a readable video",
        "frame 99 cannot be decoded",
    ]


def test_over_an_hour_is_refused(tmp_path):
    with pytest.raises(FaceFitError, match="limit of 60"):
        gather([film(tmp_path / "long.mp4", [np.zeros((16, 16, 3), np.uint8)] * 70, rate="1/60")])
