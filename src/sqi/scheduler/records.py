"""Changing the catalog."""

from msgspec.structs import replace

from sqi.errors import ConflictError
from sqi.model.catalog import Record
from sqi.scheduler import events
from sqi.scheduler.effects import SaveRecord
from sqi.scheduler.ordering import stir_all
from sqi.scheduler.state import Farm


def on_record_saved(farm: Farm, event: events.RecordSaved, now: float) -> Record:
    record, kind = event.record, type(event.record)
    if not event.is_new:
        record = replace(record, created_at=farm.catalog.get(kind, record.id).created_at)
    namesake = farm.catalog.named(kind, record.unique_name)
    if namesake is not None and (event.is_new or namesake.id != record.id):
        raise ConflictError(f"there is a {kind.noun} named {namesake.name!r} already")
    farm.catalog.put(record)
    farm.effects.append(SaveRecord(farm.catalog, kind, record.id))
    stir_all(farm)
    return record


def on_record_deleted(farm: Farm, event: events.RecordDeleted, now: float) -> None:
    farm.catalog.remove(farm.catalog.get(event.kind, event.record_id))
    farm.effects.append(SaveRecord(farm.catalog, event.kind, event.record_id))
    stir_all(farm)
