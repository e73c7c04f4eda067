"""All that runs a model or aligns scans. Only the worker and the command line import it."""
