"""Finding words in an attempt's log, as it reads on the screen."""

import asyncio
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from sqi.protocol import api
from sqi.server.runtime.backend import Backend
from sqi.server.service.results.log_views import BLOCK_BYTES, TERMINAL_CODE, log_path, readable

MOST_MATCHES = 200
LONGEST_SEARCH_CHARS = 1000

_CHARS_BESIDE_A_HIT = 150
_CONTEXT_LINES = 5
_CONTEXT_BYTES = 600


@dataclass(frozen=True, slots=True)
class Match:
    line: str  # of a long one, the part around the hit
    context_offset: int  # a few lines before it


async def search(backend: Backend, attempt: api.Attempt, words: str) -> list[Match]:
    """The first lines that hold the words, in any case. One more than the most, if it is cut."""
    return await asyncio.to_thread(search_file, log_path(backend, attempt), words)


def search_file(path: Path, words: str) -> list[Match]:
    return _search_of(path, words.lower()).catch_up()


def split_at_hits(text: str, words: str) -> list[str]:
    """Every second part is a hit."""
    return re.split(f"({re.escape(words)})", text, flags=re.IGNORECASE) if words else [text]


class _Search:
    """A page repeats its search at each refresh. Logs only grow, so only what is new is read."""

    def __init__(self, path: Path, words: str) -> None:
        self._path, self._words = path, words
        self._lock = threading.Lock()
        self._matches: list[Match] = []
        self._end_offset = 0

    def catch_up(self) -> list[Match]:
        with self._lock, suppress(FileNotFoundError), self._path.open("rb") as file:
            while len(self._matches) <= MOST_MATCHES:
                file.seek(self._end_offset)
                block = file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES)
                if len(block) < BLOCK_BYTES:
                    # The last line may yet grow, so it is read again the next time.
                    whole, newline, rest = block.rpartition(b"\n")
                    self._take(file, whole + newline)
                    return [*self._matches, *self._find(file, rest)][: MOST_MATCHES + 1]
                self._take(file, block)
            return self._matches
        return []

    def _take(self, file: BinaryIO, block: bytes) -> None:
        self._matches += islice(self._find(file, block), MOST_MATCHES + 1 - len(self._matches))
        self._end_offset += len(block)

    def _find(self, file: BinaryIO, block: bytes) -> Iterator[Match]:
        lowered, offset = readable(block).lower(), self._end_offset
        if self._words not in lowered:
            return
        for raw, line in zip(block.split(b"\n"), lowered.split("\n"), strict=True):
            if (found := line.find(self._words)) >= 0:
                text = readable(raw).rstrip()
                start = max(0, found - _CHARS_BESIDE_A_HIT)
                stop = found + len(self._words) + _CHARS_BESIDE_A_HIT
                shown = "…" * (start > 0) + text[start:stop] + "…" * (stop < len(text))
                hit_offset = offset + _raw_position(raw, len(text[:found].encode()))
                yield Match(shown, _context_offset(file, hit_offset))
            offset += len(raw) + 1


_search_of = lru_cache(maxsize=32)(_Search)


def _raw_position(raw: bytes, position: int) -> int:
    """Where a byte of the readable line lies among the terminal codes."""
    for code in TERMINAL_CODE.finditer(raw):
        if code.start() > position:
            break
        position += len(code[0])
    return min(position, len(raw))


def _context_offset(file: BinaryIO, hit_offset: int) -> int:
    start = file.seek(max(0, hit_offset - _CONTEXT_BYTES))
    lines = file.read(hit_offset - start).split(b"\n")
    if start and len(lines) > 1:
        del lines[0]  # only its end was read
    return hit_offset - len(b"\n".join(lines[-_CONTEXT_LINES - 1 :]))
