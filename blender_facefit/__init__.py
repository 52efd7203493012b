"""FaceFit: photos of one person in, a textured, animatable head out.

The core and the child process import this package without Blender, so nothing is imported up here.
"""


def register() -> None:
    from .blender import ui

    ui.register()


def unregister() -> None:
    from .blender import ui

    ui.unregister()
