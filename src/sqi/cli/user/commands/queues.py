"""`sqi farms` and `sqi queues`, which have their caps, retry settings and time limits in common."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sqi.cli.common.entry import Command
from sqi.cli.common.options import connect, json_option, whole_seconds
from sqi.cli.common.terminal import Column
from sqi.cli.user import wording
from sqi.cli.user.batches import apply_to_each
from sqi.cli.user.catalogs import CLEARED, CatalogCommands
from sqi.formatting import counted, exact_duration, some_of
from sqi.model.matching.requirements import DEFAULT_ID
from sqi.model.states import JobStatus
from sqi.protocol import consequences
from sqi.protocol.api import LARGEST_INTEGER, TemplateFile
from sqi.protocol.catalog import Farm, FarmRequest, Queue, QueueRequest

if TYPE_CHECKING:
    from sqi.client import Client

_Callback = Callable[[click.Context, click.Parameter, Any], object]

_SHARED_COLUMNS = [
    Column("MAX TASKS", right=True),
    Column("ATTEMPTS", right=True, optional=True),
    Column("RETRY DELAY", right=True, optional=True),
    Column("FAILURE LIMIT", right=True, optional=True),
    Column("TIMEOUT", right=True, optional=True),
    Column("STALL TIMEOUT", right=True, optional=True),
    Column("DESCRIPTION", shrinks=True, optional=True),
]


def _shared_cells(group: FarmRequest) -> tuple[object, ...]:
    delay_s = group.retry_delay_seconds
    return (
        group.max_concurrent_tasks or "no cap",
        group.max_attempts,
        None if delay_s is None else f"{delay_s}s",
        group.failure_limit,
        _limit_cell(group.timeout_seconds),
        _limit_cell(group.stall_timeout_seconds),
        group.description,
    )


def _limit_cell(limit_s: int | None) -> str | None:
    if limit_s is None:
        return None
    return exact_duration(limit_s) if limit_s else "none"


def _describe_limits(group: FarmRequest) -> str:
    cap = group.max_concurrent_tasks
    parts = [f"at most {counted(cap, 'task')} at once" if cap else "no cap on tasks"]
    if group.max_attempts is not None:
        parts.append(counted(group.max_attempts, "attempt"))
    if group.retry_delay_seconds is not None:
        parts.append(f"retries after {group.retry_delay_seconds}s")
    if group.failure_limit is not None:
        parts.append(f"failure limit {group.failure_limit}")
    limits = {"timeout": group.timeout_seconds, "stall timeout": group.stall_timeout_seconds}
    for name, limit_s in limits.items():
        if limit_s is not None:
            parts.append(f"{name} {exact_duration(limit_s)}" if limit_s else f"no {name}")
    return ", ".join(parts)


def _at_least(least: int) -> _Callback:
    numbers = click.IntRange(least, LARGEST_INTEGER)
    return lambda context, option, text: numbers.convert(text, option, context)


def _inherited_option(
    *names: str, metavar: str, read: _Callback, help_text: str
) -> Callable[[Command], Command]:
    def callback(context: click.Context, option: click.Parameter, text: str | None) -> object:
        if text is None:
            return None
        return CLEARED if text.strip().lower() == "inherit" else read(context, option, text)

    return click.option(*names, metavar=f"{metavar}|inherit", callback=callback, help=help_text)


def _shared_options(command: Command) -> Command:
    options: list[Callable[[Command], Command]] = [
        click.option(
            "--max-tasks",
            "max_concurrent_tasks",
            type=click.IntRange(min=0),
            metavar="N",
            help="How many tasks may run at once; 0 for no cap.",
        ),
        _inherited_option(
            "--max-attempts", metavar="N", read=_at_least(1), help_text="How often a task may fail."
        ),
        _inherited_option(
            "--retry-delay",
            "retry_delay_seconds",
            metavar="DURATION",
            read=whole_seconds,
            help_text="The pause before a failed task is tried again.",
        ),
        _inherited_option(
            "--failure-limit",
            metavar="N",
            read=_at_least(0),
            help_text="Failed attempts after which a job pauses itself; 0 for never.",
        ),
        _inherited_option(
            "--timeout",
            "timeout_seconds",
            metavar="DURATION",
            read=whole_seconds,
            help_text="Fail a task that runs for longer than this; 0 for no limit.",
        ),
        _inherited_option(
            "--stall-timeout",
            "stall_timeout_seconds",
            metavar="DURATION",
            read=whole_seconds,
            help_text="Fail a task that prints nothing for this long; 0 for no limit.",
        ),
        click.option("--description", metavar="TEXT", help="A note for people."),
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def _consequences_of_removing(client: "Client", queues: list[Queue]) -> list[str]:
    worker_counts = Counter(worker.queue_id for worker in client.workers())
    lines = []
    for queue in queues:
        ended = sum(client.queues.job_count(queue.id, it) for it in JobStatus if it.is_terminal)
        if queue.id == DEFAULT_ID or client.queues.job_count(queue.id) > ended:
            return []  # the server will refuse, and say why
        lines += consequences.of_deleting_queue(queue.name, ended, worker_counts[queue.id])
    return lines


_farms = CatalogCommands[Farm](
    catalog=lambda client: client.farms,
    request=FarmRequest,
    required_options={},
    columns=[Column("NAME", shrinks=True), *_SHARED_COLUMNS, Column("ID", optional=True)],
    rows=lambda _, farms: [(farm.name, *_shared_cells(farm), farm.id) for farm in farms],
    describe=_describe_limits,
    consequences_of_removal=lambda client, farm: _consequences_of_removing(
        client, [queue for queue in client.queues.all() if queue.farm_id == farm.id]
    ),
    when_empty="No farms yet. `sqi farms set NAME` defines one.",
    command="sqi farms",
    example_name="features",
)

farms = _farms.group(
    "farms",
    """List or change the farms, which group queues and workers.

    One server holds any number of farms, and `default` always exists. Changes need an admin token.

    \b
    Examples:
      sqi farms
      sqi farms set features --max-tasks 200
    """,
)


@farms.command("set")
@click.argument("name")
@_shared_options
def set_farm(name: str, as_json: bool, **options: object) -> None:
    """Create a farm, or change one. What you leave out stays as it was.

    Its queues inherit the retry settings and time limits. It inherits the server's retry settings.

    \b
    Examples:
      sqi farms set features --max-tasks 200 --max-attempts 5
      sqi farms set features --max-attempts inherit
    """
    _farms.set(name, as_json, **options)


def _queue_rows(client: "Client", queues: list[Queue]) -> Iterator[Sequence[object]]:
    farms_by_id = {farm.id: farm for farm in client.farms.all()}
    for queue in queues:
        farm = farms_by_id.get(queue.farm_id)
        yield (
            wording.queue_name(queue, farm) if farm else queue.name,
            "paused" if queue.paused else "active",
            queue.priority,
            queue.running_task_count,
            *_shared_cells(queue),
            queue.max_priority,
            ", ".join(queue.allowed_submitters or ()),
            ", ".join(file.source for file in queue.environments or ()),
            queue.id,
        )


def _describe_queue(queue: Queue) -> str:
    parts = [f"priority {queue.priority}", _describe_limits(queue)]
    if queue.max_priority is not None:
        parts.append(f"submitters give at most priority {queue.max_priority}")
    if queue.allowed_submitters:
        parts.append(f"only for {some_of(queue.allowed_submitters, 10)}")
    if queue.environments:
        parts.append(counted(len(queue.environments), "environment"))
    return ", ".join([*parts, "paused"] if queue.paused else parts)


def _identify_queue(client: "Client", typed: str) -> dict[str, str]:
    farm, slash, name = typed.strip().rpartition("/")
    return {"name": name, "farm_id": client.farms.find(farm).id} if slash else {"name": name}


_queues = CatalogCommands[Queue](
    catalog=lambda client: client.queues,
    request=QueueRequest,
    required_options={},
    columns=[
        Column("NAME", shrinks=True),
        Column("STATUS"),
        Column("PRIORITY", right=True),
        Column("RUNNING", right=True),
        *_SHARED_COLUMNS,
        Column("MAX PRIORITY", right=True, optional=True),
        Column("ONLY FOR", shrinks=True, optional=True),
        Column("ENVIRONMENTS", shrinks=True, optional=True),
        Column("ID", optional=True),
    ],
    rows=_queue_rows,
    describe=_describe_queue,
    identify=_identify_queue,
    consequences_of_removal=lambda client, queue: _consequences_of_removing(client, [queue]),
    when_empty="No queues yet. `sqi queues set NAME` defines one.",
    command="sqi queues",
    example_name="previews",
)

queues = _queues.group(
    "queues",
    """List or change the queues that jobs are sent to.

    A queue outside the default farm is named FARM/NAME. Changes need an admin token.

    \b
    Examples:
      sqi queues
      sqi queues set previews --priority 10 --max-tasks 4
      sqi queues pause features/finals
    """,
)

_names_argument = click.argument("names", metavar="[FARM/]NAME...", nargs=-1, required=True)


def _read_max_priority(context: click.Context, option: click.Parameter, text: str | None) -> object:
    if text is None:
        return None
    return CLEARED if text.strip().lower() == "none" else _at_least(1)(context, option, text)


@queues.command("set")
@click.argument("name", metavar="[FARM/]NAME")
@click.option("--priority", type=int, metavar="N", help="Higher goes first. Default: 0.")
@click.option(
    "--max-priority",
    metavar="N|none",
    callback=_read_max_priority,
    help="The highest priority that a submitter may give a job in it.",
)
@click.option(
    "--allow",
    "allowed",
    multiple=True,
    metavar="NAME",
    help="A token's name that may submit to it. Repeatable; replaces the present ones.",
)
@click.option("--allow-everyone", is_flag=True, help="Let every submitter use it again.")
@click.option(
    "--environment",
    "paths",
    type=click.Path(path_type=Path),
    multiple=True,
    metavar="FILE",
    help="An environment template for its new jobs. Repeatable; replaces the present ones.",
)
@click.option("--no-environments", is_flag=True, help="Remove its environments.")
@_shared_options
def set_queue(
    name: str,
    allowed: tuple[str, ...],
    allow_everyone: bool,
    paths: tuple[Path, ...],
    no_environments: bool,
    as_json: bool,
    **options: object,
) -> None:
    """Create a queue, or change one. What you leave out stays as it was.

    Its jobs inherit the retry settings and time limits, and it inherits its farm's. A new time
    limit also holds for tasks that run.

    \b
    Examples:
      sqi queues set previews --priority 10 --max-tasks 4
      sqi queues set features/finals --environment ocio.yaml --failure-limit 20
      sqi queues set overnight --timeout 2h --stall-timeout 20m
      sqi queues set rush --max-priority 60 --allow ann --allow bob
    """
    from sqi.documents import read_text

    if paths and no_environments:
        raise click.UsageError("Give either --environment or --no-environments.")
    if allowed and allow_everyone:
        raise click.UsageError("Give either --allow or --allow-everyone.")
    if allowed or allow_everyone:
        options["allowed_submitters"] = list(dict.fromkeys(allowed))
    files = [TemplateFile(template=read_text(path), source=path.name) for path in paths]
    _queues.set(name, as_json, environments=files if files or no_environments else None, **options)


@queues.command()
@_names_argument
def pause(names: tuple[str, ...]) -> None:
    """Start no more tasks from queues. They still accept jobs.

    \b
    Example:
      sqi queues pause previews
    """
    _set_paused(names, paused=True)


@queues.command()
@_names_argument
def resume(names: tuple[str, ...]) -> None:
    """Start tasks from paused queues again.

    \b
    Example:
      sqi queues resume previews
    """
    _set_paused(names, paused=False)


def _set_paused(names: Sequence[str], *, paused: bool) -> None:
    catalog = connect().queues

    def change(queue: Queue) -> str:
        if queue.paused == paused:
            return f"Queue {queue.name} {'is paused already' if paused else 'was not paused'}."
        catalog.update(queue.id, replace(queue, paused=paused))
        return f"{'Paused' if paused else 'Resumed'} queue {queue.name}."

    apply_to_each(names, catalog.find, change)
