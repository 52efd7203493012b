"""The files of an output folder that need no Blender."""
