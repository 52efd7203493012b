"""Quality measures, ranking and the blend of the four segments."""
