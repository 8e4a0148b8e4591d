"""Which jobs, steps and frames need which. Nothing here changes a task."""
