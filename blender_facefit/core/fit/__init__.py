"""Residual terms, the solver, and the fits built from them.

What was measured on photos is in `core/data`. The numbers named here are tuned, and follow from no theory.
"""
