"""Checks a finished fit against the segmentation, which was made without it."""

from __future__ import annotations

from ..geometry.mesh import unit, vertex_areas, vertex_normals
from ..imaging.picture import sample
from ..model.morphable import MorphableModel
from ..values.observation import Label, Observation
from ..values.results import PhotoFit

FACIAL = (Label.SKIN, Label.LIPS, Label.EYES, Label.TEETH, Label.BROWS, Label.BEARD)
NOT_FACIAL = (Label.BACKGROUND, Label.HAIR, Label.EARS, Label.NECK, Label.CLOTHES)


def share_on_face(model: MorphableModel, observation: Observation, fit: PhotoFit) -> float:
    """Return the share of the fitted face's projected area that lies on a face. Occluders count for neither side."""
    camera, crop = fit.pose.camera, observation.crop
    vertices = model.express(model.shape(fit.identity), fit.pose.expression)
    facing = (vertex_normals(vertices, model.triangles) * unit(camera.position - vertices)).sum(1).clip(0)
    weights = vertex_areas(vertices, model.triangles) * model.regions["face"] * facing
    pixels = (camera.project(vertices) - crop.origin) * crop.scale
    on, off = (float(weights @ sample(crop.shows(*labels), pixels)) for labels in (FACIAL, NOT_FACIAL))
    return on / (on + off + 1e-9)
