"""Reading the files that a job's tasks have announced."""

from typing import NamedTuple

import sqlalchemy as sa

from sqi.model.listing import PageRequest
from sqi.store.database import Database
from sqi.store.schema import outputs


class OutputRecord(NamedTuple):
    step_order: int
    task_index: int
    frame: int | None
    path: str
    size_bytes: int


OUTPUT_RECORDS = sa.select(*(outputs.c[name] for name in OutputRecord._fields)).order_by(
    outputs.c.step_order, outputs.c.task_index, outputs.c.position
)


def list_outputs(
    database: Database, job_id: str, paging: PageRequest
) -> tuple[list[OutputRecord], int]:
    """One page, and how many the job has."""
    of_job = outputs.c.job_id == job_id
    page = OUTPUT_RECORDS.where(of_job).limit(paging.limit).offset(paging.offset)
    with database.reading() as connection:
        records = [OutputRecord(*row) for row in connection.execute(page)]
        return records, connection.execute(sa.select(sa.func.count()).where(of_job)).scalar_one()
