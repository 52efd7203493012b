"""The photos in the scene, with their cameras and the artist's pins and masks."""
