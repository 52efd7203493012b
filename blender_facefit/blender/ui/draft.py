"""A draft of the head, drawn while the first reconstruction runs: the fits so far, with their photos projected on."""

from __future__ import annotations

from functools import cache

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader
from mathutils import Vector

from ...core.geometry.camera import is_profile
from ...core.geometry.mesh import smoothstep, unit, vertex_normals
from ...core.model.morphable import MorphableModel
from ...core.values.landmarks import CHIN
from ...core.values.results import PhotoFit
from .. import objects
from . import paint

MOST_PHOTOS = 5
GRAZING, FACING = 0.15, 0.5  # cosines with the view: a photo fades in between them, which keeps its background off
SHARPNESS = 4  # the exponent on the view cosine in the blend weights
SKIN_WEIGHT = 1e-3  # the weight of the plain skin colour, which shows where no photo does
COLLAR_M = 0.01  # below the chin: from here down a photo may show clothes
VERTEX = """void main() {
    gl_Position = ModelViewProjectionMatrix * vec4(position, 1.0);
    sampling = projection;
}"""
FRAGMENT = "void main() { colour = vec4(texture(photo, sampling.xy).rgb, sampling.z); }"


class Draft:
    def __init__(self, origin: Vector) -> None:
        self._origin = np.array(origin)
        self._fits: list[tuple[str, PhotoFit]] = []  # Images are held by name, since a save reloads them.
        self._layers: list[gpu.types.GPUBatch] = []
        self._skin: tuple[np.ndarray, np.ndarray] | None = None  # the untextured head's vertices and colour

    def add(self, image: str, fit: PhotoFit) -> None:
        if len(self._fits) < MOST_PHOTOS and not is_profile(fit.pose.camera):
            self._fits.append((image, fit))

    @property
    def is_empty(self) -> bool:
        return not self._fits

    def draw(self, model: MorphableModel) -> None:
        if len(self._layers) < len(self._fits):
            self._build(model)
        assert self._skin
        with paint.state(depth_test="LESS_EQUAL", write_depth=True):
            paint.triangles(self._skin[0], model.triangles, self._skin[1])
            for (name, _), layer in zip(self._fits, self._layers):
                if image := bpy.data.images.get(name):
                    _shader().bind()
                    _shader().uniform_sampler("photo", gpu.texture.from_image(image))
                    layer.draw(_shader())

    def _build(self, model: MorphableModel) -> None:
        """Build a layer per photo, with its share of the weights so far as alpha, so that they blend to their mean."""
        fits = [fit for _, fit in self._fits]
        points = objects.to_blender(model.shape(np.mean([fit.identity for fit in fits], 0))) + self._origin
        skin = np.median(fits[0].colours[model.regions["face"] > 0.5], 0) ** (1 / 2.2)
        self._skin, self._layers, total = (points, np.r_[skin, 1]), [], np.full(len(points), SKIN_WEIGHT)
        for fit in fits:
            posed, camera = model.express(model.shape(fit.identity), fit.pose.expression), fit.pose.camera
            facing = (vertex_normals(posed, model.triangles) * unit(camera.position - posed)).sum(1)
            uvs = camera.project(posed) / fit.size * [1, -1] + [0, 1]
            weights = smoothstep(GRAZING, FACING, facing) * facing**SHARPNESS * (np.abs(uvs - 0.5) < 0.5).all(1)
            weights *= smoothstep(-COLLAR_M, 0, posed[:, 1] - model.landmarks.at(posed, model.triangles)[CHIN, 1])
            weights *= 1 - model.regions["neck"]
            total += weights
            content = {
                "position": points.astype(np.float32),
                "projection": np.c_[uvs, weights / total].astype(np.float32),
            }
            self._layers.append(batch_for_shader(_shader(), "TRIS", content, indices=model.triangles.astype(np.int32)))


@cache
def _shader() -> gpu.types.GPUShader:
    """Projective texturing, with the photo's U, V and alpha given for each vertex."""
    between, info = gpu.types.GPUStageInterfaceInfo("facefit_draft"), gpu.types.GPUShaderCreateInfo()
    between.smooth("VEC3", "sampling")
    info.push_constant("MAT4", "ModelViewProjectionMatrix")
    info.sampler(0, "FLOAT_2D", "photo")
    info.vertex_in(0, "VEC3", "position")
    info.vertex_in(1, "VEC3", "projection")
    info.vertex_out(between)
    info.fragment_out(0, "VEC4", "colour")
    info.vertex_source(VERTEX)
    info.fragment_source(FRAGMENT)
    return gpu.shader.create_from_info(info)
