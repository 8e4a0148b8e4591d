"""As PID 1 of a container the agent inherits every orphan there, and must reap it."""

import asyncio
import os
from contextlib import suppress
from typing import NoReturn

import psutil

_INTERVAL_S = 1.0


async def reap_zombies() -> NoReturn:
    """Only those seen twice, so that whoever waits for a child of our own gets its status."""
    seen: set[psutil.Process] = set()
    while True:
        await asyncio.sleep(_INTERVAL_S)
        zombies = _dead_children()
        for zombie in zombies & seen:
            with suppress(psutil.Error):
                zombie.wait(timeout=0)
        seen = zombies


def is_init() -> bool:
    return os.getpid() == 1


def _dead_children() -> set[psutil.Process]:
    found = set()
    with suppress(psutil.Error, OSError):
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if child.status() == psutil.STATUS_ZOMBIE:
                    found.add(child)
    return found
