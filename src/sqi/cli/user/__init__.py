"""The `sqi` command."""
