"""Frames of a video, as a player shows them: upright, in sRGB and with square pixels."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter

from ..values.errors import FaceFitError
from . import colour

SEEK_BEYOND_S = 3  # For a shorter jump than this, decoding forwards is quicker than seeking.
HD_PX = 1280
UNREADABLE = "not a readable video: it is damaged, cut short, or of an unknown format"
# FFmpeg's quick conversion rounds down, by enough to tint greys.
EXACT = Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP


class Video:
    """A video reader, which must be closed after use.

    A frame's number is its time multiplied by the mean frame rate. Phones vary the rate, so a count of frames would not
    lead back to the same picture after a seek. Projects store these numbers, so they must never change.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._reformatter = VideoReformatter()
        self._open()
        self.rate = float(self._stream.average_rate or self._stream.guessed_rate or 0)
        if not self.rate > 0:
            self.close()
            raise FaceFitError(UNREADABLE)
        seconds = max(self._container.duration or 0, 0) / av.time_base
        self.length = self._stream.frames or round(seconds * self.rate)  # 0 where the file does not say
        self.start = float(
            (self._stream.start_time or 0) * (self._stream.time_base or 0)
        )  # seconds, on the file's clock
        self.duration = _stated_duration(self._container, self._stream)

    def close(self) -> None:
        self._opened.close()

    def read(
        self, frame: int, max_side: int | None = None, *, true_colour: bool = True
    ) -> tuple[int, np.ndarray] | None:
        """Return the number and RGB pixels of the first frame at or after `frame`, or None. Call in ascending order."""
        if frame - self._at > SEEK_BEYOND_S * self.rate:
            self._seek_before(frame)
        while self._at < frame:
            if not self._advance():
                return None
        return self._at, self._as_shown(self._frame, max_side, true_colour)

    def play(self, max_side: int, *, true_colour: bool) -> Iterator[tuple[float, np.ndarray]]:
        """Yield each remaining frame with its time in seconds. `true_colour` takes several times as long."""
        time = -1 / self.rate
        while self._advance():
            stamped = self._seconds(self._frame)
            time = stamped if stamped > time else time + 1 / self.rate
            yield time, self._as_shown(self._frame, max_side, true_colour)

    def sound(self) -> Iterator[av.AudioFrame]:
        """Decode the audio instead of the pictures. Yield nothing if there is no audio that can be decoded."""
        with suppress(av.FFmpegError):
            yield from self._container.decode(audio=0) if self._container.streams.audio else ()

    def _open(self) -> None:
        with ExitStack() as stack:
            try:
                self._container = stack.enter_context(_container(self._path, stack))
                self._stream = self._container.streams.video[0]
            except (av.FFmpegError, IndexError) as error:
                raise FaceFitError(UNREADABLE) from error
            if self._stream.codec_context is None:
                raise FaceFitError(UNREADABLE)
            self._opened = stack.pop_all()
        # Timestamps that FFmpeg generates would renumber the frames.
        self._container.flags &= ~av.container.Flags.gen_pts.value  # type: ignore[operator]
        self._stream.thread_type = "AUTO"
        self._frames, self._at = self._decoded(), -1

    def _decoded(self) -> Iterator[av.VideoFrame]:
        """Yield decoded frames. Like a player, skip damaged ones and stop where the file is cut short."""
        with suppress(av.FFmpegError):
            for packet in self._container.demux(self._stream):
                with suppress(av.FFmpegError):
                    yield from self._stream.decode(packet)

    def _advance(self) -> bool:
        if (frame := next(self._frames, None)) is None:
            return False
        time = round(self._seconds(frame) * self.rate)
        self._frame, self._at = frame, time if time > 0 else self._at + 1
        return True

    def _seconds(self, frame: av.VideoFrame) -> float:
        stamp = frame.pts or frame.dts  # An AVI has only a DTS, and its last frames have neither.
        ticks = 0 if stamp is None else stamp - (self._stream.start_time or 0)
        return ticks * float(self._stream.time_base or 0)

    def _seek_before(self, frame: int) -> None:
        """Seek to before `frame`. In a file with no index a seek may land late, so it is retried from further back."""
        margin = 1
        while margin < frame:
            ticks = round((frame - margin) / self.rate / float(self._stream.time_base or 1))
            with suppress(av.FFmpegError):
                self._container.seek(ticks + (self._stream.start_time or 0), stream=self._stream)
                self._frames, self._at = self._decoded(), frame  # A frame with no timestamp then counts as too late.
                if self._advance() and self._at < frame:
                    return
            margin *= 8
        self.close()
        self._open()

    def _as_shown(self, frame: av.VideoFrame, max_side: int | None, true_colour: bool) -> np.ndarray:
        stretch = float(self._stream.sample_aspect_ratio or 1)
        size = np.array([frame.width * (stretch if 1 / 4 < stretch < 4 else 1), frame.height])
        scale = min(1, max_side / size.max()) if max_side else 1
        width, height = (max(1, round(side)) for side in size * scale)
        space = colour.numbered(frame.color_primaries, frame.color_trc) if true_colour else None
        # Players assume BT.709 for untagged HD video. Below HD, FFmpeg's default of BT.601 applies.
        untagged_hd = frame.colorspace == colour.UNSPECIFIED and max(frame.width, frame.height) >= HD_PX
        filtering = Interpolation.AREA if scale < 1 else Interpolation.BICUBIC
        pixels = self._reformatter.reformat(
            frame,
            width,
            height,
            "rgb48le" if space else "rgb24",
            src_colorspace=Colorspace.ITU709 if untagged_hd else None,
            interpolation=filtering | EXACT if true_colour else filtering,
        ).to_ndarray()
        return np.ascontiguousarray(_upright(colour.to_srgb(pixels, space), frame))


def colour_numbers(path: Path) -> tuple[int, int]:
    """The primaries and the transfer curve that a file names. To FFmpeg, an AVIF photo is a video of one frame."""
    with ExitStack() as stack, _container(path, stack) as container:
        codec = container.streams.video[0].codec_context
        return codec.color_primaries, codec.color_trc


def _stated_duration(container: av.container.InputContainer, stream: av.VideoStream) -> float:
    """How many seconds of pictures the file's header promises, or 0. The sound may rightly run for longer."""
    if container.format.name == "avi" and stream.frames:  # FFmpeg derives an AVI's duration from the file's size.
        return float(stream.frames * (stream.time_base or 0))
    if stream.duration:
        return float(stream.duration * (stream.time_base or 0))
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):  # Matroska's end time
        return (
            3600 * int(tag[1])
            + 60 * int(tag[2])
            + float(tag[3])
            - float((stream.start_time or 0) * (stream.time_base or 0))
        )
    return 0 if container.streams.audio else max(container.duration or 0, 0) / av.time_base


def _container(path: Path, stack: ExitStack) -> av.container.InputContainer:
    """Open a video from a file object with protocols off, so that no name or playlist can lead FFmpeg elsewhere."""
    file = stack.enter_context(path.open("rb"))
    return av.open(file, "r", container_options={"protocol_whitelist": "none"}, metadata_errors="ignore")


def _upright(pixels: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """The display matrix takes (x, y) to (ax + cy, bx + dy), which may mirror as well as turn."""
    # The frame's own `side_data` would make a reference cycle, which keeps its pixels until garbage collection.
    matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    if matrix is None:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
