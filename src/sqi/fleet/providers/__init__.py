"""Where a fleet's workers run."""
