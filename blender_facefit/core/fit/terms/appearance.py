"""The image term: the photo against the model's colour, lit by spherical harmonics.

Colour and lighting are solved by alternating least squares. They enter the geometric step as errors that the
residuals share, which is the same as eliminating them from it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from ...geometry.mesh import area_normals, smoothstep, spread_evenly, unit
from ...imaging.lighting import LUMINANCE, harmonic_gradients, harmonics, to_linear
from ...imaging.picture import Picture
from ...model.derived import kept_on_disk
from ...model.morphable import MorphableModel, Segment
from ...solve.solver import Jacobian, Term, cauchy
from ...solve.state import State
from ...values.observation import Observation
from ..reach import reach_of
from ..visibility import VisibilityBuffer
from .reprojection import Observation2D, Points, SharedErrors, chain_rule

SAMPLES = 1500
PIXEL_M = 0.00075  # Any coarser, and the colours would depend on where the pixel grid falls.
COLOUR_NOISE = 0.08  # as a share of the colour
CHROMA_GAIN = 1.5  # the weight of red minus green, relative to brightness
# Standard deviations of the lighting's bands, as shares of its overall level, and of their tint.
LIGHT_SPREAD = np.array([3, 1, 1, 1, 0.3, 0.3, 0.3, 0.2, 0.15])
TINT_SPREAD = np.array([1, 0.1, 0.1, 0.1, 0.02, 0.02, 0.02, 0.02, 0.02])
OPPONENTS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
FEATURE_DENSITY = 1.6  # how much closer the samples lie on the eyes, nose and mouth
BLUR_PIXELS, GRADIENT_PIXELS = 1.6, 2  # in pixels of PIXEL_M, so that a gradient holds for a whole round
GRAZING = (0.15, 0.4)  # cosines of the viewing angle between which skin fades in
DARKEST = 0.005  # in linear light: added to the skin's colour, so that the noise of a black photo is not zero
SAMPLE_WEIGHT = 0.1  # against the priors on colour and light, since neighbouring samples err alike
ALTERNATIONS = 3  # iterations of alternating least squares between light and colour
OUTLIER_SIGMAS = 1.5


@lru_cache(maxsize=2)
def skin_samples(model: MorphableModel) -> Points:
    """The centres of triangles spread over the face, more of them on the eyes, nose and mouth."""
    corners = _sampled_triangles(model)
    return Points(corners, np.full(corners.shape, 1 / 3))


@kept_on_disk
def _sampled_triangles(model: MorphableModel) -> np.ndarray:
    triangles = model.triangles[reach_of(model).shading[model.triangles].all(1)][::2]
    triangles = triangles[area_normals(model.mean, triangles)[:, 2] > 0]
    density = np.where(model.segments[triangles[:, 0]] == Segment.SURROUND, 1, FEATURE_DENSITY)
    return triangles[spread_evenly(model.mean[triangles].mean(1), min(SAMPLES, len(triangles)), density)[0]]


@lru_cache(maxsize=2)
def _colour_modes(model: MorphableModel) -> np.ndarray:
    """Return the colour modes as a contiguous (V, 3, C) array."""
    return np.ascontiguousarray(model.colour_modes.transpose(1, 2, 0))


@lru_cache(maxsize=2)
def _is_coloured(model: MorphableModel) -> np.ndarray:
    return model.colour_modes.any(0).any(1, keepdims=True)


@dataclass(frozen=True)
class Appearance:
    """One photo's colour and light."""

    points: Points
    seen: np.ndarray  # (N, 3) linear
    albedo: np.ndarray  # (N, 3)
    weights: np.ndarray  # (N, 3) one over the noise; small for hair, glasses and shadows that the model can't explain
    normals: np.ndarray
    coefficients: np.ndarray  # (C,)
    lighting: np.ndarray  # (9, 3)

    @property
    def shading(self) -> np.ndarray:
        return harmonics(self.normals) @ self.lighting

    @property
    def errors(self) -> np.ndarray:
        return self.seen - self.albedo * self.shading


