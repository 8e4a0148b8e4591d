"""All jobs that match a filter and that an action could change."""

from collections.abc import Iterable
from dataclasses import replace

from sqi.model.listing import JobFilter, PageRequest
from sqi.model.states import JobStatus
from sqi.protocol import api
from sqi.server.runtime.backend import Backend
from sqi.store.queries import list_job_ids

_ALL = PageRequest(limit=api.LARGEST_INTEGER, descending=True)


async def select_jobs(
    backend: Backend, wanted: JobFilter, statuses: Iterable[JobStatus], owner: str | None
) -> tuple[list[str], int]:
    """The ids of those with one of these statuses and this owner, and how many match in all."""
    matching, total = await backend.query(list_job_ids, wanted, _ALL)
    usable: set[str] = set()
    for status in statuses:
        narrowed = replace(wanted, status=status, or_ids=None, owner=owner or wanted.owner)
        usable.update((await backend.query(list_job_ids, narrowed, _ALL))[0])
    return [it for it in matching if it in usable], total
