"""The `sqi-server` command."""
