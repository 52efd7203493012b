"""ARKit's shape keys, and expressions and visemes as mixtures of them. The panel uses this, so it needs no numpy.

A name that ends in * stands for the key on both sides. The weights were chosen by eye on rendered heads.
"""

from __future__ import annotations

from collections.abc import Mapping

SIDES = ("Left", "Right")
EYE_KEYS = ("Blink", "LookDown", "LookIn", "LookOut", "LookUp", "Squint", "Wide")


def _both(*names: str) -> list[str]:
    return [name + side for name in names for side in SIDES]


# In the order of Live Link Face's columns.
ARKIT_NAMES = (
    *(f"eye{key}{side}" for side in SIDES for key in EYE_KEYS),
    *("jawForward", "jawRight", "jawLeft", "jawOpen", "mouthClose", "mouthFunnel", "mouthPucker"),
    *("mouthRight", "mouthLeft", *_both("mouthSmile", "mouthFrown", "mouthDimple", "mouthStretch")),
    *("mouthRollLower", "mouthRollUpper", "mouthShrugLower", "mouthShrugUpper"),
    *_both("mouthPress", "mouthLowerDown", "mouthUpperUp", "browDown"),
    *("browInnerUp", *_both("browOuterUp"), "cheekPuff", *_both("cheekSquint", "noseSneer"), "tongueOut"),
)


def _both_sides(mixtures: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
    return {
        title: {name.replace("*", side): weight for name, weight in mixture.items() for side in SIDES}
        for title, mixture in mixtures.items()
    }


# After the action units that the Facial Action Coding System gives for the basic emotions.
PRESETS = _both_sides(
    {
        "smile": {"mouthSmile*": 0.6, "cheekSquint*": 0.35, "eyeSquint*": 0.25},
        "laugh": {
            **{"mouthSmile*": 0.9, "cheekSquint*": 0.7, "eyeSquint*": 0.6},
            **{"jawOpen": 0.15, "mouthUpperUp*": 0.35, "mouthLowerDown*": 0.2},
        },
        "sad": {"browInnerUp": 0.9, "browDown*": 0.3, "mouthFrown*": 0.8, "mouthShrugLower": 0.3, "eyeBlink*": 0.15},
        "angry": {"browDown*": 1, "eyeSquint*": 0.5, "noseSneer*": 0.3, "mouthPress*": 0.6, "mouthFrown*": 0.3},
        "surprised": {"browInnerUp": 0.9, "browOuterUp*": 0.9, "eyeWide*": 0.9, "jawOpen": 0.35},
        "afraid": {"browInnerUp": 1, "browDown*": 0.3, "eyeWide*": 1, "mouthStretch*": 0.6, "jawOpen": 0.15},
        "disgusted": {
            "noseSneer*": 0.9,
            "browDown*": 0.6,
            "mouthUpperUp*": 0.45,
            "mouthFrown*": 0.4,
            "eyeSquint*": 0.5,
        },
        "wink": {"eyeBlinkLeft": 1, "cheekSquintLeft": 0.6, "mouthSmileLeft": 0.6, "mouthSmileRight": 0.25},
    }
)
# These are the 15 visemes of Oculus Lipsync, under the names that avatar players look for.
VISEMES = _both_sides(
    {
        "viseme_sil": {},
        "viseme_PP": {"mouthRollLower": 0.35, "mouthRollUpper": 0.35, "mouthPress*": 0.4},
        "viseme_FF": {"mouthRollLower": 0.7, "mouthUpperUp*": 0.35, "jawOpen": 0.04},
        "viseme_TH": {"tongueOut": 0.56, "mouthUpperUp*": 0.15},
        "viseme_DD": {"jawOpen": 0.12, "mouthUpperUp*": 0.15, "mouthLowerDown*": 0.2, "mouthStretch*": 0.1},
        "viseme_kk": {"jawOpen": 0.2, "mouthUpperUp*": 0.15, "mouthLowerDown*": 0.2, "mouthStretch*": 0.2},
        "viseme_CH": {"jawOpen": 0.04, "mouthFunnel": 0.55, "mouthUpperUp*": 0.25, "mouthLowerDown*": 0.25},
        "viseme_SS": {"jawOpen": 0.02, "mouthSmile*": 0.15, "mouthUpperUp*": 0.2, "mouthLowerDown*": 0.4},
        "viseme_nn": {"jawOpen": 0.1, "mouthUpperUp*": 0.1, "mouthLowerDown*": 0.12},
        "viseme_RR": {"jawOpen": 0.1, "mouthFunnel": 0.35, "mouthPucker": 0.35},
        "viseme_aa": {"jawOpen": 0.45, "mouthUpperUp*": 0.15, "mouthLowerDown*": 0.15},
        "viseme_E": {"jawOpen": 0.24, "mouthSmile*": 0.2, "mouthUpperUp*": 0.2, "mouthLowerDown*": 0.25},
        "viseme_I": {"jawOpen": 0.1, "mouthSmile*": 0.35, "mouthUpperUp*": 0.2, "mouthLowerDown*": 0.3},
        "viseme_O": {"jawOpen": 0.32, "mouthFunnel": 0.5, "mouthPucker": 0.5},
        "viseme_U": {"jawOpen": 0.1, "mouthFunnel": 0.3, "mouthPucker": 0.9},
    }
)
