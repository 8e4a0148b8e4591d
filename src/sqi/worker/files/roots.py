"""Telling the server which storage locations are not mounted here, so that uploads cover them."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

from sqi.protocol.link import AbsentRoots, CheckRoots

_INTERVAL_S = 15.0


class RootWatch:
    def __init__(self, send: Callable[[AbsentRoots], None]) -> None:
        self._send = send
        self._roots: tuple[str, ...] = ()
        self._is_asked = asyncio.Event()

    def on_message(self, message: CheckRoots) -> None:
        self._roots = message.roots
        self._is_asked.set()

    async def run(self) -> None:
        told: tuple[str, ...] = ()
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_asked.wait(), _INTERVAL_S if self._roots else None)
                told = ()  # the server starts afresh with each question
            self._is_asked.clear()
            if (absent := await asyncio.to_thread(_absent, self._roots)) != told:
                told = absent
                self._send(AbsentRoots(absent))


def _absent(roots: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(it for it in roots if not os.path.isdir(it) or _is_bare_mount_point(it))


def _is_bare_mount_point(root: str) -> bool:
    try:
        with os.scandir(root) as entries:
            return next(entries, None) is None and not os.path.ismount(root)
    except OSError:  # the tasks' user may be allowed where the worker's is not
        return False
