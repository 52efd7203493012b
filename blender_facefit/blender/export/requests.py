"""What the command line asks of Blender."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .files import write_delivery
from .portable import linked_files
from .take_files import open_head, save_take


def load() -> None:
    """Do nothing. To answer this, the process has to load Blender."""


FUNCTIONS: tuple[Callable[..., Any], ...] = (load, write_delivery, open_head, linked_files, save_take)


def answer(name: str, *arguments: Any) -> Any:
    return {function.__name__: function for function in FUNCTIONS}[name](*arguments)
