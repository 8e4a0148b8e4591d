"""The `sqi-worker` command."""
