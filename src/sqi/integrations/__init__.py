"""What sqi-farm knows of particular applications. Each has a folder of presets and scripts."""
