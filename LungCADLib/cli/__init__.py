"""The command line. It only parses, calls `jobs` and prints."""
