"""Running `sqi` on a pseudo-terminal."""

import os
import select
import subprocess

from tests.support.farm import TIMEOUT_S, command_path, kill_tree


def on_a_terminal(farm, *arguments):
    """What `sqi` writes to a terminal."""
    ours, theirs = os.openpty()
    with subprocess.Popen(
        [command_path("sqi"), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=theirs,
        stderr=theirs,
        cwd=farm.root,
        env={**os.environ, "TERM": "xterm", "COLUMNS": "100"},
    ) as process:
        os.close(theirs)
        screen = b""
        try:
            while select.select([ours], [], [], TIMEOUT_S)[0] and (data := os.read(ours, 4096)):
                screen += data
        except OSError:
            process.wait(TIMEOUT_S)  # Linux reports the far end's closing as an error
        finally:
            os.close(ours)
            kill_tree(process)
    return screen.decode()
