"""The child process that runs OpenJD sessions, one attempt at a time.

The agent imports only `messages` from here, so that it never loads openjd.
"""

from sqi.worker.execution.runner.library_logger import provide_library_logger

provide_library_logger()
