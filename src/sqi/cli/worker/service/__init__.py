"""The worker as the system's service: `sqi-worker install` and `uninstall`."""
