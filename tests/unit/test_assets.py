"""Downloads, from a server that the test starts on this machine."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from blender_facefit.core.system import assets
from blender_facefit.core.system.download import announcing
from blender_facefit.core.values.errors import FaceFitError
from blender_facefit.worker import tasks
from blender_facefit.worker.mailbox import Mailbox

CONTENT = bytes(range(256)) * 400


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEFIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(time, "sleep", lambda seconds: None)  # between retries
    return tmp_path / "cache"


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(self.server.body if self.server.requests > self.server.failures else b"cut")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.failures, server.body = 0, 0, CONTENT
        url = f"http://127.0.0.1:{server.server_port}/net.bin"
        server.asset = assets.Asset("net.bin", hashlib.sha256(CONTENT).hexdigest(), url)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_file_is_fetched_once_and_again_if_the_cache_is_damaged(server, cache):
    assert assets.fetch(server.asset) == assets.fetch(server.asset) == cache / "net.bin"
    assert server.requests == 1
    (cache / "net.bin").write_bytes(b"damaged")
    assert assets.fetch(server.asset).read_bytes() == CONTENT


@pytest.mark.parametrize("body", [CONTENT[:5000], CONTENT[::-1]], ids=["cut short", "changed"])
def test_a_broken_download_leaves_nothing(body, server, cache):
    server.body = body
    with pytest.raises(FaceFitError, match=r"download.* net\.bin"):
        assets.fetch(server.asset)
    assert not list(cache.iterdir())


def test_nothing_is_asked_for_while_online_access_is_off(server, cache, monkeypatch):
    monkeypatch.setenv("FACEFIT_OFFLINE", "1")
    with pytest.raises(FaceFitError, match="online access is off"):
        assets.fetch(server.asset)
    assert server.requests == 0


def test_the_models_folder_comes_first_and_is_verified(server, cache, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEFIT_MODELS", str(tmp_path))
    (tmp_path / "net.bin").write_bytes(CONTENT)
    assert assets.fetch(server.asset) == tmp_path / "net.bin"
    (tmp_path / "net.bin").write_bytes(b"another release")
    with pytest.raises(FaceFitError, match="SHA-256"):
        assets.fetch(server.asset)
    assert server.requests == 0


@pytest.fixture
def ict(server, cache, tmp_path, monkeypatch):
    """A kit of two files, on the test's server."""
    (tmp_path / "ict_files.txt").write_text(f"a.obj {server.asset.sha256}\nb.obj {server.asset.sha256}\n")
    monkeypatch.setattr(assets, "__file__", str(tmp_path / "assets.py"))
    monkeypatch.setattr(assets, "ICT_FOLDER", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setenv("FACEFIT_MODELS", str(tmp_path / "models"))
    return {"a.obj": CONTENT, "b.obj": CONTENT}


def test_ict_is_announced_with_its_size_and_survives_a_connection_that_drops(ict, server):
    server.failures, heard = 2, []
    with announcing(heard.append):
        assert dict(assets.ict_files()) == ict
    assert heard == [f"Downloading ICT-FaceKit (405 MB, file {number} of 2), once" for number in (1, 2)]
    assert server.requests == 4


def test_doing_what_the_offline_message_for_ict_says_is_enough(ict, server, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEFIT_OFFLINE", "1")
    with pytest.raises(FaceFitError, match=r"405 MB.* FaceXModel .* renamed ict-facekit, in .* FACEFIT_MODELS"):
        dict(assets.ict_files())
    (tmp_path / "models" / "ict-facekit").mkdir(parents=True)
    for name, content in ict.items():
        (tmp_path / "models" / "ict-facekit" / name).write_bytes(content)
    assert dict(assets.ict_files()) == ict
    assert server.requests == 0


def test_a_download_in_the_child_process_shows_as_progress(cache, monkeypatch, ict, tmp_path):
    monkeypatch.setattr(tasks, "prepare_model", lambda parent: len(list(assets.ict_files())))
    monkeypatch.setattr(tasks, "IDLE_S", 0)
    Mailbox(tmp_path, "call").send("prepare_model", {})
    tasks.serve(tmp_path)
    first, _, last = Mailbox(tmp_path, "out").receive()
    assert (first, last) == (("progress", 0, "Downloading ICT-FaceKit (405 MB, file 1 of 2), once"), ("done", 2))
