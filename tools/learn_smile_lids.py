"""Measures how a smile moves the outline of the eyes, on the London people outside the development set.

uv run python -m tools.learn_smile_lids
"""

from __future__ import annotations

import numpy as np

from blender_facefit.core.fit.terms.smile import smile_width, upright
from blender_facefit.core.model import calibration
from blender_facefit.core.photos.observe import observe
from blender_facefit.core.values.job import Photo, Settings
from blender_facefit.core.values.landmarks import EYE_RINGS, INNER_CORNER
from blender_facefit.core.values.observation import Observation
from tools.measuring import london


def main() -> None:
    moves, widths, marks = [], [], calibration.read("smile")["landmarks"]
    for person in london.people(development=False):
        found = observe(
            [Photo(person / f"{mood}_front.jpg") for mood in london.MOODS], Settings().landmarker, crop_side=448
        )
        pair = [seen for seen in found if isinstance(seen, Observation)]
        rings = [upright(seen.landmarks, marks)[EYE_RINGS] for seen in pair if seen.landmarks is not None]
        at_rest, smiling = (ring - ring[:, INNER_CORNER].mean(0) for ring in rings)  # the inner corners hold still
        moves.append(smiling - at_rest)
        widths.append(smile_width(pair[1]) - smile_width(pair[0]))
    usual = np.tensordot(widths, moves, 1) / np.dot(widths, widths)
    usual = (usual + usual[::-1] * [-1, 1]) / 2
    np.savez(calibration.DATA / "smile_lids.npz", moves=usual)
    print(f"A broad smile narrows an eye by {1000 * (usual[0, 4, 1] - usual[0, 12, 1]):.2f} mm")


if __name__ == "__main__":
    main()
