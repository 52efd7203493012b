import atexit
import os
import pickle
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings
from threadpoolctl import threadpool_limits

from blender_facefit.__main__ import leave_if_bpy_is_loaded
from blender_facefit.core.system import assets
from blender_facefit.core.values.job import Photo, Settings, TextureSettings

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
SLOW_FILES = (
    "test_window.py",
    "test_three_js.py",
    "test_avatars.py",
    "test_batch_and_print.py",
    "test_track_command.py",
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """As in the pipeline. OpenBLAS's threads spin while they wait, and the other test process needs that core."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Gives `make(folder)` for a name, which all the test processes share: the first to ask makes it and stores it."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base

    def get(name, make):
        folder, stored = base / name, base / f"{name}.pickle"
        with FileLock(base / f"{name}.lock"):
            if not stored.exists():
                folder.mkdir(exist_ok=True)
                stored.write_bytes(pickle.dumps(make(folder)))
        return pickle.loads(stored.read_bytes())

    return get


@pytest.fixture(scope="session")
def shared():
    """The folder of test photos, scans and models beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip(f"{SHARED} is missing")
    return SHARED


@pytest.fixture(scope="session")
def london(shared):
    return shared / "photos" / "london"


@pytest.fixture
def shared_models(shared, monkeypatch):
    """Makes ICT-FaceKit and the Face Landmarker available with no download."""
    monkeypatch.setenv("FACEFIT_MODELS", str(shared / "models"))


@pytest.fixture(scope="session")
def portraits(once):
    """Paths of three photos of one person, alone in a folder."""
    return once("portraits", lambda folder: [Path(shutil.copy(assets.fetch(a), folder)) for a in assets.EXAMPLE_PHOTOS])


@pytest.fixture(scope="session")
def stranger():
    """The path of a photo of someone else."""
    return assets.fetch(assets.EXAMPLE_STRANGER)


@pytest.fixture(scope="session")
def model():
    from blender_facefit.core.model.library import load_model

    return load_model(Settings().model)


@pytest.fixture(scope="session")
def result(once, portraits):
    """The whole job on the portraits, with a small texture and a preview."""
    from blender_facefit.core.pipeline import reconstruct

    def make(folder):
        made = reconstruct(list(map(Photo, portraits)), Settings(texture=TextureSettings(size=1024)), preview=True)
        return replace(made, draw_preview=partial(np.asarray, made.draw_preview()))

    return once("result", make)


@pytest.fixture(scope="session")
def acting(once, model, result):
    """The frames in which the portraits' head acts out `acted.SCRIPT`."""
    import acted

    return once("acting", lambda folder: acted.frames(model, result))


@pytest.fixture(scope="session")
def clip(once, acting):
    """The path of those as a video, with sound."""
    import acted

    return once("clip", lambda folder: acted.save(folder / "clip.mp4", acting, with_sound=True))


@pytest.fixture(scope="session")
def linux_zip(once):
    """The path of the built extension. FACEFIT_ZIP names one that is built already."""
    from tools.build_extension import build

    return Path(os.environ.get("FACEFIT_ZIP") or once("dist", lambda folder: build("linux-x64", folder, quick=True)))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "accuracy" or item.path.name in SLOW_FILES:
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    """A waiting child process is used again only in the same environment, and this variable names each test."""
    os.environ.pop("PYTEST_CURRENT_TEST", None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI has everything that a test can ask for, so a skip there is a fault of the set-up."""
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
    return report


def pytest_sessionfinish(session):
    atexit.register(lambda: leave_if_bpy_is_loaded(int(session.exitstatus)))
