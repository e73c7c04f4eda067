"""Lungs, candidates, masses and outlines."""
