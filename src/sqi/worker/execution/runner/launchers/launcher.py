"""What a launcher does on every system. Callbacks run only inside its calls, on their thread."""

from collections.abc import Callable, Mapping
from typing import Protocol

READ_BYTES = 60_000  # under the length of a line's piece, so that most reads need no cutting

OnBytes = Callable[[bytes], None]  # b"" is the end


class Child:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.exit_code: int | None = None  # negative for a signal
        self.is_output_open = True  # what it started may hold the pipe after it has exited


class CommandError(Exception):
    """The program is missing or cannot run. The exit codes are those that a shell would give."""

    def __init__(self, cause: str, exit_code: int) -> None:
        super().__init__(cause)
        self.exit_code = exit_code

    @classmethod
    def not_found(cls, program: str) -> "CommandError":
        return cls(f"command not found: {program}", 127)

    @classmethod
    def not_executable(cls, program: str, detail: str = "") -> "CommandError":
        return cls(f"command cannot be executed: {program}{detail and f' ({detail})'}", 126)


class Launcher(Protocol):
    def start(
        self, arguments: list[str], variables: Mapping[str, str], folder: str, on_output: OnBytes
    ) -> Child:
        """With no input, in a process group of its own. Raises CommandError and OSError."""

    def wait(self, timeout_s: float) -> None:
        """Until output, a command or the end of a process has been handled."""

    def wait_for_commands(self) -> None:
        """Between attempts. What daemons print meanwhile stays in their pipes."""

    def drain(self) -> None:
        """Pass on the output that is waiting, and collect the processes that have ended."""

    def close_output(self, child: Child) -> None: ...

    def notify(self, child: Child) -> bool:
        """Ask it to stop. False if the system refuses."""

    def kill(self, child: Child) -> None: ...
