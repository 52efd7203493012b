"""Reads the arrays out of a pickle without importing or calling anything that the file names."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

import numpy as np


class _Inert(dict[Any, Any]):
    """Stands for every class and function in the file, and only notes what it was given."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Inert]:
        return type("Inert", (_Inert,), {})  # a class of its own, since a pickle can set attributes on what it gets


def read_arrays(path: Path, names: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Entries of a pickled dictionary, from Python 2 or 3: numpy or chumpy arrays, or compressed sparse matrices.

    Raises KeyError for a missing entry, and ValueError for a file that is anything else.
    """
    try:
        with path.open("rb") as file:
            content = _Reader(file, encoding="latin1").load()
        if missing := [name for name in names if name not in content]:
            raise KeyError(missing[0])
        return {name: _array(content[name]) for name in names}
    except (
        pickle.UnpicklingError,
        EOFError,
        TypeError,
        AttributeError,
        IndexError,
        OverflowError,
        MemoryError,
    ) as error:
        raise ValueError("it is damaged, or holds something other than arrays") from error


def _array(value: _Inert) -> np.ndarray:
    state = value.state
    if isinstance(state, dict):
        return _dense(state) if "indptr" in state else _array(state["x"])
    if state is None:  # pickle protocol 5
        data, kind, shape, order, *_ = value.arguments
    else:
        _, shape, kind, fortran, data = state
        order = "F" if fortran else "C"
    if isinstance(data, _Inert):  # how Python 3 writes bytes for Python 2
        data = data.arguments[0]
    # np.frombuffer refuses arrays of objects.
    dtype = np.dtype(str(kind.arguments[0])).newbyteorder(kind.state[1])
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype).reshape(shape, order=order)


def _dense(state: dict[str, Any]) -> np.ndarray:
    starts, inner, values = (_array(state[name]) for name in ("indptr", "indices", "data"))
    dense = np.zeros(state.get("_shape") or state["shape"])
    by_outer = dense.T if len(starts) == dense.shape[1] + 1 else dense
    by_outer[np.repeat(np.arange(len(starts) - 1), np.diff(starts)), inner] = values
    return dense
