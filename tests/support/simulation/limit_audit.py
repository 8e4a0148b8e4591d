"""No attempt starts past a limit, and none outlasts its timeout untold."""

from collections import Counter
from fnmatch import fnmatchcase

from sqi.model.catalog import Queue
from sqi.scheduler import effects

_GRACE_S = 0.5  # between two looks at the timeouts


def allows(options, worker_name):
    def is_named(patterns):
        return any(fnmatchcase(worker_name.lower(), it.lower()) for it in patterns)

    return not is_named(options.exclude) and is_named(options.only or ["*"])


class LimitAudit:
    def __init__(self, seen):
        self.seen = seen
        self.queues = {}
        self.timeout_counts = Counter()  # by job id
        self._timed_out_ids = set()
        self._stops = set()  # each attempt's id, with the connection that it was sent on

    def note_record(self, record):
        if isinstance(record, Queue):
            self.queues[record.id] = record

    def limit_s(self, job, name):
        """The job's own `timeout_seconds` or `stall_timeout_seconds`, else its queue's."""
        own = getattr(job.options, name)
        return (getattr(self.queues.get(job.queue_id), name, None) if own is None else own) or 0

    def check_start(self, run, running):
        """`running` includes it."""
        job = run.step.job
        assert allows(job.options, run.worker_name), "a task is on a worker that its job rules out"
        if limit := job.options.max_workers:
            count = len({it.worker_name for it in running if it.step.job is job})
            assert count <= limit, "a job has more than its max_workers"
            self.seen["at max_workers"] += count == limit
        if cap := getattr(self.queues.get(job.queue_id), "max_concurrent_tasks", 0):
            count = sum(it.step.job.queue_id == job.queue_id for it in running)
            assert count <= cap, "a queue has passed its cap"

    def check_hold(self, attempt, step):
        if step.job.is_holding and (scouts := step.scouts()) is not None:
            assert scouts.issuperset(attempt.task_indices), "a task started before the approval"
            self.seen["scout"] += 1

    def check_approval_is_due(self, book, job):
        for step, own in zip(job.steps, book.steps, strict=True):
            for index in (it for it in step.unended() if it in (own.scouts() or ())):
                assert own.lacking_sources(own.tasks[index]), "approval is asked before the scouts"

    def check_timeouts(self, state, batch, runs, now):
        stops = (it for it in batch if isinstance(it, effects.SendStop))
        self._stops.update((it.attempt_id, it.connection) for it in stops)
        for worker in (it for it in state.workers.values() if it.connection is not None):
            for attempt in worker.attempts.values():
                job = runs[attempt.id].step.job
                limit_s = self.limit_s(job, "timeout_seconds") * attempt.task_count
                late_s = now - attempt.started_at - limit_s if limit_s else -1
                is_told = (attempt.id, worker.connection) in self._stops
                assert is_told or late_s <= _GRACE_S + 1e-3, "an overdue attempt is not stopped"
                if attempt.is_timed_out and attempt.id not in self._timed_out_ids:
                    assert late_s >= -1e-3, "an attempt was timed out too early"
                    self._timed_out_ids.add(attempt.id)
                    self.timeout_counts[job.id] += 1
                    self.seen["timeout"] += 1
