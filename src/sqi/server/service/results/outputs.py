"""The files that a job's tasks have announced."""

from sqi.model.listing import PageRequest
from sqi.model.task_ids import TaskKey
from sqi.protocol import api
from sqi.server.runtime.backend import Backend
from sqi.server.service.paging import page_of
from sqi.store import outputs


async def list_outputs(backend: Backend, job_id: str, paging: PageRequest) -> api.Page[api.Output]:
    names = await backend.view_job(job_id, lambda _state, job: [step.name for step in job.steps])
    records, total = await backend.query(outputs.list_outputs, job_id, paging)
    items = [
        api.Output(
            task_id=str(TaskKey(job_id, it.step_order, it.task_index)),
            step=names[it.step_order],
            frame=it.frame,
            path=it.path,
            size_bytes=it.size_bytes,
        )
        for it in records
    ]
    return page_of(items, total, paging)
