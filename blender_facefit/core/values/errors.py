"""The one error type whose message is written for the user."""


class FaceFitError(Exception):
    """Something the user can act on: the message names the cause and, where there is one, the fix."""
