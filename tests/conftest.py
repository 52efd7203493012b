import atexit
import os
from pathlib import Path

import pytest
from hypothesis import settings

from blender_facefit.__main__ import leave_if_bpy_is_loaded
from blender_facefit.core.system import assets
from blender_facefit.core.values.job import Photo, Settings, TextureSettings

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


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
def portraits(tmp_path_factory):
    """Paths of three photos of one person, alone in a folder."""
    folder = tmp_path_factory.mktemp("portraits")
    for asset in assets.EXAMPLE_PHOTOS:
        (folder / asset.name).write_bytes(assets.fetch(asset).read_bytes())
    return [folder / asset.name for asset in assets.EXAMPLE_PHOTOS]


@pytest.fixture(scope="session")
def stranger():
    """The path of a photo of someone else."""
    return assets.fetch(assets.EXAMPLE_STRANGER)


@pytest.fixture(scope="session")
def model():
    from blender_facefit.core.model.library import load_model

    return load_model(Settings().model)


@pytest.fixture(scope="session")
def result(portraits):
    """The whole job on the portraits, with a small texture and a preview."""
    from blender_facefit.core.pipeline import reconstruct

    return reconstruct(
        [Photo(path) for path in portraits],
        Settings(texture=TextureSettings(size=1024)),
        preview=True,
        progress=lambda fraction, message: None,
        on_fit=lambda index, fit: None,
    )


@pytest.fixture(scope="session")
def acting(model, result):
    """The frames in which the portraits' head acts out `acted.SCRIPT`."""
    import acted

    return acted.frames(model, result)


@pytest.fixture(scope="session")
def clip(acting, tmp_path_factory):
    """The path of those as a video, with sound."""
    import acted

    return acted.save(tmp_path_factory.mktemp("clip") / "clip.mp4", acting, with_sound=True)


@pytest.fixture(scope="session")
def linux_zip(tmp_path_factory):
    """The path of the built extension. FACEFIT_ZIP names one that is built already."""
    from tools.build_extension import build

    return Path(os.environ.get("FACEFIT_ZIP") or build("linux-x64", tmp_path_factory.mktemp("dist"), quick=True))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI has everything that a test can ask for, so a skip there is a fault of the set-up."""
    report = yield
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
    return report


def pytest_sessionfinish(session):
    atexit.register(lambda: leave_if_bpy_is_loaded(int(session.exitstatus)))
