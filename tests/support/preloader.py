"""Starts our commands without paying for their imports each time.

For each command, one process imports its libraries and then forks on request. A fork takes the
test's arguments, environment and folder, and runs the installed script. It is a real process, which
a test may signal or kill. Run as a program, this file is the process that forks.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import time

# Read while an interpreter starts, so it is too late to change them in a fork.
START_UP_VARIABLES = ("PYTHON", "LD_", "DYLD_", "LANG", "LC_", "TZ")


class Preloader:
    def __init__(self, modules_by_script):
        self._modules_by_script = modules_by_script
        self._env = dict(os.environ)
        self._parents = {}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for parent in self._parents.values():
            parent.close()

    def can_start(self, command, env):
        changed = {name for name, _ in env.items() ^ self._env.items()}
        return (
            sys.platform == "linux"  # elsewhere a fork that does not exec is unsafe or impossible
            and command[0] in self._modules_by_script
            and not any(name.startswith(START_UP_VARIABLES) for name in changed)
        )

    def start(self, command, *, streams, cwd, env):
        """`streams` are the paths of stdin, stdout and stderr. The last two are appended to."""
        script = command[0]
        if script not in self._parents:
            self._parents[script] = _Parent(self._modules_by_script[script], self._env)
        parent = self._parents[script]
        pid = parent.ask(command=command, streams=[*map(str, streams)], cwd=str(cwd), env=env)
        return ForkedProcess(parent, pid, command)


class _Parent:
    def __init__(self, modules, env):
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
        )

    def ask(self, **request):
        with self._lock:
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
            answer = self._process.stdout.readline()
        assert answer, "the preloader has ended; see its stderr, or use --no-preload"
        return json.loads(answer)

    def close(self):
        self._process.communicate()


class ForkedProcess:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(self, parent, pid, args):
        self._parent = parent
        self._lock = threading.Lock()
        self.pid = pid
        self.args = args
        self.returncode = None

    def poll(self):
        with self._lock:
            if self.returncode is None:
                self.returncode = self._parent.ask(poll=self.pid)
            return self.returncode

    def wait(self, timeout=None):
        started_at = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - started_at > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.03)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve_requests():
    """Returns in each fork, with its request. The parent exits when the tests close the pipe."""
    children = set()
    with open(0, "rb", closefd=False) as requests:
        try:
            for request in map(json.loads, requests):
                if "poll" in request:
                    pid, status = os.waitpid(request["poll"], os.WNOHANG)
                    children.discard(pid)
                    answer = os.waitstatus_to_exitcode(status) if pid else None
                elif answer := os.fork():
                    children.add(answer)
                else:
                    return request
                os.write(1, json.dumps(answer).encode() + b"\n")
        except (KeyboardInterrupt, BrokenPipeError):
            pass
    for pid in children:
        os.kill(pid, signal.SIGKILL)
    os._exit(0)


def _run_command(command, streams, cwd, env):
    for number, path in enumerate(streams):
        with open(path, "ab" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    gc.disable()
    for module in sys.argv[1:]:
        importlib.import_module(module)
    gc.freeze()  # a collection in a fork would copy every page that it looks at
    gc.enable()
    _run_command(**_serve_requests())
