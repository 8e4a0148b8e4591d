"""How events change jobs, tasks, attempts and workers."""
