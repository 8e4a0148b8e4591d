"""`sqi workers`."""

import click

from sqi.cli import wording
from sqi.cli.options import connect, json_option
from sqi.cli.terminal import Column, note, print_fields, print_heading, print_json, print_table, say
from sqi.model.states import WorkerStatus
from sqi.protocol.api import GpuSummary, Worker, WorkerDetail


@click.command()
@click.argument("name", metavar="[WORKER]", required=False)
@click.option("--status", type=click.Choice([status.value for status in WorkerStatus]))
@json_option
def workers(name: str | None, status: str | None, as_json: bool) -> None:
    """List the workers, or show one with its tags and tasks.

    WORKER is a name, or the start of an id.

    \b
    Examples:
      sqi workers --status offline
      sqi workers render-07
    """
    if name is not None and status is not None:
        raise click.UsageError("--status filters the list. Give either it or a worker.")
    client = connect()
    if name is not None:
        worker = client.find_worker(name)
        (print_json if as_json else _print_worker)(worker)
        return
    found = sorted(client.workers(status=status), key=lambda worker: worker.name.casefold())
    if as_json:
        print_json(found)
    elif found:
        _print_workers(found)
    elif status:
        note(f"No worker is {status}.")
    else:
        note("No workers yet. Run `sqi-worker start` on each machine that should render.")


def _print_workers(workers: list[Worker]) -> None:
    columns = [
        Column("ID"),
        Column("NAME", shrinks=True),
        Column("STATUS"),
        Column("TASKS", right=True),
        Column("CPUS", right=True, spare=True),
        Column("RAM", right=True, spare=True),
        Column("OS", shrinks=True, spare=True),
        Column("GPU", shrinks=True, spare=True),
        Column("TAGS", shrinks=True),
    ]
    rows = [
        (
            wording.short_id(worker.id),
            worker.name,
            worker.status,
            worker.running_task_count,
            worker.cpu_count,
            wording.gibibytes(worker.ram_mb),
            worker.os,
            _describe_gpu(worker.gpu),
            _tag_summary(worker.tags),
        )
        for worker in workers
    ]
    print_table(columns, rows)


def _print_worker(worker: WorkerDetail) -> None:
    print_fields(
        [
            ("Worker", worker.name),
            ("Id", worker.id),
            ("Status", worker.status),
            ("Last heard", wording.ago(worker.last_heartbeat_at)),
            ("Host", worker.hostname),
            ("Address", worker.ip_address or None),
            ("Location", worker.compute_location or None),
            ("System", " ".join(filter(None, [worker.os, worker.os_version, worker.arch]))),
            ("CPUs", worker.cpu_count),
            ("RAM", wording.gibibytes(worker.ram_mb) or "unknown"),
            ("GPU", _describe_gpu(worker.gpu) or "none"),
            ("Version", worker.version),
        ]
    )
    if worker.tags:
        say()
        print_table(
            [Column("TAG"), Column("VALUE"), Column("SOURCE", shrinks=True)],
            [(tag, worker.tags[tag], worker.tag_sources.get(tag)) for tag in sorted(worker.tags)],
        )
    if worker.current_tasks:
        print_heading("Tasks")
        print_table(
            [Column("ID"), Column("TASK", shrinks=True), Column("STATUS"), Column("TIME", True)],
            [
                (wording.short_id(task.id), task.name, task.status, wording.since(task.assigned_at))
                for task in worker.current_tasks
            ],
        )


def _describe_gpu(gpu: GpuSummary) -> str | None:
    if not gpu.count:
        return None
    number = f"{gpu.count} x" if gpu.count > 1 else None
    parts = [number, gpu.model or gpu.vendor or "unknown", wording.gibibytes(gpu.vram_mb)]
    return " ".join(filter(None, parts))


def _tag_summary(tags: dict[str, str]) -> str:
    """The tags that set a worker apart. An empty one keeps its `=`, since it is not `true`."""
    return " ".join(
        tag if value == "true" else f"{tag}={value}"
        for tag, value in sorted(tags.items())
        if tag not in ("os", "os_version")
    )
