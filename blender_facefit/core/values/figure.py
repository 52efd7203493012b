"""What the user says about the body and the features of the face. The panel uses this, so it needs no numpy."""

from __future__ import annotations

from dataclasses import dataclass

Colour = tuple[float, float, float]  # linear RGB

BODIES = ("head", "bust", "full")
HEIGHTS_M, AGES = (1.3, 2.2), (18, 90)
# Each plain control of the face: its tooltip, and the MakeHuman targets that it moves together.
FACE_CONTROLS = {
    "weight": ("A leaner or a fuller face", ("head-fat",)),
    "jaw_width": ("A narrower or a wider jaw", ("chin-bones",)),
    "chin_length": ("A shorter or a longer chin", ("chin-height",)),
    "cheekbones": ("Flatter or stronger cheekbones", ("l-cheek-bones", "r-cheek-bones")),
    "nose_size": ("A smaller or a larger nose", ("nose-scale-horiz", "nose-scale-vert", "nose-scale-depth")),
    "nose_width": ("A narrower or a wider nose", ("nose-scale-horiz",)),
    "lips": ("Thinner or fuller lips", ("mouth-upperlip-volume", "mouth-lowerlip-volume")),
}


@dataclass(frozen=True)
class Figure:
    """The body's sliders."""

    height: float = 1.7  # metres, from the soles to the top of the skull
    build: float = 0.0  # from -1, thin, to 1, heavy
    age: float = 35.0  # years
    sex: float = 0.5  # from 0, female, to 1, male
    top_colour: Colour = (0.1, 0.14, 0.2)
    trousers_colour: Colour = (0.025, 0.03, 0.045)
