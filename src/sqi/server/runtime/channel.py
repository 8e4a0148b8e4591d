"""One subject's recent updates. The older ones are compressed, to about a twentieth."""

import asyncio
import pickle
import zlib
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

BLOCK_ENTRIES = 256
REPLAYED_TO_NEWCOMERS = 256  # these, and the one before them, are never compressed

Entry = tuple[int, float, Any]  # seq, time, and the subject's update


class _Block(NamedTuple):
    last_seq: int
    packed: bytes  # never leaves this process


@dataclass(eq=False, slots=True)
class Channel:
    forgotten_seq: int  # entries up to this one may be gone
    entries: list[Entry] = field(default_factory=list)  # the newest
    wakers: set[asyncio.Event] = field(default_factory=set)
    _blocks: list[_Block] = field(default_factory=list)

    @property
    def count(self) -> int:
        return BLOCK_ENTRIES * len(self._blocks) + len(self.entries)

    def extend(self, entries: Iterable[Entry], kept_count: int) -> None:
        """Keeps at least the last `kept_count`."""
        self.entries.extend(entries)
        if len(self.entries) > 2 * kept_count:
            self.forgotten_seq = self.entries[-kept_count - 1][0]
            del self.entries[:-kept_count]
            self._blocks.clear()
        while len(self.entries) > REPLAYED_TO_NEWCOMERS + BLOCK_ENTRIES:
            oldest = self.entries[:BLOCK_ENTRIES]
            self._blocks.append(_Block(oldest[-1][0], zlib.compress(pickle.dumps(oldest), 1)))
            del self.entries[:BLOCK_ENTRIES]
        while self._blocks and self.count > 2 * kept_count:
            self.forgotten_seq = self._blocks.pop(0).last_seq

    def after(self, seq: int, limit: int) -> list[Entry]:
        found: list[Entry] = []
        first = bisect_right(self._blocks, seq, key=attrgetter("last_seq"))
        for block in self._blocks[first:]:
            found += _after(pickle.loads(zlib.decompress(block.packed)), seq, limit - len(found))
            if len(found) == limit:
                return found
        return found + _after(self.entries, seq, limit - len(found))

    def wake(self) -> None:
        for waker in self.wakers:
            waker.set()


def _after(entries: list[Entry], seq: int, limit: int) -> list[Entry]:
    start = bisect_right(entries, seq, key=itemgetter(0))
    return entries[start : start + limit]
