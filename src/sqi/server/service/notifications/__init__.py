"""The addresses that the farm notifies, and the watch for jobs that no worker fits."""
