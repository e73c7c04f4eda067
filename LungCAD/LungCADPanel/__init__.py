"""The Slicer side of LungCAD. It imports only what Slicer bundles, and never torch."""
