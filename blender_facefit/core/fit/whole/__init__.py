"""The ears, skull and neck, fitted to the segmentation once the face is known."""
