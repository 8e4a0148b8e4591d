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
        click.echo(f"error: {error}", err=True)
        sys.exit(error.exit_status)
    finally:
        # Python would otherwise search all its modules for garbage on the way out, which is slow.
        gc.freeze()


def start_logging(level: str = "INFO", log_format: str = "text") -> None:
    import logging

    logging.basicConfig(
        level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s", datefmt="%F %T"
    )
    if log_format == "json":
        from sqi.cli.common.json_logs import JsonFormatter

        logging.captureWarnings(True)
        for handler in logging.getLogger().handlers:
            handler.setFormatter(JsonFormatter())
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
