"""Runs a session's tasks in one application, which so loads its scene once.

Usage: python keeper.py start CLIENT LAUNCHER APPLICATION_SCRIPT Name=value...

`start` is an environment's onEnter. It makes a private folder in the session's, and leaves a keeper
running. Each task then runs the copy of ask_keeper.py in that folder. The application's side is
stay_loaded.py. Like launch.py, this keeps to Python 3.6 and the standard library.
"""

import contextlib
import io
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import traceback
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from collections.abc import Iterator, MutableMapping

    from sqi.integrations.launch import LineParser, Task

FOLDER = "sqi-keeper"
PYTHON_FOLDER = os.path.abspath(os.path.join(FOLDER, "bin"))
EXIT_GRACE_S = 10  # for an idle application to remove its files and give back its licence
REQUEST_WAIT_S = 5
# Printed by stay_loaded.py.
TAKEN = b"Using the scene that is already loaded"
WAITING = b"The scene stays loaded for the next task"
NOT_KEPT = b"The scene does not stay loaded: "
LOADING_AGAIN = b"Loading the scene again: "

if sys.platform == "win32":

    class Channel:
        """A named pipe, to which Windows lets only its maker and administrators write."""

        def __init__(self) -> None:
            from multiprocessing.connection import Listener

            address = "\\\\.\\pipe\\sqi-keeper-" + os.urandom(16).hex()
            self._listener = Listener(address)
            with open(os.path.join(FOLDER, "address"), "w", encoding="ascii") as file:
                file.write(address)

        def requests(self) -> "Iterator[bytes]":
            """Each request, and an empty one whenever a client has gone."""
            while True:
                with contextlib.suppress(EOFError, OSError), self._listener.accept() as client:
                    if client.poll(REQUEST_WAIT_S):
                        self._client = client
                        yield client.recv_bytes()[4:]
                        client.recv_bytes()
                yield b""

        def send(self, data: bytes) -> None:
            self._client.send_bytes(data)

else:

    class Channel:
        """Two named pipes, in a folder that only the tasks' user can enter."""

        def __init__(self) -> None:
            self._requests, replies = (os.path.join(FOLDER, it) for it in ("requests", "replies"))
            os.mkfifo(self._requests, 0o600)
            os.mkfifo(replies, 0o600)
            # These stay open, so a client can tell at any time whether the keeper lives.
            os.open(self._requests, os.O_RDONLY | os.O_NONBLOCK)
            reader = os.open(replies, os.O_RDONLY | os.O_NONBLOCK)
            self._replies = os.open(replies, os.O_WRONLY)
            os.close(reader)

        def requests(self) -> "Iterator[bytes]":
            """Each request, and an empty one whenever a client has gone."""
            while True:
                with open(self._requests, "rb") as pipe:
                    for head in iter(lambda: pipe.read(4), b""):
                        yield pipe.read(int.from_bytes(head, "big"))
                yield b""

        def send(self, data: bytes) -> None:
            while data:
                data = data[os.write(self._replies, data) :]


class Replies(io.RawIOBase):
    """The output of the present task."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = threading.Lock()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if data:
            self._send(len(data), bytes(data))
        return len(data)

    def end(self, exit_status: int) -> None:
        self._send(-1 - min(exit_status, 255), b"")

    def _send(self, number: int, body: bytes) -> None:
        # A client that has gone is noticed where the requests are read.
        with self._lock, contextlib.suppress(OSError):
            self._channel.send(number.to_bytes(4, "big", signed=True) + body)


class Application:
    """The program that has the scene loaded, if one has."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._why_ended = ""  # for the next task's log

    def run(
        self, task: "Task", command: "list[str]", parse_line: "LineParser | None", order: Any
    ) -> "str | None":
        """Give the order to the loaded program, or else start the command. Returns any failure."""
        task.was_loaded = False
        if self.process:
            self._why_ended = "the application has ended since the last task"
            assert self.process.stdin
            variables = {name: it for name, it in os.environ.items() if name.startswith("SQI_")}
            with contextlib.suppress(OSError):
                self.process.stdin.write(json.dumps([order, variables]).encode() + b"\n")
                self.process.stdin.flush()
            cause = self._follow(task, parse_line)
            if task.was_loaded:
                return cause
        if self._why_ended:
            task.say(LOADING_AGAIN.decode() + self._why_ended)
        self._why_ended = "the application has ended"
        environment = dict(os.environ, SQI_STAY_LOADED="true")
        started = task.start(command, stdin=subprocess.PIPE, env=environment)
        if isinstance(started, str):
            return started
        self.process = started
        return self._follow(task, parse_line)

    def _follow(self, task: "Task", parse_line: "LineParser | None") -> "str | None":
        def parse(task: "Task", line: bytes) -> bool:
            if line.startswith(TAKEN):
                task.was_loaded = True
                self._why_ended = "the application has ended"
            elif line.startswith(NOT_KEPT):
                self._why_ended = line[len(NOT_KEPT) :].decode("utf-8", "replace").strip()
            elif line.startswith(LOADING_AGAIN):
                self._why_ended = ""  # it has said so itself
            else:
                return bool(parse_line and parse_line(task, line))
            return True

        assert self.process
        cause = task.follow(self.process, parse, until=WAITING)
        if self.process.returncode is not None:
            self.close(self._why_ended)
        return cause

    def close(self, why: str) -> None:
        """The end of its input tells an idle program to exit."""
        process, self.process = self.process, None
        if process and process.stdin:
            self._why_ended = why
            with contextlib.suppress(OSError):
                process.stdin.close()
            # Unlike `wait` with a timeout, this notices the exit at once.
            timer = threading.Timer(EXIT_GRACE_S, process.kill)
            timer.start()
            process.wait()
            timer.cancel()


