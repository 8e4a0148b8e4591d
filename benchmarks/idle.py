"""What a worker and a server cost while nothing happens, and while a task runs without a word."""

import time

from benchmarks.rig import Row, command_job, cpu_seconds, memory_mb, temporary_farm

_IDLE_S = 60  # one period of detection


def measure():
    with temporary_farm() as farm:
        farm.start_server()
        farm.start_worker()
        worker = farm.workers["worker"]
        time.sleep(5)
        worker_share, server_share = _core_shares([worker, farm.server], _IDLE_S)
        size_mb = memory_mb(worker)
        yield Row(
            "Idle worker",
            f"{size_mb:.0f} MB, {worker_share:.2%} of a core",
            "under 60 MB and 0.5%",
            size_mb < 60 and worker_share < 0.005,
        )
        measured = f"{server_share:.2%} of a core, {memory_mb(farm.server):.0f} MB"
        yield Row("Idle server", measured, "under 1%", server_share < 0.01)

        job_id = farm.submit(command_job(1, "/bin/sleep", "40"))
        time.sleep(4)
        assert farm.get(f"/jobs/{job_id}")["task_counts"]["running"]
        [share] = _core_shares([worker], 10)
        yield Row("A worker with one quiet task", f"{share:.1%} of a core", "", None)


def _core_shares(processes, seconds):
    before = [cpu_seconds(process) for process in processes]
    time.sleep(seconds)
    return [(cpu_seconds(it) - used) / seconds for it, used in zip(processes, before, strict=True)]
