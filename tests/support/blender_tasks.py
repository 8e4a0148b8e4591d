"""One task of the Blender preset, run as a worker runs it but without a farm."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field

import yaml

from sqi.integrations.presets import read_preset

PRESET = yaml.load(read_preset("blender-batch-render"), yaml.CSafeLoader)


@dataclass
class Result:
    log: str
    failure: str = ""
    outputs: dict = field(default_factory=lambda: defaultdict(list))  # paths, by frame
    warnings: dict = field(default_factory=lambda: defaultdict(list))  # frames, by "[kind] text"


def run_task(blender, folder, scene, *, rules=(), env=None, **parameters):
    """`folder` is made, and becomes the task's own folder and its home."""
    folder.mkdir(parents=True)
    script = PRESET["steps"][0]["script"]
    values = {f"Param.{it['name']}": it.get("default") for it in PRESET["parameterDefinitions"]}
    values |= {f"Param.{name}": value for name, value in parameters.items()}
    values |= {"Param.SceneFile": scene, "Task.Param.Frame": parameters.get("Frames", 1)}
    values["Session.PathMappingRulesFile"] = rules_file = folder / "rules.json"
    rules_file.write_text(json.dumps({"path_mapping_rules": rules}))
    for file in script["embeddedFiles"]:
        values[f"Task.File.{file['name']}"] = folder / file["filename"]
        (folder / file["filename"]).write_text(file["data"])
    arguments = [
        re.sub(r"\{\{(.*?)\}\}", lambda match: str(values[match[1]]), argument)
        for argument in script["actions"]["onRun"]["args"]
    ]
    process = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"SQI_APP_BLENDER_PATH": blender, "HOME": str(folder)} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    result, frame = Result(re.sub(r"(?m)^.*Fra: ?-?\d.*\n", "", process.stdout)), None
    for line in process.stdout.splitlines():
        match line.split(": ", 1):
            case ["sqi_frame", number]:
                frame = int(number)
            case ["sqi_output", path]:
                result.outputs[frame].append(path)
            case ["sqi_warning", text]:
                result.warnings[text].append(frame)
            case ["openjd_fail", cause]:
                result.failure = cause
    assert bool(result.failure) == bool(process.returncode), result.log
    return result
