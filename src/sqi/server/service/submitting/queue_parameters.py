"""The parameters that a queue's environments add to every job in it."""

from collections.abc import Iterable
from functools import lru_cache

import msgspec

from sqi.model.plan import TemplateText
from sqi.protocol.catalog import Parameter, Queue
from sqi.server.service.template_reader import in_reader
from sqi.templates.describe import describe_parameters

_LONGEST_CACHED = 500_000  # characters

_describe = lru_cache(maxsize=256)(describe_parameters)


async def get_queue_parameters(queue: Queue) -> list[Parameter]:
    return await merged_parameters(
        TemplateText(it.template, it.source) for it in queue.environments or ()
    )


async def merged_parameters(templates: Iterable[TemplateText]) -> list[Parameter]:
    """Of several definitions of one name, the last with a default, as in a job."""
    by_name: dict[str, Parameter] = {}
    for text in templates:
        describe = _describe if len(text.template) <= _LONGEST_CACHED else describe_parameters
        described = await in_reader(describe, text.template, text.source)
        for parameter in msgspec.convert(described, list[Parameter]):
            if parameter.default is not None or parameter.name not in by_name:
                by_name[parameter.name] = parameter
    return list(by_name.values())
