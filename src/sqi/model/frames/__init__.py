"""Frames, and the tasks that render them, by arithmetic on runs."""
