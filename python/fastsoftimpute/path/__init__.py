"""Warm-started fits down a grid of λ."""

from .grid import walk as walk
