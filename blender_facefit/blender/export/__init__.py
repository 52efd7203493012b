"""Writes the head to files: exports for other programs, and the command line's .blend."""
