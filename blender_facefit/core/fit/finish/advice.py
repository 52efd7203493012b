"""Reports which parts of the head had to be guessed, and which further photos would help."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...geometry.camera import is_profile, pixels_per_metre, yaw_degrees
from ...geometry.mesh import unit, vertex_areas, vertex_normals
from ...imaging.picture import sample
from ...model.morphable import JAW_KEY, MorphableModel, Segment
from ...values.landmarks import BROW_TOPS, OUTER_LIPS
from ...values.observation import Label, Observation
from ...values.results import Pose
from ..terms.smile import smile_width

TURNED_DEG = 20  # the yaw from which a photo counts as a side view
PLAIN_SMILE, WIDE_OPEN_JAW = 0.5, 0.35  # a smile's width, and the jaw key's weight
SMALL_PIXELS_PER_M = 1200  # about 75 pixels between the eyes
FACING = 0.2  # the cosine of the viewing angle from which a photo could show a vertex
HIDDEN_SHARE, GLASSES_SHARE = 0.25, 0.06  # shares of the part of a zone's area that faces a camera
BEHIND_FRAMES = "skin behind glasses"


def _zones(model: MorphableModel) -> dict[str, np.ndarray]:
    marks, face, height = model.landmarks.at(model.mean, model.triangles), model.regions["face"], model.mean[:, 1]
    around = face * (model.segments == Segment.SURROUND)
    high, low = height > marks[BROW_TOPS, 1].mean(), height < marks[OUTER_LIPS, 1].min()
    return {
        "hair": model.regions["scalp"],
        "forehead": around * high,
        **{segment.name.lower(): face * (model.segments == segment) for segment in list(Segment)[:-1]},
        "left cheek": around * ~high * ~low * (model.mean[:, 0] > 0),
        "right cheek": around * ~high * ~low * (model.mean[:, 0] < 0),
        "chin": around * low,
    }


def filled_in(
    model: MorphableModel, vertices: np.ndarray, views: Sequence[tuple[Observation, Pose]]
) -> tuple[str, ...]:
    """Name the zones that are largely hidden in all photos, and BEHIND_FRAMES if the eyes show only with glasses."""
    normals = vertex_normals(vertices, model.triangles)
    faced, clear, framed, bare = np.zeros((4, len(vertices)), bool)
    for seen, pose in views:
        facing = (normals * unit(pose.camera.position - vertices)).sum(1) > FACING
        places = (pose.camera.project(vertices) - seen.crop.origin) * seen.crop.scale
        within = ((places >= 0) & (places < seen.crop.size)).all(1)
        glasses, thing = (sample(seen.crop.shows(label), places) > 127 for label in (Label.GLASSES, Label.THING))
        faced, clear, framed = faced | facing, clear | facing & within & ~thing, framed | facing & within & glasses
        if not (facing & within & glasses).any():
            bare = bare | facing & within & ~thing
    areas = vertex_areas(vertices, model.triangles) * faced
    zones = {name: zone * areas for name, zone in _zones(model).items()}
    hidden = tuple(name for name, zone in zones.items() if zone @ ~clear > HIDDEN_SHARE * zone.sum())
    only_with_glasses = zones["eyes"] @ (framed & ~bare) > GLASSES_SHARE * zones["eyes"].sum()
    return (BEHIND_FRAMES, *hidden) if only_with_glasses else hidden


def _what_was_hidden(filled: Sequence[str]) -> list[str]:
    lines = []
    if BEHIND_FRAMES in filled:
        lines.append(
            "Glasses were taken off, and the skin behind their frames filled in. A photo without them shows it best."
        )
    if hidden := [name for name in filled if name != BEHIND_FRAMES]:
        names = " and ".join(filter(None, (", ".join(hidden[:-1]), hidden[-1])))
        lines.append(f"No photo shows all of the {names}, so the rest was filled in. Add one with nothing in the way.")
    return lines


def _missing_views(poses: Sequence[Pose]) -> list[str]:
    yaws = np.array([yaw_degrees(pose.camera) for pose in poses])
    if np.abs(yaws).max() < TURNED_DEG:
        return ["No side view: the depth of the nose is a guess. Add a photo half turned to each side."]
    lines = [
        f"No photo shows the {side} cheek: add one with the head half turned that way."
        for side, sign in (("left", 1), ("right", -1))
        if (sign * yaws).max() < TURNED_DEG
    ]
    if not any(is_profile(pose.camera) for pose in poses):
        lines.append("A true profile photo would make the nose, lips and chin more exact.")
    if np.abs(yaws).min() > TURNED_DEG:
        lines.append("No photo from the front: the width of the face is a guess. Add one.")
    return lines


def _expression(model: MorphableModel, seen: Observation, pose: Pose) -> str | None:
    if dict(zip(model.expression_names, pose.expression)).get(JAW_KEY, 0) > WIDE_OPEN_JAW:
        return "has the mouth wide open"
    return "is smiling" if smile_width(seen) > PLAIN_SMILE else None


def advice(model: MorphableModel, filled: Sequence[str], views: Sequence[tuple[Observation, Pose]]) -> tuple[str, ...]:
    poses = [pose for _, pose in views]
    lines = _what_was_hidden(filled) + _missing_views(poses)
    kinds = [_expression(model, seen, pose) for seen, pose in views if seen.landmarks is not None]
    if kinds and all(kinds):
        found = " or ".join(sorted(set(filter(None, kinds))))
        lines.append(f"Every photo {found}: one with a relaxed face would make the mouth and cheeks more exact.")
    if max(pixels_per_metre(pose.camera) for pose in poses) < SMALL_PIXELS_PER_M:
        lines.append("The face is small in every photo: closer or larger ones would show more of its shape.")
    lines += [
        f"{name} is a mirror image, and was turned back."
        for name in dict.fromkeys(seen.photo.path.name for seen, _ in views if seen.mirrored)
    ]
    return tuple(lines)
