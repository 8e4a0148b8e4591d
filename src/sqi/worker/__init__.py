"""The worker: it reports what it has and runs what it is given."""
