"""Uploads beside rsync over loopback, and what a transfer costs in memory and in assignments."""

import json
import os
import random
import shutil
import socket
import statistics
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil

from benchmarks.rig import (
    RUN_COUNT,
    Row,
    check_recorded,
    command_job,
    memory_mb,
    seconds_of,
    temporary_farm,
)
from tests.support.farm import command_path, wait_until
from tests.support.uploads import Desk

_GB = 10**9
_BLOCK_BYTES = 50 * 10**6
_TASK_COUNT = 2000


def measure():
    yield from _beside_rsync("2 GB in 8 files", [_GB // 4] * 8)
    sizes = random.Random(0).choices(range(1000, 16_000), k=20_000)
    yield from _beside_rsync("20,000 files of 1 to 16 kB", sizes)
    yield _insertion()
    yield from _memory()
    yield _assignments()


def _write(folder, sizes):
    """Random bytes, so that neither compression nor deduplication helps."""
    for number, size_bytes in enumerate(sizes):
        path = folder / f"d{number // 200}" / f"f{number}"
        path.parent.mkdir(exist_ok=True)
        with open(path, "wb") as file:
            for start in range(0, size_bytes, _BLOCK_BYTES):
                file.write(os.urandom(min(_BLOCK_BYTES, size_bytes - start)))
    os.sync()


@contextmanager
def _farm_with(sizes):
    with temporary_farm() as farm:
        farm.start_server()
        desk = Desk(farm)
        _write(desk.source, sizes)
        yield farm, desk


def _start(*arguments):
    command = [command_path("sqi"), *map(str, arguments), "--json"]
    return psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def _run(*arguments):
    """Its answer, and the most memory that it has had, in MB."""
    process, peak_mb = _start(*arguments), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak_mb = max(peak_mb, process.memory_info().rss / 1e6)
        time.sleep(0.01)
    assert process.returncode == 0
    return json.load(process.stdout), peak_mb


@contextmanager
def _rsync_daemon(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "copy").mkdir()
    settings = f"use chroot = no\n[copy]\npath = {folder}/copy\nread only = no\n"
    owner = "uid = 0\ngid = 0\n" * (os.geteuid() == 0)
    (folder / "rsyncd.conf").write_text(settings + owner)
    flags = [f"--config={folder}/rsyncd.conf", "--address=127.0.0.1", f"--port={port}"]
    with subprocess.Popen(
        ["rsync", "--daemon", "--no-detach", *flags], stdin=subprocess.DEVNULL
    ) as daemon:
        try:
            url = f"rsync://127.0.0.1:{port}/copy/"
            wait_until(
                lambda: not subprocess.run(["rsync", url], capture_output=True).returncode, "rsync"
            )
            yield url
        finally:
            daemon.kill()


def _beside_rsync(what, sizes):
    runs = [_race(sizes) for _ in range(RUN_COUNT)]
    it = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
    yield Row(
        f"First upload of {what}",
        f"{it['first_s']:.1f} s, {it['share']:.2f} of rsync's speed ({it['rsync_s']:.1f} s), and "
        f"{it['synced share']:.2f} of `rsync --fsync`",
        "0.7",
        it["share"] >= 0.7,
    )
    yield Row(
        "The same again",
        f"{it['again_s']:.1f} s, {it['sent_bytes']} bytes sent, {it['opened']} files opened",
        "none sent, none read",
        it["sent_bytes"] == it["opened"] == 0,
    )


def _race(sizes):
    with _farm_with(sizes) as (farm, desk), _rsync_daemon(farm.root) as url:

        def rsync_s(name, *flags):
            command = ["rsync", "-a", *flags, f"{desk.source}/", url + name]
            took_s = seconds_of(lambda: subprocess.run(command, check=True))
            shutil.rmtree(farm.root / "copy" / name)
            os.sync()
            return took_s

        plain_s, synced_s = rsync_s("plain"), rsync_s("synced", "--fsync")
        arguments = [*desk.arguments(), "--paused"]
        first_s = seconds_of(lambda: farm.sqi(*arguments))
        again_s = seconds_of(lambda: farm.sqi(*arguments))
        (farm.root / "sitecustomize.py").write_text(
            "import sys\nsys.addaudithook(lambda event, args: event == 'open' and "
            f"str(args[0]).startswith({str(desk.source)!r}) and print('opened', file=sys.stderr))"
        )
        watched = {"PYTHONPATH": str(farm.root)}
        again = desk.submit(flags=["--paused"], env=watched)
        opened_count = desk.stderr.count("opened")
        (desk.source / "new").write_text("to show that reading is seen")
        desk.submit(flags=["--paused"], env=watched)
        assert "opened" in desk.stderr
    return {
        "first_s": first_s,
        "rsync_s": plain_s,
        "share": plain_s / first_s,
        "synced share": synced_s / first_s,
        "again_s": again_s,
        "sent_bytes": again["upload"]["sent_bytes"],
        "opened": opened_count,
    }


def _insertion():
    with _farm_with([_GB]) as (_, desk):
        desk.submit()
        path = desk.source / "d0/f0"
        content = path.read_bytes()
        path.write_bytes(content[: _GB // 3] + b"inserted" + content[_GB // 3 :])
        share = desk.submit()["upload"]["sent_bytes"] / _GB
    return Row("8 bytes inserted into 1 GB", f"{share:.2%} sent", "under 2%", share < 0.02)


def _memory():
    """The task moves its input among the outputs, so the file is also stored and downloaded."""
    with _farm_with([10 * _GB]) as (farm, desk):
        farm.start_worker(config="worker: {cache_size_mb: 1000}")
        processes = {"server": farm.server, "worker": farm.workers["worker"]}
        idle = {name: memory_mb(it) for name, it in processes.items()}
        idle["client"] = _run("jobs")[1]
        arguments = desk.arguments("(source / 'd0/f0').rename(out / 'f0')")
        job, upload_mb = _run(*arguments)
        shutil.rmtree(desk.source)
        download_mb = _run("download", job["id"], "--wait")[1]
        assert (desk.out / "f0").stat().st_size == 10 * _GB
        peak = {name: _own_peak_mb(it) for name, it in processes.items()}
        peak["client"] = max(upload_mb, download_mb)
    more = {name: peak[name] - idle[name] for name in ("client", "server", "worker")}
    yield Row(
        "Peak memory above idle, with 10 GB in and out",
        ", ".join(f"{name} {it:.0f} MB" for name, it in more.items()),
        "under 200 MB",
        max(more.values()) < 200,
    )


def _own_peak_mb(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(it.split()[1]) for it in status if it.startswith("VmHWM")) * 1024 / 1e6


def _assignments():
    """If a transfer held the scheduler up in any other way, cores would stand idle."""
    with _farm_with([_GB // 2] * 6) as (farm, desk):
        farm.start_worker()

        def rate():
            started_s = time.perf_counter()
            job_id = farm.submit(command_job(_TASK_COUNT))
            farm.wait_for_job(job_id)
            check_recorded(farm, job_id, _TASK_COUNT)
            return _TASK_COUNT / (time.perf_counter() - started_s)

        alone = statistics.median(rate() for _ in range(RUN_COUNT))
        upload = _start(*desk.arguments(), "--paused")
        wait_until(lambda: farm.get("/file-store")["stored_bytes"], "the upload to begin")
        before = psutil.cpu_times()
        beside = rate()
        after = psutil.cpu_times()
        assert upload.poll() is None, "the upload has ended too soon"
        upload.kill()
        idle_s = after.idle + after.iowait - before.idle - before.iowait
        idle_share = idle_s / (sum(after) - sum(before))
    return Row(
        "Tasks during an upload",
        f"{beside:.0f} a second, against {alone:.0f} alone; the cores were {idle_share:.0%} idle",
        "slowed only by its CPU: under 10% idle",
        idle_share < 0.1,
    )
