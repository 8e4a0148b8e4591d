"""Real tasks on one real worker with two slots, beside xargs and the peers."""

import json
import statistics
import subprocess
import time
from pathlib import Path

from websockets.sync.client import connect

from benchmarks.rig import RUN_COUNT, Row, check_recorded, command_job, temporary_farm, xargs_rate
from tests.support.programs import PROJECT_DIR

_TASK_COUNT = 2000
_SECOND_TASK_COUNT = 20
_PEERS = {"hyperqueue": "the HyperQueue wheel", "dask": "Dask"}
# The wheel listens on every interface, so the peers get a network with nothing but loopback.
_OFFLINE = [
    *("unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"),
    *("sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
]


def measure():
    runs = [_run_once() for _ in range(RUN_COUNT)]
    it = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    shares = ", ".join(f"{title} {it[f'{name} share']:.2f}" for name, title in _PEERS.items())
    yield Row(
        "2,000 `/bin/true` tasks",
        f"{it['rate']:.0f} a second, {it['share']:.2f} of xargs; {shares}",
        "0.5, and ahead of both peers",
        it["share"] >= max(0.5, *(it[f"{name} share"] for name in _PEERS)),
    )
    printing = f"{it['printing rate']:.0f} a second"
    yield Row("2,000 tasks that each print a line", printing, "", None)
    yield Row("`xargs -P2 -n1 /bin/true`", f"{it['reference']:,.0f} a second", "", None)
    share = it["second share"]
    yield Row("Tasks of 1 second", f"{share:.1%} of xargs", "98%", share >= 0.98)
    times = ", ".join(
        f"{title} {1000 * it[f'{name} latency_s']:.1f} ms" for name, title in _PEERS.items()
    )
    yield Row(
        "One task, from submission to recorded result",
        f"{1000 * it['latency_s']:.1f} ms; {times}",
        "below Dask",
        it["latency_s"] < it["dask latency_s"],
    )
    unseen = f"{1000 * it['unseen latency_s']:.1f} ms"
    yield Row("The same with a template that the server has never seen", unseen, "", None)
    sizes = (
        f"Dask's worker {it['dask idle_mb']:.0f} MB, "
        f"the wheel with its server {it['hyperqueue idle_mb']:.0f} MB"
    )
    yield Row("The peers when idle", sizes, "", None)


def _run_once():
    run = _run_farm()
    for name in _PEERS:
        reference = xargs_rate()
        python, script = (
            PROJECT_DIR / "build/peers/bin/python",
            Path(__file__).with_name("peers.py"),
        )
        result = subprocess.run(
            [*_OFFLINE, python, "-P", script, name], capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, result.stderr
        peer = json.loads(result.stdout.splitlines()[-1])
        run |= {f"{name} {key}": value for key, value in peer.items()}
        run[f"{name} share"] = peer["rate"] / reference
    return run


def _run_farm():
    with temporary_farm() as farm:
        farm.start_server()
        farm.start_worker(env={"SQI_WORKER_HARDWARE_CPU_COUNT": "2"})
        url, bearer = farm.url.replace("http", "ws") + "/api/v1/ws", f"Bearer {farm.admin_token}"
        with connect(url, additional_headers={"Authorization": bearer}, proxy=None) as events:
            events.send(json.dumps({"type": "subscribe", "subject": "jobs"}))

            def time_job(task_count, *command, name="Job"):
                started_s = time.perf_counter()
                job_id = farm.submit(command_job(task_count, *command) | {"name": name})
                _wait_for_end(events, job_id)
                seconds = time.perf_counter() - started_s
                check_recorded(farm, job_id, task_count)
                printed = "done\n" if command[:1] == ("/bin/echo",) else ""
                assert farm.log(f"{job_id}.0.{task_count - 1}") == printed
                return seconds

            time_job(20)
            latency_s = statistics.median(time_job(1) for _ in range(15))
            unseen_s = statistics.median(time_job(1, name=f"Job {it}") for it in range(15))
            reference, rate = xargs_rate(), _TASK_COUNT / time_job(_TASK_COUNT)
            printing_rate = _TASK_COUNT / time_job(_TASK_COUNT, "/bin/echo", "done")
            slow_reference = xargs_rate(_SECOND_TASK_COUNT, "/bin/sleep", "1")
            slow_rate = _SECOND_TASK_COUNT / time_job(_SECOND_TASK_COUNT, "/bin/sleep", "1")
    return {
        "rate": rate,
        "share": rate / reference,
        "reference": reference,
        "printing rate": printing_rate,
        "second share": slow_rate / slow_reference,
        "latency_s": latency_s,
        "unseen latency_s": unseen_s,
    }


def _wait_for_end(events, job_id):
    while True:
        update = json.loads(events.recv(timeout=120)).get("payload") or {}
        if update.get("job_id") == job_id and update["status"] in (
            "completed",
            "failed",
            "canceled",
        ):
            return
