"""A job's options. Each is declared here, and nowhere else, with its bounds and its help.

The flags of `sqi submit`, the REST API's inputs, the form's reader and the store's columns are all
made from `OPTIONS`.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

from sqi.errors import InputError

MAX_LIST_ITEMS = 1000
MAX_TASKS_PER_WORKER = 256
AUTO = "auto"


class Option(NamedTuple):
    name: str
    kind: type  # bool, int, str, or tuple for several texts
    annotation: Any
    default: Any
    help: str
    metavar: str
    least: int  # of an int
    # Of a text with rules of its own. It gives the usual spelling, or a ValueError with the fix.
    read: Callable[[object], str] | None

    def checked(self, value: Any) -> Any:
        """A value as `JobOptions` holds it."""
        if self.read is None:
            return tuple(value) if self.kind is tuple else value
        try:
            return self.read(value)
        except ValueError as error:
            raise InputError(f"{self.name}: {error}") from None


def _option(
    kind: type,
    default: Any,
    help: str,
    *,
    metavar: str = "N",
    least: int = 0,
    read: Callable[[object], str] | None = None,
) -> Any:
    facts = {"kind": kind, "help": help, "metavar": metavar, "least": least, "read": read}
    return field(default=default, metadata=facts)


def _read_tasks_per_worker(value: object) -> str:
    text = str(value).strip().lower()
    if text == AUTO:
        return text
    if re.fullmatch("[0-9]{1,9}", text) and 1 <= int(text) <= MAX_TASKS_PER_WORKER:
        return str(int(text))
    raise ValueError(
        f"{str(value)[:40]!r} will not do; "
        f"write a whole number from 1 to {MAX_TASKS_PER_WORKER}, or {AUTO}"
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class JobOptions:
    """A retry setting or time limit of None is inherited: from the queue, then the farm."""

    depends_on: tuple[str, ...] = _option(
        tuple, (), "Start only once that job has completed.", metavar="JOB"
    )
    depends_on_frames: tuple[str, ...] = _option(
        tuple,
        (),
        "Start each frame once that job has rendered it. 'JOB -1 1' also awaits its neighbours.",
        metavar="JOB",
    )
    priority: int = _option(int, 50, "Higher goes first. Default: 50.", least=1)
    project: str | None = _option(str, None, "A label to find the job by.", metavar="NAME")
    max_attempts: int | None = _option(
        int, None, "How often a task may fail before it is given up. Default: 3.", least=1
    )
    retry_delay_seconds: int | None = _option(
        int, None, "The pause before a failed task is tried again. Default: 5s."
    )
    failure_limit: int | None = _option(
        int, None, "Pause the job after this many failed attempts; 0 for never."
    )
    timeout_seconds: int | None = _option(
        int, None, "Fail a task that runs for longer than this; 0 for no limit."
    )
    stall_timeout_seconds: int | None = _option(
        int, None, "Fail a task that prints nothing for this long; 0 for no limit."
    )
    scout: int | None = _option(
        int, None, "Render this many frames first, spread evenly from the first to the last."
    )
    hold: bool = _option(bool, False, "Pause after the scout frames, until the job is resumed.")
    max_workers: int | None = _option(
        int, None, "Run on at most this many workers at a time; 0 for no limit."
    )
    tasks_per_worker: str | None = _option(
        str,
        None,
        "Share a worker among this many tasks that would each take all of it. "
        "'auto' chooses from the CPU and memory that they are measured to use.",
        metavar="N|auto",
        read=_read_tasks_per_worker,
    )
    exclude: tuple[str, ...] = _option(
        tuple, (), "Never run on a worker of this name, in which * is any text.", metavar="WORKER"
    )
    only: tuple[str, ...] = _option(
        tuple, (), "Run only on workers of this name, in which * is any text.", metavar="WORKER"
    )

    @classmethod
    def from_fields(cls, values: Mapping[str, Any]) -> Self:
        """From flat fields, among which there may be others. None means the default."""
        return cls(**_option_values(values))

    def to_fields(self) -> dict[str, Any]:
        """Every option, with lists as JSON has them."""
        return {
            it.name: list(getattr(self, it.name)) if it.kind is tuple else getattr(self, it.name)
            for it in OPTIONS
        }

    def given_fields(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        values = self.to_fields()
        return {it.name: values[it.name] for it in OPTIONS if getattr(self, it.name) != it.default}


OPTIONS = tuple(
    Option(name=it.name, annotation=it.type, default=it.default, **it.metadata)
    for it in fields(JobOptions)
)


def option_named(typed: str) -> Option | None:
    """By its field's name or its flag."""
    wanted = typed.strip().lstrip("-").lower().replace("-", "_").removesuffix("_seconds")
    return next((it for it in OPTIONS if it.name.removesuffix("_seconds") == wanted), None)


@dataclass(frozen=True, slots=True, kw_only=True)
class JobPatch:
    """A change to a job that has been submitted. What it leaves out stays as it is."""

    options: Mapping[str, Any] = field(default_factory=dict)  # new values, by name
    unset: tuple[str, ...] = ()  # options that go back to their defaults
    paused: bool | None = None
    name: str | None = None
    queue_id: str | None = None  # an id or a name
    parameters: Mapping[str, str] = field(default_factory=dict)
    add_frames: str | None = None

    @classmethod
    def from_fields(cls, values: Mapping[str, Any]) -> Self:
        """From the fields of `PATCH /jobs/{id}`."""
        action = values.get("action")
        return cls(
            options=_option_values(values),
            unset=tuple(values.get("unset") or ()),
            paused=None if action is None else action == "pause",
            name=values.get("name"),
            queue_id=values.get("queue_id"),
            parameters=values.get("parameters") or {},
            add_frames=values.get("add_frames"),
        )

    def to_fields(self) -> dict[str, Any]:
        others = {
            "unset": self.unset or None,
            "action": None if self.paused is None else "pause" if self.paused else "resume",
            "name": self.name,
            "queue_id": self.queue_id,
            "parameters": dict(self.parameters) or None,
            "add_frames": self.add_frames,
        }
        return {**self.options, **{name: it for name, it in others.items() if it is not None}}

    def apply_to(self, options: JobOptions) -> JobOptions:
        defaults = {it.name: it.default for it in OPTIONS if it.name in self.unset}
        return replace(options, **(defaults | dict(self.options)))


def _option_values(values: Mapping[str, Any]) -> dict[str, Any]:
    given = ((it, values.get(it.name)) for it in OPTIONS)
    return {it.name: it.checked(value) for it, value in given if value is not None}
