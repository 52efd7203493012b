"""The command line's options for the body and the avatar."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import fields, replace
from typing import Any

from ..core.values.avatar import AvatarTerms
from ..core.values.figure import Figure
from ..core.values.results import Result
from .console import WrongCall


def kind_of(arguments: Namespace) -> str:
    return arguments.body or ("full" if "vrm" in arguments.format else "head")


def needs_figure(arguments: Namespace) -> bool:
    """A printed bust has shoulders even if the head in the other files has none."""
    return kind_of(arguments) != "head" or "stl" in arguments.format


def given_sliders(arguments: Namespace) -> dict[str, Any]:
    return {each.name: value for each in fields(Figure) if (value := getattr(arguments, each.name)) is not None}


def avatar_terms(arguments: Namespace) -> AvatarTerms:
    # Blender cannot store the bytes of an argument that is not valid UTF-8.
    title, author = (text.encode(errors="replace").decode() for text in (arguments.vrm_name, arguments.vrm_author))
    return AvatarTerms(
        title, author, arguments.vrm_users, arguments.vrm_use, **dict.fromkeys(arguments.vrm_allow, True)
    )


def check(arguments: Namespace) -> None:
    """Raise WrongCall unless the body's options fit each other and the model."""
    from ..core.body.template import MODEL

    kind = kind_of(arguments)
    if not needs_figure(arguments) and (given := given_sliders(arguments)):
        raise WrongCall(f"--{next(iter(given)).replace('_', '-')} needs --body bust or --body full.")
    if kind != "full" and "vrm" in arguments.format:
        raise WrongCall("A VRM avatar needs --body full.")
    if needs_figure(arguments) and arguments.model != MODEL:
        raise WrongCall(f"The body and the printed bust fit only --model {MODEL}.")


def with_figure(result: Result, arguments: Namespace) -> Result:
    """Prepare the body's templates, and return the result with the sliders in its settings."""
    from ..core.body import guess, portrait, tailor
    from ..core.model.library import load_model

    tailor.prepare()
    settings, photo = result.settings, portrait.frontal_photo(zip(result.photos, result.fits))
    figure = guess.guess_figure(load_model(settings.model), result.head.vertices, photo, settings.landmarker)
    return replace(result, settings=replace(settings, figure=replace(figure, **given_sliders(arguments))))
