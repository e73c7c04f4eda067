"""Grids, volumes, outlines and their measurement."""
