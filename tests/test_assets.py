"""Downloads, from a server that the test starts on this machine."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from blender_facefit.core.system import assets
from blender_facefit.core.values.errors import FaceFitError

CONTENT = bytes(range(256)) * 400


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEFIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(self.server.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.body = 0, CONTENT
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
