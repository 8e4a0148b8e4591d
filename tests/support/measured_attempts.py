"""Ending a bench's attempts as a worker that measures them would."""

from sqi.model.attempt_usage import AttemptUsage
from sqi.model.states import Outcome
from sqi.scheduler import events


def end(
    bench, attempt, peak_mb=10, *, cores=1.0, denied=0.0, seconds=1.0, gpu_mb=None, is_killed=False
):
    """`denied` are the cores that it was ready to use, and did not get."""
    usage = AttemptUsage(
        run_seconds=seconds,
        cpu_seconds=cores * seconds,
        cpu_wait_seconds=denied * seconds,
        peak_memory_mb=peak_mb,
        peak_gpu_memory_mb=gpu_mb,
    )
    outcome = Outcome.FAILED if is_killed else Outcome.SUCCEEDED
    origin = attempt.worker_id, bench.state.workers[attempt.worker_id].connection, attempt.id
    bench.do(events.AttemptFinished(*origin, outcome, usage=usage, is_out_of_memory=is_killed))


def kill(bench, attempt, peak_mb=10):
    end(bench, attempt, peak_mb, is_killed=True)


def play(bench, needed_mb):
    """Run all that can run. `needed_mb` gives each task's peak, by its index."""
    while running := bench.running():
        attempt = min(running, key=lambda it: it.started_at)
        peak_mb, has_mb = needed_mb(attempt.task_index), attempt.allotment.ram_mb
        end(bench, attempt, min(peak_mb, has_mb), is_killed=peak_mb > has_mb)
