"""The threads in which all work on templates is done."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import ParamSpec, TypeVar

from sqi.errors import SqiError
from sqi.server.runtime.requesters import unless_client_leaves
from sqi.server.service.turns import Turns
from sqi.templates.confinement import Interrupter
from sqi.templates.prepare import prepare_job

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Few, and apart from the threads that read the database: a flood of large templates then costs
# bounded memory, and delays only other templates. No token gets them all.
READS_AT_ONCE = 3
READS_PER_TOKEN = 2
MAX_WAITING_READS = 100  # of one token
# A read that is interrupted costs its process, and a new one takes about this long to start.
_UNINTERRUPTED_S = 1.0

_READERS = ThreadPoolExecutor(READS_AT_ONCE, thread_name_prefix="template")
_turns = Turns(
    "templates", at_once=READS_AT_ONCE, per_token=READS_PER_TOKEN, most_waiting=MAX_WAITING_READS
)


async def in_reader(
    read: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Raises ClientLeftError, so call it before a change and not within one."""
    async with _turns.take():
        interrupter = Interrupter()
        reading = asyncio.wrap_future(
            _READERS.submit(interrupter.run, partial(read, *args, **kwargs))
        )
        try:
            return await unless_client_leaves(reading, _UNINTERRUPTED_S)
        finally:
            if reading.cancel():
                interrupter.interrupt()


async def warm_up() -> None:
    """Have the OpenJD libraries loaded, so that the first submission does not wait for them."""
    with suppress(SqiError):
        await in_reader(prepare_job, "{}", {})
