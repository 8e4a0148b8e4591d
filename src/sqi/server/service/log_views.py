"""An attempt's log as people read it: its end, a search, and the whole."""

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
MOST_MATCHES = 200

_BLOCK_BYTES = 1024 * 1024
_LONGEST_MATCH_BYTES = 300
_TERMINAL_CODE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")  # colours, cursor movements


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
    return await asyncio.to_thread(_read, _path(backend, attempt), offset)


async def search(backend: Backend, attempt: api.Attempt, words: str) -> list[tuple[int, str]]:
    """The first lines that hold the words, each with its offset. ASCII case is ignored."""
    return await asyncio.to_thread(_search, _path(backend, attempt), words.encode().lower())


def read_blocks(backend: Backend, attempt: api.Attempt) -> Iterator[bytes]:
    """The whole log in pieces. Iterating does blocking reads."""
    with suppress(FileNotFoundError), _path(backend, attempt).open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def _path(backend: Backend, attempt: api.Attempt) -> Path:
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
        text = _readable(block[skipped:])
        return Excerpt(text, start + skipped, start + len(block), size_bytes)
    return Excerpt()


def _search(path: Path, words: bytes) -> list[tuple[int, str]]:
    matches: list[tuple[int, str]] = []
    with suppress(FileNotFoundError), path.open("rb") as file:
        offset = 0
        while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
            lowered, stop = block.lower(), 0
            while (found := lowered.find(words, stop)) >= 0:
                start = max(block.rfind(b"\n", 0, found) + 1, found - _LONGEST_MATCH_BYTES // 2)
                stop = block.find(b"\n", found) + 1 or len(block)
                line = block[start : min(stop, start + _LONGEST_MATCH_BYTES)]
                matches.append((offset + start, _readable(line).rstrip()))
                if len(matches) == MOST_MATCHES:
                    return matches
            offset += len(block)
    return matches


def _readable(block: bytes) -> str:
    return _TERMINAL_CODE.sub(b"", block).decode(errors="replace")
