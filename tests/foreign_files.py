"""Files in FLAME's and Basel's layouts, made from the default model: the licensed ones may not be shared."""

import pickle
import struct
import sys
from types import ModuleType
from unittest import mock

import h5py
import numpy as np
from scipy import sparse

from blender_facefit.core.geometry.mesh import smoothstep
from blender_facefit.core.model.morphable import Part

OFFSET = np.array([0, 0.025, -0.04])  # neither model has its origin where FaceFit does
JAW_PIVOT = np.array([0, -0.03, 0.01])


def submesh(model, wanted):
    """The vertices that are kept, and their triangles."""
    kept, triangles = np.unique(model.triangles[wanted[model.triangles].all(1)].ravel(), return_inverse=True)
    return kept, triangles.reshape(-1, 3)


def principal_modes(modes, count):
    """Unit columns and their variances."""
    flat = modes.reshape(len(modes), -1).astype(float)
    variances, mixes = np.linalg.eigh(flat @ flat.T)
    order = np.argsort(-variances)[: min(count, (variances > 1e-9 * variances.max()).sum())]
    return flat.T @ mixes[:, order] / np.sqrt(variances[order]), variances[order]


def flame_vertices(model):
    """Skin that is open at the neck, the eyes and the mouth; and eyeballs."""
    return submesh(model, np.isin(model.parts, [Part.SKIN, Part.EYE_LEFT, Part.EYE_RIGHT]) & (model.mean[:, 1] > -0.13))


def flame_entries(model):
    kept, triangles = flame_vertices(model)
    mean, parts = model.mean[kept].astype(float), model.parts[kept]
    shapes = np.zeros((len(kept), 3, 400), np.float32)
    shapes[..., : len(model.identity)] = np.moveaxis(model.identity[:, kept], 0, -1)
    basis, variances = principal_modes(0.25 * model.expressions[:, kept], 100)
    shapes[..., 300 : 300 + len(variances)] = (basis * np.sqrt(variances)).reshape(len(kept), 3, -1)

    opening = np.linalg.norm(model.expressions[model.expression_names.index("jawOpen"), kept], axis=1)
    weights = np.zeros((len(kept), 5))
    weights[:, 0] = smoothstep(-0.08, -0.13, mean[:, 1]) * smoothstep(0.07, 0.04, mean[:, 2])
    weights[:, 2] = (1 - weights[:, 0]) * (1.5 * opening / opening.max()).clip(0, 1)
    weights[:, 3], weights[:, 4] = parts == Part.EYE_LEFT, parts == Part.EYE_RIGHT
    weights[:, 1] = 1 - weights.sum(1)
    pivots = [[0, -0.14, 0], [0, -0.08, 0], JAW_PIVOT, *(mean[weights[:, eye] == 1].mean(0) for eye in (3, 4))]
    few = np.arange(0, len(kept), 200)
    regressor = np.zeros((5, len(kept)))
    regressor[:, few] = np.c_[pivots, np.ones(5)] @ np.linalg.pinv(np.c_[mean[few], np.ones(len(few))])
    return {
        "v_template": mean + OFFSET,
        "shapedirs": shapes,
        "posedirs": np.zeros((len(kept), 3, 36)),
        "weights": weights,
        "J": pivots + OFFSET,
        "J_regressor": sparse.csc_matrix(regressor),
        "kintree_table": np.array([[2**32 - 1, 0, 1, 1, 1], range(5)]),
        "f": triangles.astype(np.uint32),
        "bs_style": "lbs",
        "bs_type": "lrotmin",
    }


class Python2Pickler(pickle._Pickler):
    """Writes bytes as Python 2 wrote its strings."""

    def save(self, value, save_persistent_id=True):
        if isinstance(value, bytes):
            self.write(pickle.BINSTRING + struct.pack("<i", len(value)) + value)
        else:
            super().save(value, save_persistent_id)


def write_flame(path, entries):
    """As the makers did: from Python 2, with `shapedirs` inside a chumpy object."""
    module = ModuleType("chumpy.ch")
    module.Ch = type("Ch", (), {"__module__": module.__name__})
    wrapped = module.Ch()
    wrapped.__dict__.update(x=entries["shapedirs"], _dirty_vars=set(), _itr=None, _status="new")
    with mock.patch.dict(sys.modules, {"chumpy": ModuleType("chumpy"), "chumpy.ch": module}), path.open("wb") as file:
        Python2Pickler(file, 2).dump({**entries, "shapedirs": wrapped})


def basel_vertices(model):
    """A mask from ear to ear."""
    return submesh(
        model, (model.parts == Part.SKIN) & (model.mean[:, 2] > -0.02) & (abs(model.mean[:, 1] + 0.03) < 0.1)
    )


def write_basel(path, model):
    kept, triangles = basel_vertices(model)
    encoded = model.colour_mean[kept].clip(0.01) ** (1 / 2.2)
    spaces = {
        "shape": (1000 * (model.mean[kept] + OFFSET), 1000 * model.identity[:, kept]),
        "expression": (np.zeros((len(kept), 3)), 250 * model.expressions[:, kept]),
        "color": (encoded, model.colour_modes[:, kept] / (2.2 * encoded**1.2)),
    }
    with h5py.File(path, "w") as file:
        file["version/majorVersion"], file["version/minorVersion"] = 0, 9
        for name, (mean, modes) in spaces.items():
            basis, variances = principal_modes(modes, 199)
            values = {"mean": mean.ravel(), "pcaBasis": basis, "pcaVariance": variances, "noiseVariance": [0]}
            for key, value in values.items():
                file[f"{name}/model/{key}"] = np.array(value, np.float32)
            file[f"{name}/representer/points"] = spaces["shape"][0].T.astype(np.float32)
            file[f"{name}/representer/cells"] = triangles.T.astype(np.uint32)
