"""The fixtures of the tests that run in Blender."""

import os
from dataclasses import replace
from unittest.mock import patch

import bpy
import pytest

import blender_facefit
from blender_facefit import api
from blender_facefit.blender import jobs
from blender_facefit.blender.export.files import write_delivery
from blender_facefit.core.export.encode import delivery
from blender_facefit.worker import standby


@pytest.fixture(scope="session")
def blend(once, result):
    """The path of the portraits' whole project."""

    def write(folder):
        write_delivery(delivery(result, range(len(result.photos))), folder, ["blend"], folder)
        return folder / "head.blend"

    return once("scene", write)


@pytest.fixture
def add_on():
    """An empty file, with FaceFit enabled. The child process stays for the next test, with what it has observed."""
    os.environ.pop("PYTEST_CURRENT_TEST", None)
    bpy.ops.wm.read_homefile(use_empty=True)
    blender_facefit.register()
    yield
    with patch.object(standby, "dismiss"):
        blender_facefit.unregister()


@pytest.fixture
def person(blend, add_on):
    bpy.ops.wm.open_mainfile(filepath=str(blend))
    return api.people()[0]


@pytest.fixture
def reopen(tmp_path):
    """Saves the file and opens it again, and gives the first person."""

    def save_and_open():
        bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "saved.blend"))
        bpy.ops.wm.read_homefile(use_empty=True)
        bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "saved.blend"))
        return api.people()[0]

    return save_and_open


@pytest.fixture
def refit(result):
    """Gives a person the session's result again, with a wider head and an inverted texture, as a job's answer."""

    def apply(person):
        head = replace(result.head, vertices=result.head.vertices * [1.04, 1, 1])
        textures = replace(result.textures, colour=255 - result.textures.colour)
        answer = delivery(replace(result, head=head, textures=textures))
        list(jobs.reconstruct(person).apply(person, answer))
        return head.vertices

    return apply
