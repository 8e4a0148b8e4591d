"""What a preview may cost. The agent and the child process both need these."""

LONGEST_SIDE_PIXELS = 480
MAX_IMAGE_PIXELS = 100_000_000
MAX_IMAGE_BYTES = 2 * 1024**3
MAX_MEMORY_BYTES = 2 * 1024**3
MAX_IMAGE_S = 20
MAX_DELAY_S = 30  # of a task's result, for all the previews that are still to be made
