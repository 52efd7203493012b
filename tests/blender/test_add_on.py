import subprocess
import sys
from pathlib import Path

import bpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import blender_facefit
from blender_facefit import api
from blender_facefit.blender import ui
from blender_facefit.blender.character import head
from blender_facefit.blender.project import properties, stored
from blender_facefit.blender.ui import preferences
from blender_facefit.core.photos import sources
from blender_facefit.core.values import job
from blender_facefit.worker import wire

OPERATORS = [kind for kind in ui.CLASSES if issubclass(kind, bpy.types.Operator)]


def test_enabling_imports_nothing_heavy():
    script = """
import sys, bpy
sys.modules["numpy"] = None
import blender_facefit
blender_facefit.register()
blender_facefit.unregister()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0


def test_the_project_outlasts_disabling_and_enabling(person):
    shape = head.given(person.head)
    blender_facefit.unregister()
    assert not dir(bpy.ops.facefit)
    blender_facefit.register()
    (person,) = api.people()
    assert len(person.photos) == 3 and (head.given(person.head) == shape).all()


def test_every_control_has_a_tooltip(add_on):
    for kind in OPERATORS:
        assert getattr(bpy.ops.facefit, kind.bl_idname.split(".")[1]).get_rna_type().description
    for kind in (*properties.CLASSES, ui.tools.FaceFitTools):
        for name, declared in kind.__annotations__.items():
            assert declared.keywords.get("description") or "name" not in declared.keywords, name


def test_a_disabled_button_says_why(add_on):
    for kind in OPERATORS:
        operator = getattr(bpy.ops.facefit, kind.bl_idname.split(".")[1])
        if not operator.poll() and "INTERNAL" not in operator.bl_options:
            with pytest.raises(RuntimeError) as error:
                operator()
            assert "context is incorrect" not in str(error.value)


def test_the_panels_choices_and_defaults_are_the_cores(add_on):
    person = api.add_person()
    assert stored.settings(person, []) == job.Settings()
    choices = {"method": job.METHODS, "landmarker": job.LANDMARKERS, "matcher": job.MATCHERS, "hair": job.HAIRS}
    for name, values in choices.items():
        assert set(person.bl_rna.properties[name].enum_items.keys()) == set(values)
    assert set(person.segments[0].bl_rna.properties["measure"].enum_items.keys()) == set(job.MEASURES)


def test_the_file_browser_shows_every_kind_of_file_that_is_read():
    assert set(ui.photo_operators.SUFFIXES.split(";")) == sources.PHOTO_SUFFIXES | sources.VIDEO_SUFFIXES


def test_the_preferences_list_each_model_with_its_licence(model):
    models = preferences.models()
    assert all(title and licence for title, licence, _ in models)
    assert models[0][2].is_file()


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary() | st.builds(Path),
    lambda inner: st.lists(inner).map(tuple) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=8,
)


@given(values)
def test_values_reach_the_child_process_the_same(value):
    assert wire.unpack(wire.pack(value)) == value


def test_a_message_builds_no_other_objects():
    with pytest.raises(ValueError, match="allow_pickle"):
        wire.unpack(wire.pack(np.array([Path()], object)))
