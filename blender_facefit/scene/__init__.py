"""The project as Blender data: properties, planes, cameras, meshes, attributes and materials."""
