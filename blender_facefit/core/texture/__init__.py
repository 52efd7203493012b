"""From photos and a fitted head to texture maps."""
