"""One round of the joint fit: find correspondences for the head as it stands, then minimise the objective."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call

import numpy as np

from ..geometry.camera import profile_share
from ..solve.solver import Term, solve
from ..solve.state import State, linearised
from ..system.parallel import each
from ..system.progress import Step, part, quietly
from ..values.job import Pin, Settings
from ..values.observation import Observation
from ..values.results import ModelPose
from .hair import clear_outline
from .matching.matches import MATCHERS, Matches, match_searches
from .terms.appearance import BlurredPhoto, fit_appearance, image_term
from .terms.landmarks import landmark_term, measure_offsets, pin_terms
from .terms.priors import priors
from .terms.silhouette import Edges, find_outline
from .visibility import VisibilityBuffer

# Neighbouring residuals have correlated errors, so each gets less weight than its noise alone implies.
SHADING_WEIGHT, MATCH_WEIGHT, OUTLINE_WEIGHT, PROFILE_WEIGHT = 0.45, 0.15, 0.2, 3.0
# Landmarks and shading make much the same errors in every photo of a face, so past a few photos they count less each.
# Their weights are divided by (photos / FEW_PHOTOS) to these powers.
FEW_PHOTOS, LANDMARK_FALL, SHADING_FALL = 3, 0.7, 0.7
LONE_SHADING_WEIGHT = 0.25  # With one photo, no parallax corrects the depth that shading gets wrong.
REJECTED = 0.1  # the trust left to the landmarks of a segment that the merge dropped
PROFILE_LANDMARKS = 0.2  # the trust left to a profile's landmarks, which drift
PROFILE_REACH, PROFILE_TOLERANCE = 2, 3  # a profile line is unmistakable, so it may pull from further


@dataclass(frozen=True, eq=False)
class View:
    observation: Observation
    pose: ModelPose | None  # where to start
    kept: np.ndarray  # (4,) bool: whether the merge kept each Segment
    doubtful: bool = False  # the pose came from landmarks that may belong to a true profile
    _images: list[tuple[Edges, BlurredPhoto]] = field(default_factory=list)

    def pinned(self, pins: tuple[Pin, ...]) -> View:
        return replace(self, observation=replace(self.observation, pins=pins))

    def carried(self, before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> View:
        """Return the view with its camera moved by the transform that aligns the mesh `before` to the mesh `after`."""
        pose = self.pose and replace(self.pose, camera=self.pose.camera.following(before, after, weights))
        return replace(self, pose=pose)

    def images(self, visibility: VisibilityBuffer) -> tuple[Edges, BlurredPhoto]:
        """Return the images that the silhouette and shading terms sample. They are made once, at the first scale."""
        if not self._images:
            self._images.append((Edges(self.observation.crop, visibility), BlurredPhoto(self.observation, visibility)))
        return self._images[0]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The evidence that one round uses. A zero switches that evidence off."""

    landmarks: float  # their weight
    outline_m: float = 0  # how far off an edge may be
    tolerance: float = 1  # widens the robust losses while the head is still far off
    zoom: float = 0  # unwrap texels per chart texel, for matching
    reach: int = 0  # the matching search radius, in unwrap texels
    shading: bool = False
    detail: bool = False


@dataclass(frozen=True)
class Fitted:
    state: State
    views: dict[int, View]  # by photo: those that the state holds, in its order
    evidence: list[Term[State]]  # the last round's terms
    bare: np.ndarray  # (V,) 0 under hair

    @property
    def poses(self) -> dict[int, ModelPose]:
        return dict(zip(self.views, self.state.poses))


def _view_terms(
    state: State, index: int, view: View, visibility: VisibilityBuffer, landmarker: str, plan: Plan, bare: np.ndarray
) -> Iterator[Term[State]]:
    """The landmark, shading and silhouette terms of one photo."""
    model, profile = state.space.model, profile_share(visibility.camera)
    crowd = max(1, len(state.cameras) / FEW_PHOTOS)
    if view.observation.landmarks is not None:
        seen = measure_offsets(state, index, view.observation, visibility)
        kept = np.where(view.kept, 1, REJECTED)[model.segments[seen.points.corners[:, 0]]]
        seen = replace(seen, trust=seen.trust * kept ** (1 - profile) * PROFILE_LANDMARKS**profile)
        yield landmark_term(index, seen, landmarker, plan.landmarks / crowd**LANDMARK_FALL)
    if plan.shading:
        blurred = view.images(visibility)[1]
        appearance = fit_appearance(model, blurred, visibility, bare)
        weight = SHADING_WEIGHT / crowd**SHADING_FALL if len(state.cameras) > 1 else LONE_SHADING_WEIGHT
        yield image_term(state, index, blurred, appearance, weight)
    reach = plan.outline_m * PROFILE_REACH**profile
    if reach and (outline := find_outline(index, visibility, view.images(visibility)[0], reach)):
        weight = OUTLINE_WEIGHT ** (1 - profile) * PROFILE_WEIGHT**profile
        yield outline.within(bare * clear_outline(model)).term(weight, plan.tolerance * PROFILE_TOLERANCE**profile)


def buffers_of(state: State, known: Sequence[VisibilityBuffer] = ()) -> list[VisibilityBuffer]:
    """Return each view's visibility buffer, reusing the `known` ones of the first views from a similar state."""
    fresh = each(partial(VisibilityBuffer, state), range(len(known), len(state.cameras)))
    return [buffer.moved(state, view) for view, buffer in enumerate(known)] + fresh


def objective(
    state: State, evidence: Sequence[Term[State]], observations: Sequence[Observation], settings: Settings
) -> list[Term[State]]:
    """All that the joint fit minimises: the photos' evidence, the pins and the priors."""
    pins = [term for index, seen in enumerate(observations) for term in pin_terms(state, index, seen)]
    return [*evidence, *pins, *priors(state, observations, settings)]


def run_round(
    state: State,
    views: Sequence[View],
    settings: Settings,
    plan: Plan,
    bare: np.ndarray,
    buffers: Sequence[VisibilityBuffer] = (),
    progress: Step = quietly,
) -> tuple[State, list[Term[State]]]:
    """Return the solved state and the photos' terms, which are linearised about the given state. The (V,) weights
    `bare` mask out pixels where hair covers the skin."""
    buffers = buffers_of(state, buffers)

    def of_view(index: int) -> list[Term[State]]:
        terms = _view_terms(state, index, views[index], buffers[index], settings.landmarker, plan, bare)
        return [linearised(state, term) for term in terms]

    def of_pair(search: Callable[[], Matches | None]) -> list[Term[State]]:
        return [linearised(state, found.term(MATCH_WEIGHT, plan.tolerance, bare))] if (found := search()) else []

    work = [partial(of_view, index) for index in range(len(views))]
    if plan.zoom:
        crops, matcher = [view.observation.crop for view in views], MATCHERS[settings.matcher]
        searches = match_searches(state, crops, buffers, matcher, plan.zoom, plan.reach)
        work += [partial(of_pair, search) for search in searches]
    evidence = [term for terms in each(call, work, part(progress, 0, 0.8)) for term in terms]
    # Only parallax tells perspective from shape. What one photo or landmarks alone seem to say of a lens is noise.
    held = () if len(views) > 1 and (plan.zoom or plan.outline_m) else state.intrinsics
    return solve(state, objective(state, evidence, [view.observation for view in views], settings), held), evidence
