"""Reading a CT: formats, the choice of series, and checks."""
