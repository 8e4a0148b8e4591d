"""The tutorial's own commands, typed into the terminals of three machines, render real frames.

A machine is a home folder and a worker name. `substitutions` has all that the test types
differently from the page, besides the join command and the job id that its reader copies.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.support.blender_scenes import SIZE, are_all_different, make_scene, read_images
from tests.support.farm import kill_tree, wait_until
from tests.support.programs import PROJECT_DIR, require_program

pytestmark = [pytest.mark.process, pytest.mark.slow]

PAGE = PROJECT_DIR / "docs" / "guide" / "tutorial.md"
MACHINES = ["ash", "elm", "oak"]
EXAMPLE_JOIN_COMMAND = (
    "sqi-worker start --server https://ash:8080 --pin sha256:HEX --join-token TOKEN"
)
EXAMPLE_JOB = "c2cd630e"

# A real environment and a real install, with this one's libraries in place of downloads.
OFFLINE_INSTALL = {
    "pip install .": f"echo {shlex.quote(sysconfig.get_path('purelib'))}"
    ' > "$(echo ~/sqi/lib/*/site-packages)/libraries.pth"\n'
    "pip install --no-deps --no-index --no-build-isolation --ignore-installed ."
}


def substitutions(shared_folder):
    return {
        "--listen 0.0.0.0:8080": "--listen 127.0.0.1:0 --tls",  # which 0.0.0.0 implies
        "/mnt/proj": shlex.quote(str(shared_folder)),
        **OFFLINE_INSTALL,
    }


def blocks(language):
    """Each block of that language, after the paragraph that introduces it."""
    text = PAGE.read_text(encoding="utf-8")
    return re.findall(rf"((?:^.+\n)+)\n```{language}\n((?s:.*?))```", text, re.MULTILINE)


class Terminal:
    """A shell that ends at the first command that fails. It starts in the source's folder."""

    def __init__(self, machine, env):
        self.machine = machine
        self.is_busy = False
        self._shown = b""
        self._screen, device = os.openpty()  # only a terminal is shown the join token
        self._shell = subprocess.Popen(
            [require_program("bash"), "-e"],
            stdin=subprocess.PIPE,
            stdout=device,
            stderr=device,
            cwd=PROJECT_DIR,
            env=env,
            start_new_session=True,
        )
        os.close(device)
        threading.Thread(target=self._read_screen, daemon=True).start()

    def _read_screen(self):
        with open(self._screen, "rb", buffering=0) as screen, suppress(OSError):
            while piece := screen.read(4096):
                self._shown += piece

    @property
    def text(self):
        return self._shown.decode(errors="replace").replace("\r", "")

    def enter(self, commands):
        """Type the commands, and wait until they end or a worker among them has joined."""
        start = len(self.text)
        self._shell.stdin.write(f"{{\n{commands}\n}} </dev/null\necho PROMPT\n".encode())
        self._shell.stdin.flush()

        def outcome():
            assert self._shell.poll() is None, f"this failed on {self.machine}:\n{commands}"
            return re.search("PROMPT\n|connected to https://", self.text[start:])

        self.is_busy = wait_until(outcome, f"{commands} on {self.machine}")[0] != "PROMPT\n"

    def press_ctrl_c(self):
        os.killpg(self._shell.pid, signal.SIGINT)
        wait_until(lambda: self.text.endswith("PROMPT\n"), f"{self.machine} to stop with status 0")
        self.is_busy = False

    def close(self):
        kill_tree(self._shell)
        self._shell.stdin.close()
        print(f"--- {self.machine}\n{self.text}")  # pytest shows it only after a failure


class Studio(ExitStack):
    def __init__(self, root):
        super().__init__()
        self.terminals = []
        self._root = root
        self._programs = root / "programs"
        self._programs.mkdir()
        (self._programs / "python3").symlink_to(Path(sys.executable).resolve())
        (self._programs / "blender").symlink_to(require_program("blender"))

    def free_terminal(self, machine):
        for terminal in self.terminals:
            if terminal.machine == machine and not terminal.is_busy:
                return terminal
        home = self._root / machine
        home.mkdir(exist_ok=True)
        env = {
            "HOME": str(home),
            "SQI_WORKER_NAME": machine,  # in place of the host name
            "PATH": f"{self._programs}:{os.defpath}",  # without sqi, until the page activates it
            "TERM": "dumb",
            "BROWSER": "true",
        }
        terminal = Terminal(machine, env)
        self.callback(terminal.close)
        self.terminals.append(terminal)
        return terminal

    def shown(self, pattern):
        """Every match on any screen."""
        screens = "\n".join(terminal.text for terminal in self.terminals)
        return re.findall(pattern, screens, re.MULTILINE)


def test_the_tutorial_renders_on_three_machines(tmp_path):
    shared_folder = tmp_path / "proj"
    make_scene(shared_folder / "shot.blend")
    changes = substitutions(shared_folder)
    page = PAGE.read_text(encoding="utf-8")
    assert [old for old in [*changes, EXAMPLE_JOIN_COMMAND, EXAMPLE_JOB] if old not in page] == []
    assert len(blocks("sh")) == page.count("```sh")

    with Studio(tmp_path) as studio:
        for introduction, commands in blocks("sh"):
            for old, new in changes.items():
                commands = commands.replace(old, new)
            if EXAMPLE_JOIN_COMMAND in commands:
                (printed,) = studio.shown(
                    r"sqi-worker start --server https://\S+ --pin sha256:\w+ --join-token \S+$"
                )
                commands = commands.replace(EXAMPLE_JOIN_COMMAND, printed)
            if EXAMPLE_JOB in commands:
                (job,) = studio.shown(r"Submitted (\w+) \(shot\): 3 tasks\.")
                commands = commands.replace(EXAMPLE_JOB, job)
            machines = re.findall(r"\*\*(\w+)\*\*", introduction)
            assert machines, f"the page does not say where to run {commands}"
            for machine in machines:
                studio.free_terminal(machine).enter(commands)

        frames = read_images(shared_folder / "frames")
        assert list(frames) == [f"shot_{number:04}.png" for number in (1, 2, 3)]
        assert {frame.size for frame in frames.values()} == {SIZE}
        assert are_all_different(frames)

        assert len(studio.shown("^Render: can run here")) == len(MACHINES)
        assert studio.shown(r"^(\w+) +online +\d") == MACHINES
        assert set(studio.shown(r"Render Frame=\d +succeeded +\d.*s +(\w+)")) == set(MACHINES)
        assert studio.shown(rf"Job {job} completed after .*: 3/3 done\.")

        running = [terminal for terminal in studio.terminals if terminal.is_busy]
        assert [terminal.machine for terminal in running] == MACHINES
        for terminal in reversed(running):
            terminal.press_ctrl_c()
        assert not studio.shown("Traceback")
