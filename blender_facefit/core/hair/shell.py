"""The shell of hair around the head: its coverage, its thickness, its curl and its flow."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..values.hairstyle import AUTO, PARTINGS, Hairstyle
from .coverage import HEMS, count_votes, find_cover, find_hem, is_bald, is_stubble
from .curl import LOCKS, cut_short, find_curl
from .flow import combed, find_flow
from .outline import find_outlines
from .prior import learned
from .rays import AREAS_M2, FAN_ROWS, Rays, blurred
from .sheet import Sheet, cap_depth
from .tail import given_tail, seen_tail
from .view import HairView
from .volume import Envelope, fit_thickness

TOP_ROWS = 12  # the rows from the top over which a change of length leaves the silhouette as it was


def find_shell(rays: Rays, views: Sequence[HairView], style: Hairstyle) -> tuple[Sheet, ...]:
    """Return the shell and its tail, if it has one. A bald or shaven head gets neither."""
    votes, prior = count_votes(rays, views), learned()
    tied = style.tie not in (AUTO, "none")
    seen_hem = find_hem(rays, votes)
    hem = None if tied else seen_hem if style.length == AUTO else HEMS[style.length]
    cover, hangs = find_cover(rays, votes, prior.cover, hem)
    if is_bald(rays, votes) or not (covered := cover > 0.5).any() or is_stubble(views, covered):
        return ()
    loose = hem is not None
    curl = find_curl([view.orientation for view in views]) if style.curl == AUTO else style.curl
    envelope, outlines = Envelope(rays, cover, hangs), find_outlines(views, loose)
    if loose != (seen_hem is not None):  # The artist has restyled the hair, so the photos show only its top.
        for outline in outlines:
            outline.keep_within(TOP_ROWS)
    radii = envelope.radii(fit_thickness(envelope, outlines, *prior.moments(loose, springy=LOCKS[curl].loops > 0)))[0]
    outer, hangs = rays.at(radii), blurred(hangs, 1.5)

    crown = (AREAS_M2 * covered)[:FAN_ROWS] + 1e-12
    thickness = float(np.average((radii - rays.skull)[:FAN_ROWS], weights=crown))
    locks = LOCKS[curl]
    tail = seen_tail(views, outer, covered, thickness, locks) if style.tie != "none" and not loose else None
    if tied and not tail:
        tail = given_tail(rays, outer, style.tie, locks)
    locks = locks if loose or tail else cut_short(locks, thickness)

    usual = "back" if tail else "centre" if loose else "none"
    partings = dict.fromkeys((usual, *PARTINGS[1:])) if style.parting == AUTO else (style.parting,)
    tie = tail.outer[0].mean(0) if tail else None
    combings = {parting: combed(outer, rays.centre, parting, tie) for parting in partings}
    flow = find_flow(views, outer, cover, hangs, combings) if style.parting == AUTO else combings[style.parting]
    cap = rays.at(radii - cap_depth(radii - np.where(covered, rays.ear_tops, rays.skull), locks))
    roots = np.where((rays.face > 0) & (hangs < 0.5), rays.nearest, -1)
    shell = Sheet(rays.at(rays.skull), cap, outer, cover, hangs, roots, flow, locks, rays.centre)
    return (shell, tail) if tail else (shell,)
