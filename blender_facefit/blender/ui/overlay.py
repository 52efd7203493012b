"""What is drawn over the viewport: a photo with the mesh and the artist's marks, fits as they arrive, and a legend."""

from __future__ import annotations

import blf
import bpy
import gpu
import numpy as np
from mathutils import Matrix

from ...core.fit.drag import pin_points
from ...core.geometry.camera import Camera
from ...core.geometry.mesh import vertex_normals
from ...core.model.morphable import MorphableModel
from .. import objects, project
from ..character import heat
from ..photos import gallery, masks, originals, pins, strokes, viewport
from ..project import Entry, schema, stored
from . import contours, live, paint
from .gestures import BRUSHES
from .run import Run

BACKDROP = (0.11, 0.11, 0.11, 1)
WIRE = (0.1, 0.75, 1)
LINES = {
    "outline": WIRE,
    "jaw": WIRE,
    "ears": (0.35, 1, 0.2),
    "lids": (1, 0.95, 0.2),
    "nose": (1, 1, 1),
    "lips": (1, 0.3, 0.9),
}
LINE_WIDTH, LINE_OPACITY = 1.8, 3  # LINE_OPACITY is a multiple of the wireframe's opacity.
PIN = (1, 0.62, 0.1, 1)
MASK, AUTOMATIC_MASK = (1, 0.15, 0.25, 0.45), (1, 0.85, 0.1, 0.45)
GOOD, BAD = (0.2, 1, 0.4, 1), (1, 0.1, 0.1, 1)
WHITE, BLACK = (1, 1, 1, 1), (0, 0, 0, 0.8)
DEPTH_RANGE_M = 0.5  # on either side of the head's centre
WIRE_LIFT_M, LINE_LIFT_M = 0.002, 0.001
LARGE_ERROR_M = 0.005  # a landmark this far from the fit is drawn red


def draw_photo(context: bpy.types.Context, entry: Entry) -> None:
    """Draw the photo over the scene, with its masks, wireframe and pins, all in the photo's pixel coordinates."""
    tools, gesture, region = context.window_manager.facefit, live.now.gesture, context.region
    canvas = viewport.canvas(context.area, entry)
    dot = context.preferences.system.ui_scale / canvas.scale
    x, y = 2 / region.width, 2 / region.height
    rows = [[x * canvas.scale, 0, 0, x * canvas.left - 1], [0, -y * canvas.scale, 0, y * canvas.top - 1]]
    with gpu.matrix.push_pop(), gpu.matrix.push_pop_projection():
        gpu.matrix.load_identity()
        gpu.matrix.load_projection_matrix(Matrix())
        with paint.state(depth_test="ALWAYS", write_depth=True):
            paint.triangles(np.array([[-1, -1, 0.999], [3, -1, 0.999], [-1, 3, 0.999]]), paint.QUAD[:1], BACKDROP)
        gpu.matrix.load_projection_matrix(Matrix([*rows, [0, 0, 1 / DEPTH_RANGE_M, 0], [0, 0, 0, 1]]))
        with paint.state():
            paint.image(originals.shown(entry), entry.size)
            if not project.is_readable(project.owner(entry)):
                return
            _draw_masks(entry, gesture if isinstance(gesture, strokes.MaskStroke) else None)
        if not pins.why_not(entry) and (entry.posed or tools.tool == "PINS"):
            _draw_head(entry, gesture if isinstance(gesture, pins.Drag) else None, tools.opacity, dot)
        with paint.state():
            if entry.fit and (tools.show_landmarks or tools.tool == "LANDMARKS"):
                _draw_landmarks(entry, gesture if isinstance(gesture, strokes.LandmarkStroke) else None, dot)
            if entry.face[0] >= 0 and tools.tool == "FACE":
                paint.ring(entry.face, 24 * dot, PIN, 3)
            if tools.tool in BRUSHES:
                mouse = canvas.to_photo(live.now.mouse[0] - region.x, live.now.mouse[1] - region.y)
                paint.ring(mouse, tools.radius / canvas.scale, WHITE)


def draw_fits(run: Run) -> None:
    """Draw a running job's fits in grey where their objects will stand, and a textured draft in the head's place."""
    model = stored.prepared_model(run.model)
    if run.draft and not run.draft.is_empty:
        run.draft.draw(model)
    with paint.state(depth_test="LESS_EQUAL", write_depth=True):
        for place, fit in run.fits:
            vertices = model.express(model.shape(fit.identity), fit.pose.expression) @ fit.pose.camera.rotation.T
            light = 0.3 + 0.5 * (vertex_normals(vertices, model.triangles) @ [-0.3, 0.4, 0.87]).clip(0)
            points = gallery.FIT_SCALE * objects.to_blender(vertices) + place
            paint.triangles(points, model.triangles, np.stack([light, light, light, np.ones(len(light))], 1))


