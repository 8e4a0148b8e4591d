"""Files that travel with a job: fetching them before a task, and storing what it wrote."""
