"""One function for each command, and the planner that the panel shares."""
