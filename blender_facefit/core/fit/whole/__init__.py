"""The ears, skull and neck, fitted to the map of parts once the face is known."""
