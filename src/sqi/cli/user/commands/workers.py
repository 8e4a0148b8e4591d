"""`sqi workers`."""

from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import (
    Column,
    note,
    print_fields,
    print_heading,
    print_json,
    print_table,
    say,
)
from sqi.cli.user import wording
from sqi.cli.user.batches import apply_to_each
from sqi.cli.user.consequences import warn_of
from sqi.cli.user.lending import describe_lending, lend, lending_options
from sqi.formatting import counted, some_of
from sqi.model.states import WorkerStatus
from sqi.model.worker_condition import WorkerCondition, condition_of
from sqi.protocol.api import GpuSummary, Worker, WorkerDetail
from sqi.protocol.consequences import of_dropping_worker

if TYPE_CHECKING:
    from sqi.client import Client


@click.command()
@click.argument("words", metavar="[WORKER | ACTION WORKER...]", nargs=-1)
@click.option("--status", type=click.Choice([it.value for it in WorkerCondition]))
@click.option("--matrix", is_flag=True, help="Show each worker's applications and versions.")
@lending_options
@json_option
def workers(
    words: tuple[str, ...], status: str | None, matrix: bool, as_json: bool, terms: dict[str, Any]
) -> None:
    """List the workers, show one, or change some.

    WORKER is a name, or the start of an id. The actions need a wrangler or admin token:

    \b
      disable  Give it no more tasks. Those that it runs go on.
      enable   Give it tasks again.
      evict    Disable it, and have it hand back its tasks now, at no cost to them.
      set      Say when a workstation renders, in place of its own settings.
      release  End its quarantines.
      revoke   Void its credential, as for a stolen machine. Its tasks go to others.
      remove   Forget a worker that is gone.

    \b
    Examples:
      sqi workers --status offline
      sqi workers --matrix
      sqi workers render-07
      sqi workers disable render-07 render-08
      sqi workers set desk-1 desk-2 --schedule 'Mon-Fri 19:00-08:00; Sat-Sun' --idle-after 15m
    """
    if words and (status or matrix):
        raise click.UsageError("--status and --matrix are for the list. Give them or a worker.")
    if bool(terms) != (words[:1] == ("set",)) or (terms and (as_json or not words[1:])):
        raise click.UsageError(
            "Write `sqi workers set WORKER...` with --schedule, --idle-after, --on-return "
            "or --unset."
        )
    if terms:
        client = connect()
        apply_to_each(words[1:], client.find_worker, partial(lend, client, terms))
    elif words and words[0] in _ACTIONS:
        _act(words[0], words[1:], as_json)
    elif len(words) > 1:
        actions = ", ".join([*_ACTIONS, "set"])
        raise click.UsageError(f"{words[0]!r} is no action. Give one worker, or one of {actions}.")
    elif words:
        (print_json if as_json else _print_worker)(connect().find_worker(words[0]))
    else:
        _list(status, matrix, as_json)


def _act(action: str, names: tuple[str, ...], as_json: bool) -> None:
    if not names or as_json:
        raise click.UsageError(f"Write `sqi workers {action} WORKER...`, with no options.")
    client = connect()

    def act(worker: Worker) -> str:
        if action == "revoke" or (action == "remove" and worker.removable):
            warn_of(of_dropping_worker(worker))
        return _ACTIONS[action](client, worker)

    apply_to_each(names, client.find_worker, act)


def _disable(client: "Client", worker: Worker) -> str:
    client.disable_worker(worker.id)
    if worker.status is WorkerStatus.DISABLED:
        return f"{worker.name} is disabled already."
    running = worker.running_task_count
    return f"Disabled {worker.name}." + (
        f" It finishes the {counted(running, 'task')} that it runs." if running else ""
    )


def _enable(client: "Client", worker: Worker) -> str:
    client.enable_worker(worker.id)
    if worker.status is not WorkerStatus.DISABLED:
        return f"{worker.name} was not disabled."
    return f"Enabled {worker.name}, which is {condition_of(client.worker(worker.id))}."


def _evict(client: "Client", worker: Worker) -> str:
    client.evict_worker(worker.id)
    running = worker.running_task_count
    handed = f", which hands back {counted(running, 'task')}" if running else ""
    return f"Evicted {worker.name}{handed}. It takes no more until `sqi workers enable`."


def _release(client: "Client", worker: Worker) -> str:
    client.release_worker(worker.id)
    if worker.quarantines:
        return f"Released {worker.name} from quarantine."
    return f"{worker.name} was not in quarantine."


