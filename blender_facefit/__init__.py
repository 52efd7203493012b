"""FaceFit: photos of one person in, a textured, animatable head out.

The core and the child process import this package without Blender, so nothing is imported up here.
"""


def register() -> None:
    from . import ui

    ui.register()


def unregister() -> None:
    from . import ui

    ui.unregister()