def draw_legend(context: bpy.types.Context, attribute: str) -> None:
    scale, unit = heat.SCALES[attribute], context.preferences.system.ui_scale
    left, bottom, width = 90 * unit, 50 * unit, 260 * unit
    edges = left + np.linspace(0, width, 65)
    bar = np.stack([edges[:-1], np.full(64, bottom), edges[1:], np.full(64, bottom + 14 * unit)], 1)
    with paint.state():
        paint.boxes(np.array([[left, bottom, left + width, bottom]]) + unit * np.array([-14, -28, 14, 44]), BLACK)
        paint.boxes(bar, heat.colours(np.linspace(0, 1, 64)))
    blf.size(0, 12 * unit)
    blf.color(0, *WHITE)
    blf.position(0, left, bottom + 23 * unit, 0)
    blf.draw(0, scale.title)
    for share, label in zip(np.linspace(0, 1, len(scale.labels)), scale.labels):
        blf.position(0, left + share * (width - blf.dimensions(0, label)[0]), bottom - 17 * unit, 0)
        blf.draw(0, label)


def _draw_head(entry: Entry, drag: pins.Drag | None, opacity: float, dot: float) -> None:
    model = stored.model(project.owner(entry))
    if drag:
        vertices, camera, marks = drag.posed, drag.poses[drag.row].camera, drag.pins
    else:
        vertices, camera, marks = pins.posed_head(entry), stored.camera(entry), stored.pins(entry)
    _draw_wire(model, vertices, camera, opacity)
    if marks:
        wanted = np.array([pin.pixel for pin in marks])
        with paint.state():
            paint.segments(wanted, camera.project(pin_points(marks).at(vertices, model.triangles)), PIN, 2)
            paint.discs(wanted, 6.5 * dot, BLACK)
            paint.discs(wanted, 5 * dot, PIN)


def _draw_wire(model: MorphableModel, vertices: np.ndarray, camera: Camera, opacity: float) -> None:
    points = np.column_stack([camera.project(vertices), camera.depth(vertices) + camera.translation[2]])
    with paint.state(depth_test="LESS_EQUAL", write_depth=True):
        paint.triangles(points + np.array([0, 0, WIRE_LIFT_M]), model.triangles, (0, 0, 0, 0))  # a depth prepass
    with paint.state(depth_test="LESS_EQUAL"):
        edges, strengths = contours.wires(model)
        colours = np.where(model.regions["ears"][:, None] > 0.5, LINES["ears"], WIRE)
        paint.lines(points, edges, np.column_stack([colours, opacity * strengths]))
        points[:, 2] -= LINE_LIFT_M
        for name, ends in contours.lines(model, points).items():
            paint.segments(ends[:, 0], ends[:, 1], (*LINES[name], min(LINE_OPACITY * opacity, 1)), LINE_WIDTH)


def _draw_masks(entry: Entry, stroke: strokes.MaskStroke | None) -> None:
    mask, unmask = (stroke.mask, stroke.unmask) if stroke else (stored.mask(entry), stored.unmask(entry))
    if found := masks.still_automatic(entry, unmask):
        _draw_mask(found.mask, found.box, AUTOMATIC_MASK)
    if mask is not None:
        _draw_mask(mask, masks.whole(entry), MASK)


def _draw_mask(mask: np.ndarray, box: masks.Box, colour: paint.Colour) -> None:
    edges = np.flatnonzero(np.diff(mask, axis=1, prepend=False, append=False))  # each run's start, then its end
    rows, columns = np.divmod(edges, mask.shape[1] + 1)
    runs = np.stack([columns[::2], rows[::2], columns[1::2], rows[::2] + 1], 1)
    paint.boxes(np.tile(box[:2], 2) + runs * np.tile(np.subtract(box[2:], box[:2]) / mask.shape[::-1], 2), colour)


def _draw_landmarks(entry: Entry, stroke: strokes.LandmarkStroke | None, dot: float) -> None:
    disabled = list(stroke.disabled if stroke else stored.disabled_landmarks(entry))
    marks = schema.read_landmarks(entry.fit)
    used = marks.used & ~np.isin(np.arange(len(marks.found)), disabled)
    found, fitted, camera = marks.found[used], marks.fitted[used], marks.camera
    metres = np.linalg.norm(found - fitted, axis=1) * -camera.translation[2] / camera.focal
    paint.segments(found, fitted, WHITE)
    paint.discs(found, 3.2 * dot, BLACK)
    paint.discs(
        found, 2.2 * dot, np.array(GOOD) + np.outer((metres / LARGE_ERROR_M).clip(0, 1), np.subtract(BAD, GOOD))
    )
    for arm in 3 * dot * np.array([[1, 1], [1, -1]]):
        paint.segments(marks.found[disabled] - arm, marks.found[disabled] + arm, BLACK, 2)
