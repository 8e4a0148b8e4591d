"""A session of a preset that has a keeper, run as a worker runs it but without a farm."""

import functools
import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field

import yaml

from sqi.integrations.presets import read_preset


@dataclass
class Result:
    log: str
    failure: str = ""
    outputs: dict = field(default_factory=lambda: defaultdict(list))  # paths, by frame
    warnings: dict = field(default_factory=lambda: defaultdict(list))  # frames, by "[kind] text"

    @property
    def has_loaded(self):
        return "\nRunning " in "\n" + self.log


@functools.cache
def _preset(name):
    return yaml.load(read_preset(name), yaml.CSafeLoader)


class Session:
    """`folder` is made, and becomes the session's own folder and its home."""

    def __init__(self, preset, folder, *, rules=(), env=None, **values):
        folder.mkdir(parents=True)
        self.folder = folder
        self._env = os.environ | {"HOME": str(folder)} | (env or {})
        self._env["PATH"] += os.pathsep + os.path.dirname(sys.executable)
        (self._step,) = _preset(preset)["steps"]
        self._script = self._step["stepEnvironments"][0]["script"]
        defaults = {it["name"]: it.get("default") for it in _preset(preset)["parameterDefinitions"]}
        self._values = {f"Param.{name}": value for name, value in (defaults | values).items()}
        self._values["Session.PathMappingRulesFile"] = rules_file = folder / "rules.json"
        rules_file.write_text(json.dumps({"path_mapping_rules": rules}))
        for file in self._script["embeddedFiles"]:
            self._values[f"Env.File.{file['name']}"] = folder / file["filename"]
            (folder / file["filename"]).write_text(file["data"])

    def __enter__(self):
        log = self._finish(self._start(self._script["actions"]["onEnter"])).log
        self._env |= dict(re.findall(r"(?m)^openjd_env: (\w+)=(.*)", log))
        return self

    def __exit__(self, *exception):
        self._finish(self._start(self._script["actions"]["onExit"]))

    def start_task(self, frames, env=None):
        self._values["Task.Param.Frame"] = frames
        return self._start(self._step["script"]["actions"]["onRun"], env)

    def run(self, frames, env=None):
        return self._finish(self.start_task(frames, env))

    def _start(self, action, env=None):
        arguments = [
            re.sub(r"\{\{(.*?)\}\}", lambda match: str(self._values[match[1]]), argument)
            for argument in action["args"]
        ]
        return subprocess.Popen(
            [action["command"], *arguments],
            cwd=self.folder,
            env=self._env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )

    @staticmethod
    def _finish(process):
        output, _ = process.communicate()
        result, frame = Result(re.sub(r"(?m)^.*Fra: ?-?\d.*\n", "", output)), None
        for line in output.splitlines():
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
