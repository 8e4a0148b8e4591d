"""Calls into GPU drivers. `isolation.ask` runs them in a child process, never in the worker.

The modules that the child loads import only the standard library, and each has a `query` function
whose result is JSON.
"""
