"""Calling the studio's URL for each event: signed, and repeated until it is accepted."""

import asyncio
import hmac
import logging
import time
from contextlib import suppress
from dataclasses import replace

import httpx
import msgspec

from sqi import __version__
from sqi.backoff import backoff_s
from sqi.errors import UnavailableError
from sqi.model.job_end import JobEnd
from sqi.model.notifications import JOB_ENDED_TYPE, WEBHOOK_TYPES, Alert
from sqi.protocol.api import to_datetime
from sqi.scheduler.effects import Effect, QueueAlert, QueueWebhook
from sqi.scheduler.state import SchedulerState
from sqi.server.config import ServerConfig
from sqi.server.runtime.loop import Listener
from sqi.store import outbox
from sqi.store.database import Database
from sqi.throttled_log import ThrottledLog

logger = logging.getLogger(__name__)

MAX_OWED_CALLS = 10_000

_CALLS_AT_ONCE = 16
_CALL_TIMEOUT_S = 10.0
_SHORTEST_PAUSE_S = 1.0
_LONGEST_PAUSE_S = 600.0
_GIVE_UP_AFTER_S = 3 * 24 * 3600


class Webhook(Listener):
    def __init__(self, config: ServerConfig, database: Database) -> None:
        self.owed_count = 0
        self.results = {"delivered": 0, "failed": 0, "dropped": 0}
        self._url, self._secret = config.webhook_url, config.webhook_secret
        self._database = database
        self._throttled_log = ThrottledLog(logger)
        self._woken = asyncio.Event()

    def state_loaded(self, state: SchedulerState) -> None:
        self._woken.set()  # a commit that reported failure may have left a call

    async def committed(self, effects: list[Effect]) -> None:
        if self._url and any(map(_is_call, effects)):
            self._woken.set()

    async def deliver(self) -> None:
        """Runs until cancelled, if there is a URL."""
        if not self._url:
            return
        # Making a client reads the system's certificates, which takes a while.
        async with await asyncio.to_thread(httpx.AsyncClient, timeout=None) as client:
            while True:
                self._woken.clear()
                try:
                    pause_s = await self._make_due_calls(client)
                except UnavailableError as error:
                    self._throttled_log.error(f"webhook calls must wait: {error}")
                    await asyncio.sleep(_CALL_TIMEOUT_S)
                    continue
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._woken.wait(), pause_s)

    async def _make_due_calls(self, client: httpx.AsyncClient) -> float:
        """Make one round of calls, and return the seconds until the next."""
        calls, self.owed_count = await asyncio.to_thread(
            outbox.next_calls, self._database, _CALLS_AT_ONCE
        )
        if (excess := self.owed_count - MAX_OWED_CALLS) > 0:
            await asyncio.to_thread(outbox.drop_oldest_calls, self._database, excess)
            self._note_dropped(excess, f"more than {MAX_OWED_CALLS} are owed")
            return 0.0
        now = time.time()
        if not (due := [call for call in calls if _is_due(call, now)]):
            return calls[0].due_at - now if calls else _LONGEST_PAUSE_S
        accepted = await asyncio.gather(*(self._call(client, call.event) for call in due))
        finished, postponed, now = [], [], time.time()
        for call, is_accepted in zip(due, accepted, strict=True):
            self.results["delivered" if is_accepted else "failed"] += 1
            if is_accepted:
                finished.append(call)
            elif now - _time_of(call.event) > _GIVE_UP_AFTER_S:
                finished.append(call)
                self._note_dropped(1, "they have failed for three days")
            else:
                postponed.append(_postponed(call, now))
        await asyncio.to_thread(outbox.settle_calls, self._database, finished, postponed)
        if not any(accepted):
            await asyncio.sleep(_SHORTEST_PAUSE_S)  # spares the receiver, and the database
        return 0.0

    async def _call(self, client: httpx.AsyncClient, event: JobEnd | Alert) -> bool:
        body = _alert_body(event) if isinstance(event, Alert) else _end_body(event)
        timestamp = int(time.time())
        key = self._secret.encode(errors="surrogateescape")
        signature = hmac.digest(key, b"%d.%s" % (timestamp, body), "sha256").hex()
        headers = {
            "Content-Type": "application/json",
            "User-Agent": f"sqi-farm/{__version__}",
            "Sqi-Timestamp": str(timestamp),
            "Sqi-Signature": f"sha256={signature}",
        }
        try:
            # Streamed, so that the answer's body is never read, however long it is.
            async with (
                asyncio.timeout(_CALL_TIMEOUT_S),
                client.stream("POST", self._url, content=body, headers=headers) as response,
            ):
                if response.is_success:
                    return True
                cause = f"it answered {response.status_code}"
        except Exception as error:  # no receiver may stop the server
            cause = type(error).__name__  # its text may quote the URL
        self._throttled_log.error(f"a call to webhook_url failed ({cause}); it will be repeated")
        return False

    def _note_dropped(self, count: int, cause: str) -> None:
        self.results["dropped"] += count
        self._throttled_log.error(f"dropping the oldest webhook calls, because {cause}")


def _is_call(effect: Effect) -> bool:
    return type(effect) is QueueWebhook or (type(effect) is QueueAlert and effect.is_for_webhook)


def _time_of(event: JobEnd | Alert) -> float:
    return event.at if isinstance(event, Alert) else event.completed_at


def _is_due(call: outbox.Call, now: float) -> bool:
    """One that is further off than its pause was timed before the clock was set back."""
    pause_s = backoff_s(call.failure_count - 1, _SHORTEST_PAUSE_S, _LONGEST_PAUSE_S)
    return not now < call.due_at <= now + pause_s


def _postponed(call: outbox.Call, now: float) -> outbox.Call:
    pause_s = backoff_s(call.failure_count, _SHORTEST_PAUSE_S, _LONGEST_PAUSE_S)
    return replace(call, failure_count=call.failure_count + 1, due_at=now + pause_s)


def _alert_body(alert: Alert) -> bytes:
    subject = {"id": alert.subject_id, "name": alert.subject_name}
    call = {
        "id": f"{alert.subject_id}.{round(alert.at * 1e6)}.{alert.occasion}",
        "type": WEBHOOK_TYPES[alert.occasion],
        "at": to_datetime(alert.at),
        "cause": alert.cause,
    }
    if alert.job is None:
        return msgspec.json.encode(call | {"worker": subject})
    return msgspec.json.encode(call | {"job": subject | msgspec.structs.asdict(alert.job)})


def _end_body(end: JobEnd) -> bytes:
    job = {
        "id": end.job_id,
        "name": end.name,
        "status": end.status,
        "owner": end.owner,
        "project": end.project,
        "farm_id": end.farm_id,
        "queue_id": end.queue_id,
        "created_at": to_datetime(end.created_at),
        "started_at": to_datetime(end.started_at),
        "completed_at": to_datetime(end.completed_at),
        "task_counts": {
            "succeeded": end.succeeded_count,
            "failed": end.failed_count,
            "canceled": end.canceled_count,
            "skipped": end.skipped_count,
        },
        "warnings": end.warnings,
    }
    call_id = f"{end.job_id}.{round(end.completed_at * 1e6)}"
    return msgspec.json.encode({"id": call_id, "type": JOB_ENDED_TYPE, "job": job})
