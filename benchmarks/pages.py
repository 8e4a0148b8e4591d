"""Each page of a large farm, beside the same page of a small one."""

from benchmarks import history
from benchmarks.rig import Row, command_job, median_seconds, temporary_farm
from benchmarks.simulated_workers import Fleet
from tests.support.farm import wait_until

_LOG_LINE = b"Fra:12 Mem:512.25M (Peak 640.00M) | Time:00:03.21 | Rendering 41 / 64 samples\n"


def measure():
    # The small farm fills each page's first screen, so that only the farm's size differs.
    small = _time_pages(task_count=200, job_count=50, worker_count=50, log_bytes=100_000)
    large = _time_pages(task_count=10**6, job_count=10_000, worker_count=1000, log_bytes=10**8)
    for name, (seconds, size_bytes) in large.items():
        ratio = seconds / small[name][0]
        yield Row(
            f"The {name} page of a large farm",
            f"{1000 * seconds:.1f} ms, {ratio:.1f} times a small one's; {size_bytes // 1000} KB",
            "at most 3 times, and 500 KB",
            ratio <= 3 and size_bytes < 500_000,
        )


def _time_pages(task_count, job_count, worker_count, log_bytes):
    with temporary_farm() as farm:
        with history.opened(farm) as database:
            [job_id] = history.add_finished_jobs(database, command_job(task_count), 1)
            history.add_waiting_jobs(database, command_job(100, tag="absent"), job_count // 2)
            history.add_waiting_jobs(database, command_job(100), job_count // 2)
        log = farm.server_dir / "logs" / job_id[:2] / job_id / f"{job_id}-0.log"
        log.parent.mkdir(parents=True)
        log.write_bytes(_LOG_LINE * (log_bytes // len(_LOG_LINE)))
        farm.start_server()
        with Fleet(farm, worker_count, is_holding=True) as fleet:
            wait_until(lambda: len(fleet.task_ids) == worker_count, "every worker to be busy")
            paths = {
                "farm": "/",
                "jobs": "/jobs",
                "job": f"/jobs/{job_id}",
                "task": f"/tasks/{job_id}.0.0",
                "workers": "/workers",
                "worker": f"/workers/{farm.get('/workers')['items'][0]['id']}",
                "submit": "/submit?product=blender-batch-render",
                "settings": "/settings",
            }
            return {name: _time_page(farm, path) for name, path in paths.items()}


def _time_page(farm, path):
    def fetch():
        return farm.api.get(farm.url + path).raise_for_status()

    size_bytes = len(fetch().content)
    return median_seconds(fetch, 25), size_bytes
