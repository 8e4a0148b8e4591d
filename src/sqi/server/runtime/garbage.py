"""When the garbage collector goes through all objects, which holds the event loop throughout.

Python does so once enough objects have lived for a moment, as those of any large answer do. That
frees nothing, and on a large farm takes tenths of a second. Here it waits for memory to have grown.
"""

import asyncio
import gc
import sys

_CHECK_S = 10.0
_HIGH_CHECKS = 12  # in a row, because a slow answer gives its memory back when it is sent
_NEVER = 2**31 - 1
_LEAST_GROWTH_BLOCKS = 100_000
_BLOCKS_PER_OBJECT = 3  # roughly, so the farm's share of the memory may double


def count_objects() -> int:
    """In one call, so that no other thread runs while the list exists.

    The list holds any tuple that a thread is still building, and growing that raises SystemError.
    """
    return next(map(len, iter(gc.get_objects, None)))


async def collect_garbage() -> None:
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], _NEVER)  # young objects are still collected, in short passes
    try:
        while True:
            growth = max(_LEAST_GROWTH_BLOCKS, _BLOCKS_PER_OBJECT * count_objects())
            most_blocks = sys.getallocatedblocks() + growth
            high_count = 0
            while high_count < _HIGH_CHECKS:
                await asyncio.sleep(_CHECK_S)
                high_count = high_count + 1 if sys.getallocatedblocks() > most_blocks else 0
            gc.collect()
    finally:
        gc.set_threshold(*thresholds)
