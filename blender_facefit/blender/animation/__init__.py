"""Takes in the scene."""
