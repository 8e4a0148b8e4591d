"""`nvml_watcher.py SECONDS LIBRARY`: answers each line of stdin with the GPU memory by process.

Unlike `child`, it stays, since starting NVML takes far longer than asking it.
"""

import faulthandler
import importlib
import json
import os
import sys


def main(seconds: str, library_path: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # drivers print things
    sys.path.append(os.path.dirname(__file__))
    look = None
    for _ in sys.stdin:
        # A watchdog outside the interpreter, which ends this process if the driver hangs.
        faulthandler.dump_traceback_later(float(seconds), exit=True)
        look = look or importlib.import_module("nvml").watch(library_path)
        print(json.dumps(look()), file=answers, flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    finally:
        os._exit(0)  # a driver's exit handlers are one more place to hang
