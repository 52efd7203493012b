"""Levenberg-Marquardt, robust losses and the parameter blocks of a fit. Needs numpy alone."""
