"""The head with its hair, lashes, rig and materials, and the code that preserves the artist's edits to them."""
