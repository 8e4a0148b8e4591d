"""Running tasks: the supervisor, its runner processes, and what a task starts with."""
