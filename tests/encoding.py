"""Encodes a still picture as a video file."""

from concurrent.futures import ThreadPoolExecutor


def mux_frames(file, stream, frame, count=1):
    """On a thread of its own: for root, SVT-AV1 gives the calling thread real-time priority for good."""

    def encode():
        for frame.pts in range(count):
            file.mux(stream.encode(frame))
        file.mux(stream.encode())

    with ThreadPoolExecutor(1) as thread:
        thread.submit(encode).result()
