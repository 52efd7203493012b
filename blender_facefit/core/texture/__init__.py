"""Bakes the head's texture maps from photos. Constants were tuned by eye unless a comment says otherwise."""
