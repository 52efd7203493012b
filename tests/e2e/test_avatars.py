"""One portrait and one command give an avatar that the web's players load, pose and make speak."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import three_js

from blender_facefit.core.values.expressions import ARKIT_NAMES

VRM, TALKING_HEAD = "@pixiv/three-vrm", "@met4citizen/talkinghead"


@pytest.fixture(scope="module")
def made(tmp_path_factory, portraits):
    out = tmp_path_factory.mktemp("avatar")
    options = "--format vrm --visemes --height 1.8 --top-colour c02020 --texture-size 1024 --vrm-author Ada"
    call = [sys.executable, "-m", "blender_facefit", "reconstruct", portraits[0], "--out", out, *options.split()]
    subprocess.run(call, check=True)
    return out


def red_share(picture):
    red, green, _, alpha = picture.reshape(-1, 4).T.astype(int)
    return (red > green + 90)[alpha > 0].mean()


def test_three_vrm_loads_and_poses_the_vrm(made, tmp_path):
    shutil.copy(made / "head.vrm", tmp_path)
    seen = three_js.visit(tmp_path, "three_vrm.html", VRM)
    assert seen["complaints"] == [] and set(seen["customs"]) == set(ARKIT_NAMES)
    assert seen["meta"]["authors"] == ["Ada"] and seen["meta"]["avatarPermission"] == "onlyAuthor"
    rest, posed = seen["shots"]
    at = {name: np.array(place) for name, place in rest["places"].items()}
    assert len(at) == 54 and 1.65 < at["leftEye"][1] < 1.72 and 0 < at["leftToes"][1] < 0.05
    assert at["leftHand"][0] > 0.6 and at["leftHand"][1:] == pytest.approx(at["leftUpperArm"][1:], abs=0.01)
    assert at["leftToes"][2] > at["leftFoot"][2] and 0.3 < red_share(rest["picture"]) < 0.6
    assert posed["places"]["leftHand"][1] < at["leftHand"][1] - 0.4
    assert posed["gaze"][0] - rest["gaze"][0] == pytest.approx(0.32, abs=0.03)
    assert set(posed["weights"]["eyeBlinkLeft"]) == {1} and set(posed["weights"]["eyeBlinkRight"]) == {0}
    assert min(posed["weights"]["jawOpen"]) > 0.4 and min(posed["weights"]["browInnerUp"]) == 1


def test_talking_head_stands_the_glb_up_and_makes_it_blink_and_speak(made, tmp_path):
    shutil.copy(made / "head.glb", tmp_path)
    seen = three_js.visit(tmp_path, "talking_head.html", TALKING_HEAD)
    at = seen["places"]
    assert 1.6 < at["LeftEye"][1] < 1.8 and abs(at["LeftToeBase"][1]) < 0.1
    assert at["LeftHand"][0] > 0.1 > -0.1 > at["RightHand"][0] and max(at["LeftHand"][1], at["RightHand"][1]) < 1.1
    assert min(seen["peaks"][name] for name in ("viseme_aa", "viseme_PP", "viseme_FF", "eyeBlinkLeft")) > 0.5
    assert (seen["shots"][0]["picture"][..., 3] > 0).mean() > 0.1
