"""Colour, lighting, and pictures that can be sampled."""
