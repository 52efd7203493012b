"""The head with its hair, lashes, rig and materials, and the keeping of the artist's edits to them."""
