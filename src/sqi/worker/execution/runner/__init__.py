"""The child process that runs OpenJD sessions, one attempt at a time.

The agent imports only `messages` from here, so that it never loads openjd.
"""
