"""The head or its hair as a Wavefront OBJ, in the model's own axes, units and vertex order."""

from __future__ import annotations

import numpy as np


def obj_text(name: str, vertices: np.ndarray, faces: np.ndarray, uvs: np.ndarray, material_file: str | None) -> str:
    """`name` names both the object and its material. `faces` and `uvs` are laid out as in `MorphableModel`."""
    # Corners share a UV only if they share the vertex too, so that importers find the same islands.
    corners = np.column_stack([faces.ravel(), uvs.reshape(-1, 2)])[faces.ravel() >= 0]
    order = np.lexsort(corners.T[::-1])
    is_new = np.diff(corners[order], axis=0, prepend=-1).any(1)
    pairs = np.c_[corners[:, 0].astype(int) + 1, np.cumsum(is_new)[np.argsort(order)]]
    # Formatting all the lines in one operation is five times as fast as formatting each.
    face_lines = "".join(np.where(faces[:, 3] < 0, "f" + " %d/%d" * 3 + "\n", "f" + " %d/%d" * 4 + "\n").tolist())
    return "".join(
        [
            f"# FaceFit {name}: metres, +Y up, looking along +Z\n",
            f"mtllib {material_file}\n" if material_file else "",
            f"o {name}\n",
            "v %.6f %.6f %.6f\n" * len(vertices) % tuple(vertices.ravel().tolist()),
            "vt %.6f %.6f\n" * int(is_new.sum()) % tuple(corners[order[is_new], 1:].ravel().tolist()),
            f"usemtl {name}\n" if material_file else "",
            "s 1\n",
            face_lines % tuple(pairs.ravel().tolist()),
        ]
    )


def mtl_text(colour: str, normal: str, roughness: str) -> str:
    return f"newmtl head\nKd 1 1 1\nmap_Kd {colour}\nmap_Pr {roughness}\nmap_Bump -bm 1 {normal}\n"


def hair_mtl_text(image: str) -> str:
    return f"newmtl hair\nKd 1 1 1\nKs 0.12 0.12 0.12\nPr 0.6\nmap_Kd {image}\nmap_d {image}\n"
