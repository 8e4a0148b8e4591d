"""The preset that encodes frames as a movie, and its script."""
