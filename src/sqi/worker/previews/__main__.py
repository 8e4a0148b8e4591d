"""The child process that decodes images, as the user in its argument if there is one.

Each line on stdin is a path. Each line on stdout is `+` and a JPEG in base64, or `-` and a cause.
"""

import base64
import os
import signal
import sys
from contextlib import suppress

from sqi.worker.previews.limits import MAX_IMAGE_S, MAX_MEMORY_BYTES
from sqi.worker.previews.pictures import load_decoders, make_preview

_MAX_CAUSE_CHARS = 200


def _confine(user: str, first_path: str) -> None:
    if sys.platform != "win32":
        import resource

        from sqi.worker.execution.runner.user import switch_to

        if user:
            load_decoders(first_path)  # the user may be unable to read this installation
            switch_to(user)
        for kind, limit in ((resource.RLIMIT_DATA, MAX_MEMORY_BYTES), (resource.RLIMIT_CORE, 0)):
            with suppress(ValueError, OSError):  # the site's own limit is lower
                resource.setrlimit(kind, (limit, limit))


def _set_alarm(delay_s: int) -> None:
    """The agent enforces the timeout. This only ends a decoder whose agent has died."""
    if sys.platform != "win32":
        signal.alarm(delay_s)


def _answer(path: str) -> bytes:
    try:
        return b"+" + base64.b64encode(make_preview(path))
    except MemoryError:
        cause = f"decoding it takes more than {MAX_MEMORY_BYTES // 1024**3} GiB of memory"
    except Exception as error:  # decoders raise many kinds for a damaged file
        cause = getattr(error, "strerror", None) or str(error) or "the file is damaged"
    return b"-" + " ".join(cause.split())[:_MAX_CAUSE_CHARS].encode(errors="backslashreplace")


def _main(user: str = "") -> None:
    answers = open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # decoders print
    for number, line in enumerate(sys.stdin.buffer):
        path = line.removesuffix(b"\n").decode()
        if number == 0:
            _confine(user, path)
        _set_alarm(2 * MAX_IMAGE_S)
        answers.write(_answer(path) + b"\n")
        answers.flush()
        _set_alarm(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
