"""A worker may start a held attempt at any moment, so each must be fit to start, or be recalled."""

from sqi.model.matching.matching import find_mismatches
from sqi.model.states import JobStatus
from sqi.scheduler import effects
from tests.support.simulation.invariants import caps_over, is_chosen, queued_steps, serves
from tests.support.simulation.limit_audit import allows

_LONGEST_HOLD_S = 10


class HeldAudit:
    def __init__(self, seen, limits):
        self.seen, self.limits = seen, limits
        self._recalls = set()  # each attempt's id, with the connection that it was sent on

    def check(self, state, batch, runs, now):
        recalls = (it for it in batch if isinstance(it, effects.SendWithdrawal | effects.SendStop))
        self._recalls.update((it.attempt_id, it.connection) for it in recalls)
        for worker in state.workers.values():
            for held in (it for leader in worker.attempts.values() for it in leader.followers):
                run = runs[held.id]
                assert held.stopping or not run.is_stale, (
                    "a held task would give an outdated result"
                )
                if worker.connection and (held.id, worker.connection) not in self._recalls:
                    self._check_is_fit(state, held, run, worker, now)

    def _check_is_fit(self, state, held, run, worker, now):
        step, book = held.step, run.step.job
        assert not run.pictures & (run.step.canceled | run.step.done), "a task is held in vain"
        assert held.revision == book.revision, "a task is held with outdated parameters"
        assert book.status == JobStatus.RUNNING, "a task is held for a job that is paused"
        is_early = book.awaited_ids or run.step.lacking_sources(run.pictures)
        assert not is_early, "a task is held too early"
        assert allows(book.options, run.worker_name), "a task is held where its job rules it out"
        assert not worker.disabled, "a task is held on a disabled worker"
        assert now - held.started_at < _LONGEST_HOLD_S + 1e-3, "a task is held behind a long one"
        has_another = any(index not in step.retry_states for index in step.waiting)
        assert has_another, "a task is held, though an idle worker would find no other"
        self.limits.check_hold(held, run.step)
        if len(worker.attempts) == 1:
            priority = step.job.effective_priority
            for rival in (it for it in queued_steps(state) if it.job.effective_priority > priority):
                assert not _is_free_to_take(state, rival, worker), "a held task is in the way"


def _is_free_to_take(state, step, worker):
    """Only where that is plain, and cannot have come about while the step was in the queue."""
    job, seats = step.job, (it for it in step.requirements.amounts if "usagepool" in it.name)
    has_limit = job.options.max_workers or any(seats) or any(caps_over(state, job))
    has_history = step.ended_count or step.retry_states or step.streaks or worker.quarantines
    fits = serves(worker, job) and not find_mismatches(step.requirements, worker.offer)
    return fits and is_chosen(worker, job) and not (has_limit or has_history)
