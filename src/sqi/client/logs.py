"""The output of a job or task as whole lines, across attempts that may run side by side."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sqi.client.transport import Transport, segment
from sqi.model.states import AttemptStatus
from sqi.protocol.api import MAX_PAGE_ITEMS, Attempt, Attempts, Job, LogPage, Page, Task

# A task that never prints a newline must not fill our memory.
LONGEST_LINE_CHARACTERS = 1024 * 1024
# One that prints without pause must not starve the other tasks' logs.
_MAX_PAGES_PER_POLL = 20


@dataclass(frozen=True)
class LogLine:
    task: Task
    attempt: Attempt
    text: str  # without its newline


@dataclass(frozen=True)
class AttemptEnded:
    """Comes after the attempt's last line."""

    task: Task
    attempt: Attempt


LogEvent = LogLine | AttemptEnded


def is_task_id(identifier: str) -> bool:
    return "." in identifier


@dataclass
class _OpenLog:
    task: Task
    attempt: Attempt
    cursor: int = 0
    unfinished_line: str = ""

    def lines(self, text: str, *, is_last: bool = False) -> list[LogLine]:
        *lines, rest = (self.unfinished_line + text).split("\n")
        if rest and (is_last or len(rest) > LONGEST_LINE_CHARACTERS):
            lines.append(rest)
            rest = ""
        self.unfinished_line = rest
        return [LogLine(self.task, self.attempt, line) for line in lines]


class LogReader:
    """Each `poll` gives what is new. Only the attempts that still run are remembered."""

    def __init__(self, transport: Transport, job_or_task_id: str, *, follow: bool) -> None:
        self.is_done = False
        self._transport = transport
        self._follow = follow
        self._is_task = is_task_id(job_or_task_id)
        self._path = f"/{'tasks' if self._is_task else 'jobs'}/{segment(job_or_task_id)}"
        self._attempts_seen = 0
        self._running: list[_OpenLog] = []

    def poll(self) -> Iterator[LogEvent]:
        # Asked first: if it had ended by now, the listing below misses no attempt.
        had_ended = not self._follow or self._has_ended()
        running, self._running = self._running, []
        # Listed first, so that an attempt is read to its end before one that began after it.
        new = list(self._new_attempts()) if running else self._new_attempts()
        for log in running:
            log.attempt = self._transport.get(f"/attempts/{segment(log.attempt.id)}", Attempt)
            yield from self._read(log)
        for attempt in new:
            self._attempts_seen += 1
            task = self._transport.get(f"/tasks/{segment(attempt.task_id)}", Task)
            yield from self._read(_OpenLog(task, attempt))
        self.is_done = had_ended and not self._running

    def _has_ended(self) -> bool:
        if self._is_task:
            return self._transport.get(self._path, Task).status.is_terminal
        return self._transport.get(self._path, Job).status.is_terminal

    def _new_attempts(self) -> Iterable[Attempt]:
        path = f"{self._path}/attempts"
        if self._is_task:
            return self._transport.get(path, Attempts).items[self._attempts_seen :]
        return self._transport.items(path, Page[Attempt], offset=self._attempts_seen)

    def _read(self, log: _OpenLog) -> Iterator[LogEvent]:
        # The status predates these reads, so an ended attempt's log is known to be whole.
        is_running = log.attempt.status is AttemptStatus.RUNNING
        will_poll_again = is_running and self._follow
        pages_read = 0
        while not will_poll_again or pages_read < _MAX_PAGES_PER_POLL:
            page = self._transport.get(
                f"/attempts/{segment(log.attempt.id)}/logs",
                LogPage,
                {"after_nats_seq": log.cursor, "limit": MAX_PAGE_ITEMS},
            )
            if not page.items:
                break
            pages_read += 1
            log.cursor = page.after_nats_seq
            yield from log.lines("".join(chunk.data for chunk in page.items))
        if will_poll_again:
            self._running.append(log)
            return
        yield from log.lines("", is_last=True)
        if not is_running:
            yield AttemptEnded(log.task, log.attempt)
