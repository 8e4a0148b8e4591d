"""Changing the catalog."""

from msgspec.structs import replace

from sqi.errors import ConflictError
from sqi.model.catalog import FarmRecord, Queue, Record, StorageLocation, WorkGroup
from sqi.model.matching.requirements import DEFAULT_ID
from sqi.model.record_changes import describe_new_record, describe_record_change
from sqi.scheduler import events
from sqi.scheduler.effects import SaveRecord
from sqi.scheduler.lifecycle import time_limits
from sqi.scheduler.lifecycle.history import record_setting
from sqi.scheduler.placement.classes import relink_classes
from sqi.scheduler.placement.ordering import mark_all_dirty, update_queue_position
from sqi.scheduler.placement.paths import forget_rules
from sqi.scheduler.placement.queues import follow_queue
from sqi.scheduler.state import SchedulerState


def provide_defaults(state: SchedulerState, now: float) -> None:
    if state.catalog.find(FarmRecord, DEFAULT_ID) is None:
        first = FarmRecord(id=DEFAULT_ID, name=DEFAULT_ID, created_at=now, updated_at=now)
        _put(state, first)
        _put(
            state,
            Queue(id=first.id, name=first.name, farm_id=first.id, created_at=now, updated_at=now),
        )


def on_record_saved(state: SchedulerState, event: events.RecordSaved[Record], now: float) -> Record:
    record, kind = event.record, type(event.record)
    earlier = None if event.is_new else state.catalog.get(kind, record.id)
    if earlier is not None:
        kept = {name: getattr(earlier, name) for name in ("created_at", *event.kept_fields)}
        record = replace(record, **kept)
    namesake = state.catalog.named(kind, record.unique_name)
    if namesake is not None and namesake is not earlier:
        raise ConflictError(f"there is a {kind.noun} named {namesake.name!r} already")
    if isinstance(record, Queue):
        state.catalog.get(FarmRecord, record.farm_id)
        if isinstance(earlier, Queue) and earlier.farm_id != record.farm_id:
            _refuse_if_needed(state, earlier, "moved to another farm")
    _put(state, record)
    if earlier is None:
        record_setting(state, record, "created", now, describe_new_record(record))
    elif changes := describe_record_change(state.catalog, earlier, record):
        record_setting(state, record, "changed", now, changes)
    if isinstance(record, WorkGroup) and (earlier is None or earlier.name != record.name):
        relink_classes(state)  # workers may be bound to it by name
    if isinstance(record, Queue):
        for job in [job for job in state.jobs.values() if job.queue_id == record.id]:
            follow_queue(state, job)
            for step in job.steps:
                update_queue_position(state, step)
    if isinstance(record, WorkGroup):
        time_limits.on_group_saved(state, record)
    mark_all_dirty(state)
    return record


def on_record_deleted(state: SchedulerState, event: events.RecordDeleted, now: float) -> None:
    deleted = [state.catalog.get(event.kind, event.record_id)]
    if event.kind is FarmRecord:
        deleted += [it for it in state.catalog.all(Queue) if it.farm_id == event.record_id]
    for queue in [record for record in deleted if isinstance(record, Queue)]:
        _refuse_if_needed(state, queue, "deleted")
    for record in reversed(deleted):  # a queue's entry names its farm
        detail = "" if type(record) is event.kind else "with its farm"
        record_setting(state, record, "deleted", now, detail)
        state.catalog.remove(record)
        _save(state, record)
    mark_all_dirty(state)


def _put(state: SchedulerState, record: Record) -> None:
    state.catalog.put(record)
    _save(state, record)


def _save(state: SchedulerState, record: Record) -> None:
    if isinstance(record, StorageLocation):
        forget_rules(state)
    state.effects.append(SaveRecord(state.catalog, type(record), record.id))


def _refuse_if_needed(state: SchedulerState, queue: Queue, action: str) -> None:
    if queue.id == DEFAULT_ID:
        raise ConflictError(f"the default queue cannot be {action}: it takes jobs that name none")
    if any(job.queue_id == queue.id and not job.status.is_terminal for job in state.jobs.values()):
        raise ConflictError(
            f"queue {queue.name} cannot be {action} while it has jobs that have not ended; "
            "wait for them, or cancel them"
        )
