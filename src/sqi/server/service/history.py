"""Reading the history."""

from sqi.model.history import FARM_ACTOR, HistoryFilter, SubjectKind, name_key_of
from sqi.model.listing import PageRequest
from sqi.protocol import api
from sqi.protocol.api import to_datetime
from sqi.server.runtime.backend import Backend
from sqi.server.security.principal import Permission, Principal, authorize, is_authorized
from sqi.server.service.paging import page_of
from sqi.store.history import StoredEntry, list_entries


async def list_history(
    backend: Backend,
    caller: Principal,
    paging: PageRequest,
    *,
    subject_kind: SubjectKind | None = None,
    subject_id: str | None = None,
    subject: str | None = None,
    actor: str | None = None,
    by_farm: bool | None = None,
    before_id: int | None = None,
) -> api.Page[api.HistoryEntry]:
    """The actor `farm` is the farm itself, unless `by_farm` is False."""
    is_of_tokens = subject_kind == SubjectKind.TOKEN
    authorize(caller, Permission.MANAGE_TOKENS if is_of_tokens else Permission.READ_JOBS)
    if actor and name_key_of(actor) == FARM_ACTOR and by_farm is not False:
        actor, by_farm = None, True
    wanted = HistoryFilter(
        subject_kind=SubjectKind(subject_kind) if subject_kind else None,
        subject_id=subject_id,
        subject=(subject or "").strip(),
        actors=_spellings(backend, actor) if actor else (),
        by_farm=by_farm,
        before_id=before_id,
        with_tokens=is_authorized(caller, Permission.MANAGE_TOKENS),
    )
    entries, total = await backend.query(list_entries, wanted, paging)
    return page_of([_view(it) for it in entries], total, paging)


async def list_job_history(
    backend: Backend,
    caller: Principal,
    job_id: str,
    paging: PageRequest,
    *,
    actor: str | None = None,
    by_farm: bool | None = None,
    before_id: int | None = None,
) -> api.Page[api.HistoryEntry]:
    """Raises NotFoundError only if neither the job nor any entry of it is left."""
    wanted = HistoryFilter(subject_kind=SubjectKind.JOB, subject_id=job_id)
    page = await list_history(
        backend,
        caller,
        paging,
        subject_kind=SubjectKind.JOB,
        subject_id=job_id,
        actor=actor,
        by_farm=by_farm,
        before_id=before_id,
    )
    if not page.total and not (await backend.query(list_entries, wanted, PageRequest(limit=1)))[1]:
        await backend.view_job(job_id, lambda _state, _job: None)
    return page


def _spellings(backend: Backend, typed: str) -> tuple[str, ...]:
    """The names of tokens that differ from this one at most in case. No token is ever deleted."""
    key = name_key_of(typed)
    names = {it.name for it in backend.tokens.listed() if name_key_of(it.name) == key}
    return tuple(names) or (typed,)


def _view(stored: StoredEntry) -> api.HistoryEntry:
    entry = stored.entry
    return api.HistoryEntry(
        id=stored.id,
        at=to_datetime(entry.at),
        actor=FARM_ACTOR if entry.actor is None else entry.actor,
        action=entry.action,
        detail=entry.detail,
        by_farm=entry.actor is None,
        subject_kind=entry.subject_kind,
        subject_id=entry.subject_id,
        subject_name=entry.subject_name,
    )
