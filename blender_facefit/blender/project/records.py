"""Named arrays as text, which is the only kind of bulk data that a Blender property keeps through undo and saving."""

from __future__ import annotations

import base64
import io
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np


def dump(record: Mapping[str, Any]) -> str:
    """Encode the arrays as an .npz file in Base64."""
    stream = io.BytesIO()
    np.savez(stream, **record)
    return base64.b64encode(stream.getvalue()).decode()


@lru_cache(maxsize=128)
def load(text: str) -> dict[str, np.ndarray]:
    """The arrays are shared between callers: don't change them. Nothing is unpickled, so a file can't run code."""
    return dict(np.load(io.BytesIO(base64.b64decode(text))))


def digest(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"
