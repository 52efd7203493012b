"""The humanoid skeleton, with Mixamo's bone names and bone axes.

Stock clips and avatar players set each bone's rotation relative to its parent, so the axes matter as much as the
names. A bone's Y runs along it. Its Z points forwards in the spine and the legs, down in the arms and up in the feet.
"""

from __future__ import annotations

from itertools import pairwise

SIDES = ("Left", "Right")
FINGERS = ("Thumb", "Index", "Middle", "Ring", "Pinky")
HIPS, CHEST = "Hips", "Spine2"
SPINE = (HIPS, "Spine", "Spine1", CHEST)
ARM, LEG = ("Shoulder", "Arm", "ForeArm", "Hand"), ("UpLeg", "Leg", "Foot", "ToeBase")


def _chains() -> list[tuple[str, ...]]:
    chains: list[tuple[str, ...]] = [("", *SPINE)]
    for side in SIDES:
        chains += [(CHEST, *(side + name for name in ARM)), (HIPS, *(side + name for name in LEG))]
        chains += [(f"{side}Hand", *(f"{side}Hand{finger}{joint}" for joint in (1, 2, 3))) for finger in FINGERS]
    return chains


# Parents come before their children. The head's own rig has the neck and all that is above it.
PARENTS = {child: parent for chain in _chains() for parent, child in pairwise(chain)}
BONES = tuple(PARENTS)


def z_axis(bone: str) -> tuple[int, int, int]:
    """Return the direction in model space towards which the bone's Z axis is rolled."""
    if bone.endswith(("Foot", "ToeBase")):
        return 0, 1, 0
    return (0, 0, 1) if bone in SPINE or bone.endswith("Leg") else (0, -1, 0)
