"""The server: the API, the worker link, and the loop around the scheduler."""
