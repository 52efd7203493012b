"""A user's own model file, made into FaceFit's one model type. Its vertices keep their order."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...geometry.mesh import area_normals
from ...values.errors import FaceFitError
from ...values.landmarks import EYE_RINGS
from .. import calibration
from ..morphable import MorphableModel
from . import basel, flame
from .assemble import assemble, warp_to
from .charts import lay_out_uvs
from .source import Source, moved

# Later modes are finer than a photo can tell, and each costs time in every fit.
IDENTITY_MODES, EXPRESSION_MODES = 150, 50
MAX_BYTES = 2 * 10**9
HEAD_WIDTHS_M = (0.1, 0.5)
KINDS = {".pkl": "FLAME", ".h5": "Basel", ".hdf5": "Basel"}


def import_model(path: Path) -> MorphableModel:
    kind = KINDS.get(path.suffix.lower())
    if kind is None:
        raise FaceFitError(f"{path.name} is neither a FLAME model (.pkl) nor a Basel 2017 or 2019 model (.h5).")
    colours = skeleton = None
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 10**9} GB")
        if kind == "FLAME":
            source, skeleton = flame.read_source(path, IDENTITY_MODES, EXPRESSION_MODES)
        else:
            source, colours = basel.read_source(path, IDENTITY_MODES, EXPRESSION_MODES)
        _check(source)
        source = _with_uvs(_facing_out(source))
    except (OSError, ValueError, IndexError, KeyError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise FaceFitError(f"{path.name} is not a readable {kind} model: {cause}") from error

    # Its eyes go where the built-in heads have theirs.
    warp = warp_to(source)
    eyes = calibration.read("surface")["landmarks"][EYE_RINGS.ravel()]
    shift = eyes.mean(0) - warp(eyes).mean(0)
    shift[0] = -(source.mean[:, 0].min() + source.mean[:, 0].max()) / 2
    model = assemble(path.name, moved(source, 1, np.eye(3), shift), lambda points: warp(points) + shift)
    model = replace(model, skeleton=skeleton)
    return model if colours is None else replace(model, colour_mean=colours[0], colour_modes=colours[1:])


def _check(source: Source) -> None:
    count, modes = len(source.mean), (source.mean[None], source.identity, source.expressions)
    if source.faces.shape[1] != 4 or any(values.shape[1:] != (count, 3) for values in modes):
        raise ValueError("the sizes of its arrays do not agree")
    if not all(np.isfinite(values).all() for values in modes):
        raise ValueError("some of its values are not numbers")
    if source.faces[:, :3].min() < 0 or source.faces.max() >= count:
        raise ValueError("its triangles name vertices that it does not have")
    if not HEAD_WIDTHS_M[0] < (width := np.ptp(source.mean[:, 0])) < HEAD_WIDTHS_M[1]:
        raise ValueError(f"its head is {width:.3g} m wide")


def _facing_out(source: Source) -> Source:
    triangles = source.triangles
    outwards = source.mean[triangles].mean(1) - source.mean.mean(0)
    if (area_normals(source.mean, triangles) * outwards).sum() > 0:
        return source
    return replace(source, faces=source.faces[:, [0, 2, 1, 3]])


def _with_uvs(source: Source) -> Source:
    return replace(source, uvs=lay_out_uvs(source.mean, source.triangles)[:, [0, 1, 2, 0]])
