from pathlib import Path

import pytest

from blender_facefit.core.export.paths import portable_path


@pytest.mark.parametrize(
    ("path", "folder", "wanted"),
    [
        ("/home/ada/job/photos/1.jpg", "/home/ada/job/out", "../photos/1.jpg"),
        ("/home/ada/job/1.jpg", "/home/ada/job", "1.jpg"),
        ("/home/ada/client/1.jpg", "/tmp/out", "1.jpg"),
        ("/home/ada/client/1.jpg", "/home/shared/out", "1.jpg"),
        ("/mnt/client/1.jpg", "/home/ada/out", "1.jpg"),
    ],
)
def test_a_path_never_climbs_to_the_root_or_past_the_home_folder(monkeypatch, path, folder, wanted):
    monkeypatch.setattr(Path, "home", lambda: Path("/home/ada").absolute())
    assert portable_path(Path(path), Path(folder)) == wanted
