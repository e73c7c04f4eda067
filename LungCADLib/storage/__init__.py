"""Results folders, their schema and migrations; tables."""
