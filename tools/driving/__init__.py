"""Scripts that run inside a real Blender window."""
