"""Changing the catalog."""

from msgspec.structs import replace

from sqi.errors import ConflictError
from sqi.model.catalog import FarmRecord, Queue, Record, WorkGroup
from sqi.model.requirements import DEFAULT_ID
from sqi.scheduler import events
from sqi.scheduler.classes import relink_classes
from sqi.scheduler.effects import SaveRecord
from sqi.scheduler.ordering import requeue, stir_all
from sqi.scheduler.queues import follow_queue
from sqi.scheduler.state import Farm


def provide_defaults(farm: Farm, now: float) -> None:
    if farm.catalog.find(FarmRecord, DEFAULT_ID) is None:
        first = FarmRecord(id=DEFAULT_ID, name=DEFAULT_ID, created_at=now, updated_at=now)
        _put(farm, first)
        _put(
            farm,
            Queue(id=first.id, name=first.name, farm_id=first.id, created_at=now, updated_at=now),
        )


def on_record_saved(farm: Farm, event: events.RecordSaved, now: float) -> Record:
    record, kind = event.record, type(event.record)
    earlier = None if event.is_new else farm.catalog.get(kind, record.id)
    if earlier is not None:
        kept = {name: getattr(earlier, name) for name in ("created_at", *event.kept_fields)}
        record = replace(record, **kept)
    namesake = farm.catalog.named(kind, record.unique_name)
    if namesake is not None and namesake is not earlier:
        raise ConflictError(f"there is a {kind.noun} named {namesake.name!r} already")
    if isinstance(record, Queue):
        farm.catalog.get(FarmRecord, record.farm_id)
        if isinstance(earlier, Queue) and earlier.farm_id != record.farm_id:
            _refuse_if_needed(farm, earlier, "moved to another farm")
    _put(farm, record)
    if isinstance(record, WorkGroup) and (earlier is None or earlier.name != record.name):
        relink_classes(farm)  # workers may be bound to it by name
    if isinstance(record, Queue):
        for job in [job for job in farm.jobs.values() if job.queue_id == record.id]:
            follow_queue(farm, job)
            for step in job.steps:
                requeue(farm, step)
    stir_all(farm)
    return record


def on_record_deleted(farm: Farm, event: events.RecordDeleted, now: float) -> None:
    doomed = [farm.catalog.get(event.kind, event.record_id)]
    if event.kind is FarmRecord:
        doomed += [it for it in farm.catalog.all(Queue) if it.farm_id == event.record_id]
    for queue in [record for record in doomed if isinstance(record, Queue)]:
        _refuse_if_needed(farm, queue, "deleted")
    for record in doomed:
        farm.catalog.remove(record)
        farm.effects.append(SaveRecord(farm.catalog, type(record), record.id))
    stir_all(farm)


def _put(farm: Farm, record: Record) -> None:
    farm.catalog.put(record)
    farm.effects.append(SaveRecord(farm.catalog, type(record), record.id))


def _refuse_if_needed(farm: Farm, queue: Queue, action: str) -> None:
    if queue.id == DEFAULT_ID:
        raise ConflictError(f"the default queue cannot be {action}: it takes jobs that name none")
    if any(job.queue_id == queue.id and not job.status.is_terminal for job in farm.jobs.values()):
        raise ConflictError(
            f"queue {queue.name} cannot be {action} while it has jobs that have not ended; "
            "wait for them, or cancel them"
        )
