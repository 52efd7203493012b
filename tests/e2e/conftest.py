from blender_fixtures import add_on, blend, person, refit, reopen  # noqa: F401
