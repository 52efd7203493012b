"""Motion from a video, and takes as files."""
