"""Learns the U-Net behind the segmentation, in about half an hour on one core.

    uv run --with torch python -m tools.learn_parts member_photos/ Sign-Language-Digits-Dataset/

The folders are clones of github.com/voteview/member_photos (at 687cf7a), and of
github.com/ardamavi/Sign-Language-Digits-Dataset (at 4b09433, Apache-2.0), whose hands are put in front of faces. The
London people outside the development set are used too.
"""

from __future__ import annotations

from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from blender_facefit.core.model.library import load_model
from blender_facefit.core.nets import parts
from blender_facefit.core.nets.dino import patch_features
from blender_facefit.core.values.job import Settings
from tools.train.parts.dressing import Chances, Wardrobe
from tools.train.parts.labels import SEEDS, Labeller
from tools.train.parts.portraits import Portrait, congress_files, london_files, read_portraits
from tools.train.parts.training import Example, train

USUAL_OUTFITS = 3  # of each portrait
# Each also gets one of these: a hat and dark paint are the hardest to tell apart, and more so without colour.
HARD_OUTFITS = (Chances(hat=0.85, paint=0, grey=0.5), Chances(paint=0.9, grey=0))
STEPS = 4500


def examples(portraits: Sequence[Portrait], labels: Sequence[np.ndarray], wardrobe: Wardrobe) -> Iterator[Example]:
    for number, (portrait, own) in enumerate(zip(portraits, labels)):
        yield Example(portrait.pixels, portrait.features, own)
        for outfit, chances in enumerate([Chances()] * USUAL_OUTFITS + [HARD_OUTFITS[number % 2]]):
            pixels, dressed = wardrobe.dress(portrait, own, chances, np.random.default_rng([number, outfit]))
            yield Example(pixels, patch_features(pixels, merging={}).astype(np.float16), dressed)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("members", type=Path)
    parser.add_argument("hands", type=Path)
    options, model = parser.parse_args(), load_model(Settings().model)
    found = (
        portrait for files in london_files() + congress_files(options.members) for portrait in read_portraits(files)
    )
    portraits = [portrait for portrait in found if portrait.name in SEEDS["names"]]
    labels = list(map(Labeller(model, portraits), portraits))
    dressed = list(examples(portraits, labels, Wardrobe(model, portraits, options.hands)))
    np.savez_compressed(parts.WEIGHTS, *train(dressed, STEPS))


if __name__ == "__main__":
    main()
