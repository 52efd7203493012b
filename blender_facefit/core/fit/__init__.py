"""Cameras, residual terms, the solver, and the fits built from them."""