def _revoke(client: "Client", worker: Worker) -> str:
    client.revoke_worker(worker.id)
    return f"Revoked {worker.name}. If it holds a join token, revoke that too: `sqi tokens list`."


def _remove(client: "Client", worker: Worker) -> str:
    client.remove_worker(worker.id)
    return f"Removed {worker.name}."


_ACTIONS = {
    "disable": _disable,
    "enable": _enable,
    "evict": _evict,
    "release": _release,
    "revoke": _revoke,
    "remove": _remove,
}


def _list(status: str | None, matrix: bool, as_json: bool) -> None:
    is_kind_of_online = status is not None and status not in list(WorkerStatus)
    listed = connect().workers(status=WorkerStatus.ONLINE if is_kind_of_online else status)
    found = [it for it in listed if not is_kind_of_online or condition_of(it) == status]
    found.sort(key=lambda worker: worker.name.casefold())
    if as_json:
        print_json(found)
    elif found:
        (_print_matrix if matrix else _print_workers)(found)
        _note_trouble(found)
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
        Column("VERSION"),
        Column("CPUS", right=True, optional=True),
        Column("RAM", right=True, optional=True),
        Column("OS", shrinks=True, optional=True),
        Column("GPU", shrinks=True, optional=True),
        Column("TAGS", shrinks=True),
    ]
    rows = [
        (
            wording.short_id(worker.id),
            worker.name,
            condition_of(worker),
            worker.running_task_count,
            f"{worker.version} (differs)" if worker.has_other_version else None,
            worker.cpu_count,
            wording.gibibytes(worker.ram_mb),
            worker.os,
            _describe_gpu(worker.gpu),
            _tag_summary(worker.tags),
        )
        for worker in workers
    ]
    print_table(columns, rows)


def _note_trouble(workers: list[Worker]) -> None:
    unavailable: dict[str, list[str]] = defaultdict(list)
    for worker in workers:
        if worker.problem:
            note(f"{worker.name} takes no work: {worker.problem}")
        elif condition_of(worker) is WorkerCondition.UNAVAILABLE and worker.availability:
            unavailable[worker.availability.message].append(worker.name)
    for message, names in unavailable.items():
        note(f"{some_of(names)}: {message}")
    if differing := [it.name for it in workers if it.has_other_version]:
        note(f"The server has version {connect().server_version()}, unlike {some_of(differing)}.")
    if any(worker.quarantines for worker in workers):
        note("`sqi workers NAME` explains a quarantine, and `sqi workers release NAME` ends it.")


def _print_matrix(workers: list[Worker]) -> None:
    applications = sorted({name for worker in workers for name in worker.applications})
    if not applications:
        note("No worker reports an application. `sqi-worker capabilities --explain` says why.")
        return

    def versions(worker: Worker, application: str) -> str:
        found = worker.applications.get(application)
        return "-" if found is None else ",".join(found) or "yes"

    print_table(
        [Column("WORKER", shrinks=True), Column("STATUS"), *map(Column, applications)],
        [
            (worker.name, condition_of(worker), *(versions(worker, it) for it in applications))
            for worker in workers
        ],
    )


def _print_worker(worker: WorkerDetail) -> None:
    print_fields(
        [
            ("Worker", worker.name),
            ("Id", worker.id),
            ("Status", condition_of(worker)),
            ("Problem", worker.problem),
            ("Now", worker.availability.message or None if worker.availability else None),
            ("Lent", describe_lending(worker) if worker.lending else None),
            ("Last heard", wording.ago(worker.last_heartbeat_at)),
            ("Host", worker.hostname),
            ("Address", worker.ip_address or None),
            ("Location", worker.compute_location or None),
            ("System", " ".join(filter(None, [worker.os, worker.os_version, worker.arch]))),
            ("CPUs", worker.cpu_count),
            ("RAM", wording.gibibytes(worker.ram_mb) or "unknown"),
            ("GPU", _describe_gpu(worker.gpu) or "none"),
            ("Version", worker.version + " (not the server's)" * worker.has_other_version),
        ]
    )
    for quarantine in worker.quarantines:
        task_id = quarantine.last_task_id
        print_heading("Quarantine")
        print_fields(
            [
                ("Kept from", quarantine.work),
                ("Until", wording.local_time(quarantine.until)),
                ("Failures", quarantine.failure_count),
                ("The last", quarantine.last_failure),
                ("Its log", task_id and f"sqi logs {wording.short_id(task_id)}"),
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
