"""What the panel does, without Qt."""
