"""Coarser copies of a mesh, and the normal map that makes up for them. Needs numpy alone."""
