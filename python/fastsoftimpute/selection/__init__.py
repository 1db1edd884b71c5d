"""Choosing settings by the error on held-out cells, and reporting it."""
