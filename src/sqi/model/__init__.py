"""Pure values and the matcher, shared by every other package."""
