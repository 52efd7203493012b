"""A take's video and sound keep time with it."""

import wave
from fractions import Fraction

import acted
import av
import bpy
import numpy as np
import pytest

from blender_facefit import api
from blender_facefit.blender.animation import take_video
from blender_facefit.blender.animation.take_state import video_camera

BEEP_S, SAMPLES_A_SECOND = 0.6, 16_000
MILLISECOND = Fraction(1, 1000)


def save(path, pictures, times, sound_from=None):
    """The frames at these seconds, each with its number as the grey of its top edge, and a beep at BEEP_S."""
    with av.open(str(path), "w") as file:
        video = file.add_stream("libx264", 25, {"crf": "16", "preset": "veryfast", "bf": "0"}, time_base=MILLISECOND)
        video.height, video.width = pictures[0].shape[:2]
        if sound_from is not None:
            sound = file.add_stream("pcm_s16le", SAMPLES_A_SECOND, layout="mono")
            moments = np.arange(sound_from, 1.5, 1 / SAMPLES_A_SECOND)
            levels = (20_000 * np.sin(3000 * moments) * (moments > BEEP_S)).astype(np.int16)
            for start in range(0, len(levels), 160):
                samples = av.AudioFrame.from_ndarray(levels[None, start : start + 160], "s16", "mono")
                samples.rate, samples.pts = SAMPLES_A_SECOND, round(sound_from * SAMPLES_A_SECOND) + start
                file.mux(sound.encode(samples))
        for number, (pixels, time) in enumerate(zip(pictures, times)):
            frame = av.VideoFrame.from_ndarray(np.vstack([np.full_like(pixels[:32], 10 * number), pixels[32:]]))
            frame.pts, frame.time_base = round(time * 1000), MILLISECOND
            file.mux(video.encode(frame))
        file.mux(video.encode())
    return path


def beep_in_the_mix(path):
    bpy.ops.sound.mixdown(filepath=str(path), container="WAV", codec="PCM", format="S16")
    with wave.open(str(path)) as mix:
        levels = np.frombuffer(mix.readframes(mix.getnframes()), np.int16)[:: mix.getnchannels()]
        return (np.abs(levels) > 3000).argmax() / mix.getframerate()


def number_behind_the_head(person, frame, path):
    """Of the frame that Blender itself decodes for the camera's background."""
    bpy.context.scene.frame_set(frame)
    background = video_camera(person.head).data.background_images[0]
    scene = bpy.data.scenes.new("Probe")
    scene.use_nodes, scene.frame_current, scene.view_settings.view_transform = True, frame, "Standard"
    scene.render.resolution_x, scene.render.resolution_y = acted.SIZE
    nodes = scene.node_tree.nodes
    nodes.remove(nodes["Render Layers"])
    node = nodes.new("CompositorNodeImage")
    node.image = background.image
    for field in ("frame_start", "frame_duration", "frame_offset"):
        setattr(node, field, getattr(background.image_user, field))
    scene.node_tree.links.new(node.outputs[0], nodes["Composite"].inputs[0])
    scene.render.filepath = str(path)
    bpy.ops.render.render(write_still=True, scene=scene.name)
    return round(bpy.data.images.load(str(path)).pixels[-4 * acted.SIZE[0] * 8] * 25.5)


@pytest.mark.parametrize(("video_from", "sound_from"), [(0.31, 0), (0, 0.23)])
def test_the_sound_keeps_time_when_the_streams_start_apart(person, acting, tmp_path, video_from, sound_from):
    api.track(person, save(tmp_path / "cut.mkv", acting[:20], video_from + np.arange(20) / 25, sound_from))
    bpy.context.scene.frame_end = 24
    assert beep_in_the_mix(tmp_path / "mix.wav") == pytest.approx(BEEP_S - video_from, abs=0.01)
    assert number_behind_the_head(person, 13, tmp_path / "probe.png") in (12, 13)


def test_the_video_keeps_time_when_its_rate_varies(person, acting, tmp_path):
    times = np.r_[np.arange(12) / 25, 0.6 + np.arange(12) / 5]
    api.track(person, save(tmp_path / "phone.mp4", acting[:24], times))
    for number in (0, 6, 14, 22):
        frame = 1 + round(times[number] * 24)
        assert number_behind_the_head(person, frame, tmp_path / f"{number}.png") == number


def test_the_next_take_mutes_the_sound_of_a_head_that_was_renamed(person, acting, tmp_path):
    video = acted.save(tmp_path / "clip.mp4", acting[:4], with_sound=True)
    api.track(person, video)
    person.head.name = "Hero"
    api.track(person, video)
    assert [strip.mute for strip in take_video.strips(bpy.context.scene)] == [True, False]
