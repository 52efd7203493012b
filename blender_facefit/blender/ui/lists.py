"""The list of photos, and the ranked list of one segment's fits."""

from __future__ import annotations

from typing import Any

import bpy

from .. import project
from ..project import Entry, Person
from . import widgets


class FACEFIT_UL_photos(bpy.types.UIList):
    def draw_item(
        self, context: Any, layout: Any, person: Person, entry: Entry, icon: int, data: Any, name: str
    ) -> None:
        row = layout.row(align=True)
        row.prop(entry, "use", text="")
        row = row.row(align=True)
        row.active = entry.use
        row.label(text=entry.name, icon_value=widgets.thumbnail(entry), translate=False)
        text, symbol = widgets.status(entry)
        right = row.row()
        right.alignment = "RIGHT"
        right.label(text=text)
        row.label(icon="PINNED" if symbol == "CHECKMARK" and project.pin_rows(entry) else symbol)


class FACEFIT_UL_ranking(bpy.types.UIList):
    def draw_item(
        self, context: Any, layout: Any, person: Person, entry: Entry, icon: int, data: Any, name: str
    ) -> None:
        rating = entry.ratings[context.window_manager.facefit.segment]
        row = layout.row(align=True)
        text = row.row(align=True)
        text.active = rating.rank >= 0
        text.label(text=entry.name, icon_value=widgets.thumbnail(entry), translate=False)
        right = text.row()
        right.alignment = "RIGHT"
        right.label(text=f"{rating.score:#.3g}   " + (f"{rating.weight:.0%}" if rating.rank >= 0 else "out"))
        row.prop(rating, "force", text="", icon_only=True)

    def filter_items(self, context: Any, person: Person, name: str) -> tuple[list[int], list[int]]:
        ratings = [entry.ratings[context.window_manager.facefit.segment] for entry in person.photos]
        shown = [self.bitflag_filter_item if entry.score else 0 for entry in person.photos]
        keys = [(row, rating.rank < 0, rating.score) for row, rating in enumerate(ratings)]
        return shown, bpy.types.UI_UL_list.sort_items_helper(keys, lambda key: key[1:])


CLASSES = (FACEFIT_UL_photos, FACEFIT_UL_ranking)
