"""Test data, its corruption, and renders to judge by."""
