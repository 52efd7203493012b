"""What the command line asks of Blender, whether that is in its own process or is its parent."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .files import write_delivery
from .portable import linked_files
from .take_files import open_head, save_take

FUNCTIONS: tuple[Callable[..., Any], ...] = (write_delivery, open_head, linked_files, save_take)


def answer(name: str, *arguments: Any) -> Any:
    return {function.__name__: function for function in FUNCTIONS}[name](*arguments)
