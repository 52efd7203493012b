"""The one solver, and the unknowns that it works on."""
