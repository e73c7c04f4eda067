"""What every layer uses: errors, progress and rounding."""
