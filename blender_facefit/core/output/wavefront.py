"""The head or its hair as a Wavefront OBJ, in the model's own axes, units and vertex order."""

from __future__ import annotations

import numpy as np


def obj_text(name: str, vertices: np.ndarray, faces: np.ndarray, uvs: np.ndarray, material_file: str | None) -> str:
    """`name` is the object's and its material's. `faces` and `uvs` are as a model has them."""
    # Corners share a UV only if they share the vertex too, so that importers find the same islands.
    corners = np.column_stack([faces.ravel(), uvs.reshape(-1, 2)])[faces.ravel() >= 0]
    unique, uv_of_corner = np.unique(corners, axis=0, return_inverse=True)
    pairs = iter(f"{v + 1}/{t + 1}" for v, t in zip(corners[:, 0].astype(int).tolist(), uv_of_corner.ravel().tolist()))
    lines = [f"# FaceFit {name}: metres, +Y up, looking along +Z"]
    lines += [f"mtllib {material_file}"] if material_file else []
    lines += [f"o {name}"]
    lines += [f"v {x:.6f} {y:.6f} {z:.6f}" for x, y, z in vertices.tolist()]
    lines += [f"vt {u:.6f} {v:.6f}" for _, u, v in unique.tolist()]
    lines += [f"usemtl {name}"] if material_file else []
    lines += ["s 1"]
    lines += ["f " + " ".join(next(pairs) for _ in range(count)) for count in (faces >= 0).sum(1).tolist()]
    return "\n".join(lines) + "\n"


def mtl_text(colour: str, normal: str, roughness: str) -> str:
    return f"newmtl head\nKd 1 1 1\nmap_Kd {colour}\nmap_Pr {roughness}\nmap_Bump -bm 1 {normal}\n"


def hair_mtl_text(image: str) -> str:
    return f"newmtl hair\nKd 1 1 1\nKs 0.12 0.12 0.12\nPr 0.6\nmap_Kd {image}\nmap_d {image}\n"
