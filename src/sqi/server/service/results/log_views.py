"""An attempt's log as people read it: a part, or the whole."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqi.model.task_ids import parse_task_id
from sqi.protocol import api
from sqi.server.runtime.backend import Backend

WINDOW_BYTES = 48 * 1024
BLOCK_BYTES = 1024 * 1024
TERMINAL_CODE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")  # colours, cursor movements


@dataclass(frozen=True)
class Excerpt:
    text: str = ""
    start_offset: int = 0
    end_offset: int = 0
    size_bytes: int = 0


async def read_excerpt(backend: Backend, attempt: api.Attempt, offset: int | None) -> Excerpt:
    """From an offset, or else the end of the log."""
    if attempt.outcome is None:
        backend.log_intake.note_reader(attempt.worker_id, attempt.id)
    return await asyncio.to_thread(_read, log_path(backend, attempt), offset)


def read_blocks(backend: Backend, attempt: api.Attempt) -> Iterator[bytes]:
    """The whole log in pieces. Iterating does blocking reads."""
    with suppress(FileNotFoundError), log_path(backend, attempt).open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            yield block


def log_path(backend: Backend, attempt: api.Attempt) -> Path:
    return backend.logs.path(parse_task_id(attempt.task_id).job_id, attempt.id)


def _read(path: Path, offset: int | None) -> Excerpt:
    with suppress(FileNotFoundError), path.open("rb") as file:
        size_bytes = file.seek(0, 2)
        start = file.seek(
            max(0, size_bytes - WINDOW_BYTES) if offset is None else min(offset, size_bytes)
        )
        block = file.read(WINDOW_BYTES)
        if start + len(block) < size_bytes:
            block = block[: block.rfind(b"\n") + 1] or block
        skipped = block.find(b"\n", 0, -1) + 1 if offset is None and start else 0
        text = readable(block[skipped:])
        return Excerpt(text, start + skipped, start + len(block), size_bytes)
    return Excerpt()


def readable(block: bytes) -> str:
    return TERMINAL_CODE.sub(b"", block).decode(errors="replace")
