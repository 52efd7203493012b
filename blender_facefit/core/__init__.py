"""The fitting core: numpy in, numpy out. Nothing here imports bpy."""
