"""Changing a job after submission: its options, its tasks, and skipped frames."""
