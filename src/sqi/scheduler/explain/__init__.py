"""Why work waits and what the farm lacks, as typed values."""
