"""Programs that stand in for applications which cannot be installed for the tests."""

import shlex
import sys


def write_program(path, code):
    """Make Python code executable. A `#!` line would break on a space in Python's own path."""
    source = path.with_suffix(".py")
    source.write_text(code)
    path.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, str(source)])} "$@"\n')
    path.chmod(0o755)
