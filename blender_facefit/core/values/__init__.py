"""What the stages pass on. Nothing here needs more than numpy."""
