"""The add-on's preferences: which models it uses, under which licences, and where they are."""

from __future__ import annotations

from pathlib import Path

import bpy

from ..host import ADD_ON

HEADS = {"makehuman": ("MakeHuman head", "CC0-1.0"), "ict": ("ICT-FaceKit head", "MIT")}


def models() -> list[tuple[str, str, Path | None]]:
    """Each model's title, its licence, and its file if this computer has it."""
    from ...core.model.library import prepared_path
    from ...core.system import assets

    sources = {"makehuman": assets.locate(assets.ANNY), "ict": assets.find(assets.ICT_ARCHIVE)}
    files = {name: prepared_path(name) if prepared_path(name).is_file() else sources[name] for name in HEADS}
    heads = [(*about, files[name]) for name, about in HEADS.items()]
    return heads + [(asset.title, asset.licence, assets.locate(asset)) for asset in assets.CATALOGUE]


class FaceFitPreferences(bpy.types.AddonPreferences):
    bl_idname = ADD_ON

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.layout
        layout.label(text="Your photos never leave this computer.", icon="LOCKED")
        table = layout.box().column(align=True)
        for title, licence, path in models():
            split = table.split(factor=0.36)
            split.label(text=title, icon="CHECKMARK" if path else "IMPORT")
            split = split.split(factor=0.25)
            split.label(text=licence)
            if path:
                split.operator("wm.path_open", text=str(path), emboss=False).filepath = str(path.parent)
            else:
                split.label(text="Downloaded when you first choose it")
        layout.label(text="FLAME and Basel models are your own files, under their makers' licences.")
        if not bpy.app.online_access:
            row = layout.row()
            row.label(text="Nothing is downloaded while online access is off.", icon="INTERNET_OFFLINE")
            row.prop(context.preferences.system, "use_online_access")
