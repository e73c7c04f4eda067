"""The panel. Written for PythonQt, where a Qt property is read without parentheses."""
