"""The background process that serves the Slicer panel."""