def _light_modes(albedo: np.ndarray, normals: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Return (27, 9, 3) lighting modes for N(0, 1) coefficients, and the (N, 3, 27) colours that they give."""
    spread = level * np.sqrt(3) * np.array([LIGHT_SPREAD, TINT_SPREAD, TINT_SPREAD])
    modes = np.einsum("ob,bh,oc->obhc", spread, np.eye(9), OPPONENTS).reshape(27, 9, 3)
    return modes, albedo[..., None] * np.tensordot(harmonics(normals), modes, (1, 1)).transpose(0, 2, 1)


def _ridge(design: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    rows = (design * weights[..., None]).reshape(-1, design.shape[-1])
    squares = SAMPLE_WEIGHT * (rows.T @ rows) + np.eye(rows.shape[1])
    return np.linalg.solve(squares, SAMPLE_WEIGHT * ((target * weights).ravel() @ rows))


class BlurredPhoto:
    """A photo, blurred to the spacing of the samples."""

    def __init__(self, observation: Observation, visibility: VisibilityBuffer) -> None:
        self.picture = Picture(observation.crop, 1 / (PIXEL_M * visibility.pixels_per_metre))
        self.linear = cv2.GaussianBlur(to_linear(self.picture.pixels), (0, 0), BLUR_PIXELS)

    def colours(self, pixels: np.ndarray) -> np.ndarray:
        return self.picture.sample(self.linear, pixels).astype(float)

    def gradients(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (N, 3, 2) colour gradients, per pixel of the original photo."""
        step = GRADIENT_PIXELS / self.picture.scale
        differences = [self.colours(pixels + s) - self.colours(pixels - s) for s in step * np.eye(2)]
        return np.stack(differences, -1) / (2 * step)


def fit_appearance(
    model: MorphableModel, blurred: BlurredPhoto, visibility: VisibilityBuffer, bare: np.ndarray | None = None
) -> Appearance:
    points = skin_samples(model)
    positions, normals = points.at(visibility.vertices), unit(area_normals(visibility.vertices, points.corners))
    pixels = visibility.camera.project(positions)
    trust = smoothstep(*GRAZING, visibility.clear_view(positions, normals)) * blurred.picture.usable(pixels)
    if bare is not None:
        trust *= points.at(bare)
    shown = np.flatnonzero(trust) if trust.any() else np.arange(len(trust))
    points, normals, seen, trust = points[shown], normals[shown], blurred.colours(pixels[shown]), trust[shown, None]

    mean, modes = points.at(model.colour_mean), points.at(_colour_modes(model))
    typical = np.median(seen, axis=0) + DARKEST
    albedo, weights, level = mean, trust / (COLOUR_NOISE * typical), typical @ LUMINANCE / np.median(mean @ LUMINANCE)
    for _ in range(ALTERNATIONS):
        lightings, design = _light_modes(albedo, normals, level)
        lighting = np.tensordot(_ridge(design, seen, weights), lightings, 1)
        shading = harmonics(normals) @ lighting
        coefficients = _ridge(modes * shading[..., None], seen - mean * shading, weights)
        albedo = mean + modes @ coefficients
        noise = COLOUR_NOISE * (typical + (albedo * shading).clip(0)) / 2
        misfit = np.sqrt((((seen - albedo * shading) / noise) ** 2).mean(1, keepdims=True))
        weights = trust * cauchy(misfit, OUTLIER_SIGMAS) / noise
    return Appearance(points, seen, albedo, weights, normals, coefficients, lighting)


@dataclass
class ImageTerm(Term[State]):
    """The colour error, linearised in each point's image position and normal."""

    observed: Observation2D  # its directions are the photo's gradients
    errors: np.ndarray  # (N, k)
    normals: np.ndarray  # (N, 3)
    by_normal: np.ndarray  # (N, k, 3)
    shared_errors: SharedErrors

    def residuals(self, state: State) -> np.ndarray:
        normals = unit(area_normals(state.meshes[self.observed.view], self.observed.points.corners))
        errors = self.errors + np.einsum("nkc,nc->nk", self.by_normal, normals - self.normals)
        return self.shared_errors.whiten(errors.ravel() + self.observed.residuals(state))

    def jacobian(self, state: State) -> Jacobian:
        view, corners = self.observed.view, self.observed.points.corners
        gradients, by_camera = self.observed.derivatives(state)
        # Lifting corner j by h along the normal n tilts it by -h * (n x opposite side) / (2 * area).
        at, areas = state.meshes[view][corners].astype(float), area_normals(state.meshes[view], corners).astype(float)
        sides = np.roll(at, -2, 1) - np.roll(at, -1, 1)
        tilts = -np.cross(areas[:, None], sides) / (areas**2).sum(1).clip(1e-30)[:, None, None]
        gradients = gradients + (self.by_normal @ tilts.transpose(0, 2, 1))[..., None] * unit(areas)[:, None, None]
        plain = chain_rule(state, corners, {view: (gradients, by_camera)})
        return replace(plain, matrix=self.shared_errors.whiten(plain.matrix))


def image_term(state: State, view: int, blurred: BlurredPhoto, appearance: Appearance, weight: float) -> ImageTerm:
    model, points, albedo = state.space.model, appearance.points, appearance.albedo
    # Two rows for each point: brightness, and red against green, which finds the lips.
    channels = np.array([[1, 1, 1], [CHROMA_GAIN, -CHROMA_GAIN, 0]]) / np.array([[3], [2]])
    mix = channels * appearance.weights[:, None]
    pixels = state.cameras[view].project(points.at(state.meshes[view]))
    by_colour = points.at(_colour_modes(model)) * appearance.shading[..., None]
    _, by_light = _light_modes(albedo, appearance.normals, float(np.median(appearance.shading)))
    shared = np.sqrt(weight) * mix @ np.concatenate([by_colour, by_light], -1)
    by_normal = -albedo[..., None] * (harmonic_gradients(appearance.normals) @ appearance.lighting).transpose(0, 2, 1)
    # The error is taken at the mean colour, so that the shared errors carry the prior on colour.
    errors = appearance.errors + by_colour @ appearance.coefficients
    mix = np.sqrt(weight) * mix
    return ImageTerm(
        Observation2D(view, points, pixels, mix @ blurred.gradients(pixels)),
        np.einsum("nkc,nc->nk", mix, errors),
        appearance.normals,
        mix @ by_normal,
        SharedErrors.of(shared.reshape(-1, shared.shape[-1])),
    )


def describe(model: MorphableModel, appearance: Appearance) -> tuple[np.ndarray, np.ndarray]:
    """The (V, 3) albedo and the error of a `PhotoFit`.

    One photo can't tell dark skin from dim light. The light is scaled to average white over the face, which leaves
    the skin the colour that the photo shows."""
    level = np.median(appearance.shading, axis=0).clip(1e-3)
    colours = model.colour_mean + np.tensordot(appearance.coefficients.astype(np.float32), model.colour_modes, 1)
    colours = np.where(_is_coloured(model), colours * level, colours)
    squares, segments = (appearance.errors**2).mean(1), model.segments[appearance.points.corners[:, 0]]
    by_segment = [squares[segments == s].mean() if (segments == s).any() else squares.mean() for s in Segment]
    return colours.clip(0, 1).astype(np.float32), np.sqrt([*by_segment, squares.mean()])
