"""Changing jobs that have been submitted, and saying beforehand what that would do."""
