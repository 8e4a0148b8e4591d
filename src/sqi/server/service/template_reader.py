"""The threads in which all work on templates is done."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import ParamSpec, TypeVar

from sqi.errors import SqiError
from sqi.templates.prepare import prepare_job

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Few, and apart from the threads that read the database: a flood of large templates then costs
# bounded memory, and delays only other templates.
_READERS = ThreadPoolExecutor(2, thread_name_prefix="template")


async def in_reader(
    read: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    return await asyncio.wrap_future(_READERS.submit(read, *args, **kwargs))


async def warm_up() -> None:
    """Have the OpenJD libraries loaded, so that the first submission does not wait for them."""
    with suppress(SqiError):
        await in_reader(prepare_job, "{}", {})
