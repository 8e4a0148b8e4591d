"""The child's side of `isolation.ask`: `child.py SECONDS MODULE [ARGUMENT]...`."""

import faulthandler
import importlib
import json
import os
import sys


def main(seconds: str, module: str, *arguments: str) -> None:
    # A watchdog outside the interpreter, so that a hung child ends even if the worker was killed.
    faulthandler.dump_traceback_later(float(seconds), exit=True)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # drivers print things
    sys.path.append(os.path.dirname(__file__))
    try:
        answer = {"value": importlib.import_module(module).query(*arguments)}
    except Exception as error:
        answer = {"error": str(error) or type(error).__name__}
    with answers:
        json.dump(answer, answers)
    os._exit(0)  # a driver's exit handlers are one more place to hang


if __name__ == "__main__":
    main(*sys.argv[1:])
