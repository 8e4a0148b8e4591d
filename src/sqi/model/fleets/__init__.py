"""Fleets: workers that are started by demand."""
