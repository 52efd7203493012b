"""`facefit` and `blender --command facefit`, which share one parser."""
