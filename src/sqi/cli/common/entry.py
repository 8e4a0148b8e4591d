"""What the three commands share: errors as messages, logging, and ending with a parent."""

import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import click

from sqi.cli.common.plain_text import printable
from sqi.errors import SqiError

Command = TypeVar("Command", bound=Callable[..., Any])


def run_command(command: click.Command, program: str) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A name that the terminal's encoding lacks must not end the command.
            stream.reconfigure(errors="backslashreplace")
    try:
        command.main(prog_name=program)
    except SqiError as error:
        # It may quote a server or a file.
        click.echo(printable(f"error: {error}", keep="\n\t"), err=True)
        sys.exit(error.exit_status)
    finally:
        # Python would otherwise search all its modules for garbage on the way out, which is slow.
        gc.freeze()


def start_logging(level: str = "INFO", log_format: str = "text") -> None:
    import logging

    from sqi.cli.common.json_logs import JsonFormatter
    from sqi.cli.common.text_logs import TextFormatter

    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(log_format == "json")
    logging.getLogger("sqi").setLevel(level.upper())


def exit_with_parent_option(command: Command) -> Command:
    """For a process that another of our commands starts, holding a pipe to its stdin."""
    return click.option("--exit-with-parent", is_flag=True, hidden=True)(command)


def interrupt_when_stdin_closes() -> None:
    """Stop as on Ctrl-C once the parent closes the pipe or dies, even by SIGKILL."""

    def watch() -> None:
        while os.read(0, 1):
            pass
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()
