"""What the calibration learns from photos."""
