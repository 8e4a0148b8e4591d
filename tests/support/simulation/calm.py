"""What must be so once the faults have stopped: all that can run ends, and the rest says why."""

from sqi.scheduler.explain.steps import headline
from tests.support.simulation.frame_audit import check_blocked
from tests.support.simulation.limit_audit import allows


class Calm:
    def __init__(self, books, planned_steps, workers):
        self.books, self.planned_steps, self.workers = books, planned_steps, workers

    def can_run(self, job):
        book = self.books[job.id]
        if job.status.is_terminal or job.awaiting:
            return False
        # Its scouts may be waiting for what never comes.
        is_held = book.is_holding and (
            book.options.depends_on_frames or not all(map(self._has_worker, book.steps))
        )
        for step, own in zip(job.steps, book.steps, strict=True):
            scouts = own.scouts() if is_held else None
            for index in step.unended() if self._has_worker(own) else ():
                if (scouts is None or index in scouts) and not own.lacking_sources(
                    own.tasks[index]
                ):
                    return True
        return False

    def check_unended(self, state, now):
        for job in (it for it in state.jobs.values() if not it.status.is_terminal):
            book = self.books[job.id]
            assert headline(state, job, now), "a job waits and gives no reason"
            has_cause = bool(job.awaiting)
            for step, own in zip(job.steps, book.steps, strict=True):
                check_blocked(own, step)
                lacked = [it for at in step.unended() for it in own.lacking_sources(own.tasks[at])]
                has_cause |= any(it.job is not book for it in lacked)
                has_cause |= bool(step.unended_count) and not self._has_worker(own)
            assert has_cause, "a job that can do no more has not ended"

    def check_revived(self, stored_jobs):
        for job in stored_jobs:
            book = self.books[job.id]
            if book.is_canceled or book.is_left_ended or book.awaited_ids or book.lost_inputs:
                continue
            if job.status == "canceled" and any(it.canceled for it in book.steps):
                continue
            for step, own in zip(job.steps, book.steps, strict=True):
                for index in step.abandoned:
                    lacked = own.lacking_sources(own.tasks[index])
                    assert lacked, "a task that has all that it needs stays given up"

    def lacks_memory(self, job):
        """Whether a task waits for more than any worker has. Only a retry ends that."""
        for step, own in zip(job.steps, self.books[job.id].steps, strict=False):
            had_mb = max((it.exhausted_memory_mb for it in step.retry_states.values()), default=0)
            least_mb = max(1.2 * had_mb, step.measured.memory.least_mb)
            if least_mb and step.waiting and not self._has_worker(own, least_mb):
                return True
        return False

    def _has_worker(self, step, least_mb=0):
        wish = self.planned_steps[step.job.id][step.order].wish
        return "undefined" not in wish.pools and any(
            wish.is_met_by(it.machine)
            and allows(step.job.options, it.name)
            and it.machine.ram_mb >= least_mb
            for it in self.workers
            if not it.is_retired
        )
