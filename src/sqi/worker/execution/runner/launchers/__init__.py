"""Starting an action's process, and waiting for it, its output and the agent at once."""
