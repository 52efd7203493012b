"""Cameras, meshes and the rasteriser."""
