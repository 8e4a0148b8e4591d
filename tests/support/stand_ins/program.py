"""Stands in for Render, nuke and hython. It records its arguments beside the scene.

A scene that holds text fails with that text. As hython, it runs the script with hou.py.
"""

import json
import runpy
import sys
from pathlib import Path

program, *arguments = sys.argv
if Path(program).stem == "hython":
    sys.argv = arguments
    runpy.run_path(arguments[0], run_name="__main__")
else:
    scene = Path(arguments[-1])
    with open(scene.with_name("calls.jsonl"), "a") as calls:
        print(json.dumps([Path(program).stem, *arguments]), file=calls)
    if error := scene.read_text():
        print(error, file=sys.stderr)
        sys.exit(211)
