"""Windows CPython under Wine, each test in a prefix of its own. `.ci/set-up-wine` builds it."""

import json
import os
import shutil
import subprocess

from tests.support.farm import TIMEOUT_S, python_step, wait_until
from tests.support.programs import PROJECT_DIR, missing, require_program

RIG_DIR = PROJECT_DIR / "build" / "wine"
PYTHON = RIG_DIR / "python" / "python.exe"
WORKER = ("-m", "sqi.cli.worker")


def windows_path(path):
    """How a program under Wine names a path of this machine."""
    return "Z:" + str(path).replace("/", "\\")


def portable_step(code, name="Work", *, action=None, **more):
    """Like `python_step`, with the worker's own Python. `action` adds to its onRun."""
    step = python_step(code, name, **more)
    step["script"]["actions"]["onRun"].update(command="python", **(action or {}))
    return step


class Wine:
    def __init__(self, root):
        require_program("wine")
        if not (RIG_DIR / "ready").exists():
            missing("Windows Python is not built; `make test-slow` builds it or says what it lacks")
        self.prefix = root / "prefix"
        self.drive_c = self.prefix / "drive_c"
        self._processes = []
        # The system folder is nearly all of a prefix's size, and no test changes it.
        built = RIG_DIR / "prefix"
        shutil.copytree(
            built,
            self.prefix,
            symlinks=True,
            ignore=lambda folder, _: ["windows"] if folder == str(built / "drive_c") else [],
        )
        (self.drive_c / "windows").symlink_to(built / "drive_c" / "windows")
        self._env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "LC_ALL": "C.UTF-8",
            "WINEPREFIX": str(self.prefix),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree=;mshtml=;winemenubuilder.exe=",
            "PYTHONPYCACHEPREFIX": windows_path(RIG_DIR / "bytecode"),
        }

    def __enter__(self):
        # Wine's services would otherwise inherit the first program's pipes and hold them open.
        try:
            self._quietly("wineserver", f"--persistent={10 * TIMEOUT_S}").check_returncode()
            self._quietly("wine", "cmd", "/c", "exit").check_returncode()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self._quietly("wineserver", "--kill")  # this prefix's processes and no others
        for process in self._processes:
            process.kill()
            process.wait()

    def _quietly(self, *command):
        nowhere = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.run(command, env=self._env, timeout=TIMEOUT_S, **nowhere)

    def run(self, *command):
        """Run a Windows program, which must succeed."""
        result = subprocess.run(
            ["wine", *map(str, command)],
            input="",
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=self._env,
            cwd=self.drive_c,
            timeout=TIMEOUT_S,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def add_key(self, key, **values):
        """Make a registry key with string values, through Wine's reg.exe."""
        self.run("reg", "add", key, "/f")
        for name, value in values.items():
            self.run("reg", "add", key, "/v", name, "/d", value, "/f")

    def add_file(self, path, text=""):
        """Make a file such as C:\\Tools\\tool.exe, and return its path on this machine."""
        local = self.drive_c / path.removeprefix("C:\\").replace("\\", "/")
        local.parent.mkdir(parents=True, exist_ok=True)
        local.write_text(text, encoding="utf-8")
        return local

    def capabilities(self, config=None):
        """What `sqi-worker capabilities --json` prints."""
        arguments = self._config_arguments("capabilities", config)
        return json.loads(self.run(PYTHON, *WORKER, "capabilities", "--json", *arguments).stdout)

    def tags(self, config=None):
        return {name: tag["value"] for name, tag in self.capabilities(config)["tags"].items()}

    def _config_arguments(self, name, config):
        if config is None:
            return []
        self.add_file(f"C:\\{name}.yaml", config)
        return ["--config", f"C:\\{name}.yaml"]

    def start_worker(self, farm, name="windows", *, config=None, env=None):
        """Like `Farm.start_worker`. The agent's process is `farm.workers[name]`."""
        arguments = ["--name", name, "--data-dir", f"C:\\Färm data\\{name}", "--server", farm.url]
        arguments += self._config_arguments(name, config)
        token = (farm.server_dir / "join-token").read_text().strip()
        # Python under Wine cannot start with a Linux file for its standard streams; pipes work.
        agent = farm.workers[name] = subprocess.Popen(
            ["wine", PYTHON, *WORKER, "start", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**self._env, "SQI_WORKER_JOIN_TOKEN": token, **(env or {})},
            cwd=self.drive_c,
        )
        with agent.stdout, open(farm.root / f"{name}.out", "ab") as output:
            self._processes += [agent, subprocess.Popen("cat", stdin=agent.stdout, stdout=output)]
        wait_until(lambda: agent.poll() is not None or farm.worker(name), f"worker {name} to join")
        assert agent.poll() is None, farm.output(name)
        return farm.wait_for_worker(name)