class Keeper:
    def __init__(self, launcher: str, application_script: str, *arguments: str) -> None:
        self._launcher = runpy.run_path(launcher)
        self._render = self._launcher["load_application"](application_script)
        self._arguments = arguments
        self._application = Application()
        self._channel = Channel()
        self._replies = Replies(self._channel)
        self._is_busy = False
        self._variables: dict[str, str] = dict(os.environ)

    def serve(self) -> NoReturn:
        print("ready", flush=True)
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        buffer = io.BufferedWriter(self._replies, 65536)
        sys.stdout = sys.stderr = io.TextIOWrapper(buffer, "utf-8", "backslashreplace")
        for request in self._channel.requests():
            argument, *words = os.fsdecode(request).split("\0")
            if self._is_busy:  # the task was canceled, or ran out of time
                break
            if argument == "stop":
                self._application.close("")
                break
            if argument:
                self._is_busy = True
                self._set_variables(dict(zip(words[::2], words[1::2])))  # noqa: B905
                threading.Thread(target=self._run_task, args=(argument,), daemon=True).start()
        self._end()

    def _set_variables(self, variables: "dict[str, str]") -> None:
        restore_path(variables)
        for name in self._variables.keys() - variables.keys():
            del os.environ[name]
        for name, value in variables.items() - self._variables.items():
            os.environ[name] = value
        self._variables = variables

    def _run_task(self, argument: str) -> None:
        exit_status = 0
        try:
            arguments = [*self._arguments, argument]
            self._launcher["run_task"](self._render, arguments, self._application.run)
        except SystemExit as stop:
            exit_status = int(stop.code or 0)
        except Exception:
            traceback.print_exc()
            exit_status = 1
        if exit_status:
            self._application.close("the last task failed")
        sys.stdout.flush()
        self._is_busy = False
        self._replies.end(exit_status)

    def _end(self) -> NoReturn:
        if sys.platform != "win32":
            os.killpg(os.getpid(), signal.SIGKILL)  # with whatever the application has started
        elif self._application.process:
            self._application.process.kill()
        os._exit(0)


def put_python_first() -> None:
    """The PATH's `python` may be a shim, as pyenv's is, that takes longer than a short frame."""
    if sys.platform == "win32" or os.pathsep in PYTHON_FOLDER or not os.environ.get("PATH"):
        return
    link = os.path.join(PYTHON_FOLDER, "python")
    with contextlib.suppress(OSError, UnicodeError, subprocess.CalledProcessError):
        os.mkdir(PYTHON_FOLDER)
        os.symlink(os.path.realpath(sys.executable), link)
        # It must not need variables that the shim sets.
        subprocess.run([link, "-I", "-S", "-c", ""], env={}, stderr=subprocess.DEVNULL, check=True)
        line = f"openjd_env: PATH={PYTHON_FOLDER}{os.pathsep}{os.environ['PATH']}\n"
        sys.stdout.buffer.write(line.encode("utf-8"))


def restore_path(variables: "MutableMapping[str, str]") -> None:
    """Undo `put_python_first`, which is only for starting ask_keeper.py."""
    if "PATH" in variables:
        variables["PATH"] = variables["PATH"].replace(PYTHON_FOLDER + os.pathsep, "", 1)


def run_alone(argument: str) -> None:
    """Run a task in this process, since no keeper has answered it."""
    restore_path(os.environ)
    with open(os.path.join(FOLDER, "command.json"), encoding="ascii") as file:
        sys.argv = [*json.load(file), argument]
    runpy.run_path(sys.argv[0], run_name="__main__")


def start(client: str, *command: str) -> None:
    os.mkdir(FOLDER, 0o700)
    for path, name in ((client, "ask_keeper.py"), (__file__, "keeper.py")):
        with open(path, "rb") as source, open(os.path.join(FOLDER, name), "wb") as copy:
            copy.write(source.read())
    with open(os.path.join(FOLDER, "command.json"), "w", encoding="ascii") as file:
        json.dump(command, file)
    if "KeepLoaded=false" in command:
        return
    detached: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        detached = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    keeper = subprocess.Popen(
        [sys.executable, "-I", "-S", os.path.abspath(__file__), "serve", *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        **detached,
    )
    put_python_first()
    assert keeper.stdout
    last = b""
    for line in keeper.stdout:
        if line.strip() == b"ready":
            return
        last = line.strip()
    # As on a file system without named pipes.
    cause = last.decode("ascii", "ignore")
    print(f"Each task loads the scene anew, since nothing can keep it loaded here: {cause}")


if __name__ == "__main__":
    if sys.argv[1] == "start":
        start(*sys.argv[2:])
    else:
        Keeper(*sys.argv[2:]).serve()
