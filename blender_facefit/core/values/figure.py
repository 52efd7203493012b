"""What the user says about the body. The panel uses this, so it needs no numpy."""

from __future__ import annotations

from dataclasses import dataclass

Colour = tuple[float, float, float]  # linear RGB

BODIES = ("head", "bust", "full")
HEIGHTS_M, AGES = (1.3, 2.2), (18, 90)


@dataclass(frozen=True)
class Figure:
    """The body's sliders."""

    height: float = 1.7  # metres, from the soles to the top of the skull
    build: float = 0.0  # from -1, thin, to 1, heavy
    age: float = 35.0  # years
    sex: float = 0.5  # from 0, female, to 1, male
    top_colour: Colour = (0.1, 0.14, 0.2)
    trousers_colour: Colour = (0.025, 0.03, 0.045)
