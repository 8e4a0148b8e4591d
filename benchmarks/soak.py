"""Ten minutes of steady work, on a real worker and on simulated ones."""

import statistics
import time

from benchmarks.rig import Row, check_recorded, command_job, family, memory_mb, temporary_farm
from benchmarks.simulated_workers import CLASS_COUNT, Fleet

_DURATION_S = 600
_ROUND_S = 1.0
_SAMPLE_ROUNDS = 5
_MOST_GROWTH = 1.02


def measure():
    with temporary_farm() as farm:
        farm.start_server()
        farm.start_worker(tags="real=true", env={"SQI_WORKER_HARDWARE_CPU_COUNT": "2"})
        processes = {"server": farm.server, "worker": farm.workers["worker"]}
        samples = {name: [] for name in processes}
        with Fleet(farm, 2 * CLASS_COUNT):
            ends_at_s, round_count = time.monotonic() + _DURATION_S, 0
            while (now_s := time.monotonic()) < ends_at_s:
                _one_round(farm, round_count)
                round_count += 1
                time.sleep(max(0, now_s + _ROUND_S - time.monotonic()))
                if round_count % _SAMPLE_ROUNDS == 0:
                    for name, process in processes.items():
                        files = sum(member.num_fds() for member in family(process))
                        samples[name].append((memory_mb(process), files))
    for name, taken in samples.items():
        fifth = len(taken) // 5
        (middle_mb, middle_files), (last_mb, last_files) = (
            map(statistics.median, zip(*part, strict=True))
            for part in (taken[2 * fifth : 3 * fifth], taken[-fifth:])
        )
        yield Row(
            f"The {name} halfway through ten minutes ({510 * round_count:,} tasks), and after",
            f"{middle_mb:.0f} and {last_mb:.0f} MB; "
            f"{middle_files:.0f} and {last_files:.0f} open files",
            "within 2%",
            last_mb <= _MOST_GROWTH * middle_mb and last_files <= _MOST_GROWTH * middle_files,
        )


def _one_round(farm, number):
    """Enough that the server's bounded caches and event history are full before halfway."""
    sizes = {"real": 10} | {f"class{(10 * number + it) % CLASS_COUNT}": 50 for it in range(10)}
    jobs = {farm.submit(command_job(size, tag=tag)): size for tag, size in sizes.items()}
    for job_id, size in jobs.items():
        farm.wait_for_job(job_id)
        check_recorded(farm, job_id, size)
        farm.api.get(f"{farm.url}/jobs/{job_id}").raise_for_status()
