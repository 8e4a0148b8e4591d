"""The parameters that a queue's environments add to every job in it."""

from functools import lru_cache

import msgspec

from sqi.protocol.catalog import Parameter, Queue
from sqi.server.service.template_reader import in_reader
from sqi.templates.describe import describe_parameters

_describe = lru_cache(maxsize=256)(describe_parameters)


async def get_queue_parameters(queue: Queue) -> list[Parameter]:
    """Of several definitions of one name, the last with a default, as in a job."""
    by_name: dict[str, Parameter] = {}
    for environment in queue.environments or ():
        described = await in_reader(_describe, environment.template, environment.source)
        for parameter in msgspec.convert(described, list[Parameter]):
            if parameter.default is not None or parameter.name not in by_name:
                by_name[parameter.name] = parameter
    return list(by_name.values())
