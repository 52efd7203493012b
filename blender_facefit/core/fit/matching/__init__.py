"""Finds the same point of the skin in two photos."""
