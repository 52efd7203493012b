"""Plays exported files with three.js, three-vrm and TalkingHead in headless Chromium, from a server on localhost."""

import io
import json
import os
import shutil
import subprocess
from base64 import b64decode
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue
from threading import Thread

import numpy as np
import pytest
from PIL import Image

FLAGS = (
    "--headless --use-angle=swiftshader --enable-unsafe-swiftshader --no-first-run --disable-quic "
    "--disable-background-networking --disable-component-update --disable-sync "
    "--autoplay-policy=no-user-gesture-required"
)
PATIENCE_S = 180


def library(name="three"):
    """The folder of an npm package. The test is skipped without that or Chromium."""
    if shutil.which("node") and shutil.which("chromium"):
        ask = ["node", "-p", f'require.resolve("{name}")']
        if found := subprocess.run(ask, cwd=Path(__file__).parent, capture_output=True, text=True).stdout.strip():
            return Path(found).parents[1]
    pytest.skip(f"needs Chromium, Node.js and `npm install --no-save {name}`")


def play(folder, camera, side, shots):
    """What the page reports of `folder`/head.glb. Each shot's picture is an RGBA array, and is saved there too."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = camera.rotation.T, camera.position
    lens = {"matrix": matrix.ravel().tolist(), "degrees": np.degrees(2 * np.arctan(side / 2 / camera.focal))}
    (folder / "shots.json").write_text(json.dumps({"side": side, "camera": lens, "shots": shots}))
    return visit(folder, "three_js.html")


def visit(folder, page, *packages):
    """What a page reports of the files in `folder`. Its path counts from this file's folder."""
    shutil.copy(Path(__file__).parent / page, folder / "index.html")
    for name in ("three", *packages):
        (folder / name.rpartition("/")[2]).symlink_to(library(name))
    answers = Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            answers.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        call = ["chromium", *FLAGS.split(), f"--user-data-dir={folder / 'profile'}"]
        if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium's sandbox refuses to start as root
            call.append("--no-sandbox")
        with subprocess.Popen([*call, f"http://127.0.0.1:{server.server_port}/"]) as browser:
            try:
                answer = answers.get(timeout=PATIENCE_S)
            finally:
                browser.terminate()
                server.shutdown()
    assert "error" not in answer, answer["error"]
    for number, shot in enumerate(answer["shots"]):
        picture = Image.open(io.BytesIO(b64decode(shot["picture"].partition(",")[2])))
        picture.save(folder / f"shot-{number}.png")
        shot["picture"] = np.asarray(picture)
    return answer
