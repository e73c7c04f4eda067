"""Comparing scans of one patient: registration, pairing and growth."""
