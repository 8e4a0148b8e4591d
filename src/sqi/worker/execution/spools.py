"""Passes open log spools to a runner that, as another user, may not open them by name."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


def send_spool(channel: socket.socket, path: str) -> None:
    """Sends the open file, or the errno if it cannot be opened."""
    with suppress(OSError):  # the runner is gone
        try:
            spool = open(path, "ab")  # noqa: SIM115
        except OSError as error:
            channel.send(bytes([error.errno or 0]))
            return
        with spool:
            if sys.platform != "win32":
                socket.send_fds(channel, [b"\0"], [spool.fileno()])


def receive_spool(channel: socket.socket, _path: Path) -> BinaryIO:
    number = 0
    if sys.platform != "win32":
        data, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
        if descriptors:
            return open(descriptors[0], "ab")
        number = int.from_bytes(data)
    raise OSError(number, os.strerror(number))
