"""A job's options. Each is declared here, and nowhere else, with its bounds and its help.

The flags of `sqi submit`, the REST API's inputs, the form's reader and the store's columns are all
made from `OPTIONS`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

MAX_LIST_ITEMS = 1000


class Option(NamedTuple):
    name: str
    kind: type  # bool, int, str, or tuple for several texts
    annotation: Any
    default: Any
    help: str
    metavar: str
    least: int  # of an int
    is_editable: bool  # after submission


def _option(
    kind: type,
    default: Any,
    help: str,
    *,
    metavar: str = "N",
    least: int = 0,
    editable: bool = True,
) -> Any:
    facts = {"kind": kind, "help": help, "metavar": metavar, "least": least}
    return field(default=default, metadata=facts | {"is_editable": editable})


@dataclass(frozen=True, slots=True, kw_only=True)
class JobOptions:
    """A retry setting of None is inherited: from the queue, the farm, then the server."""

    depends_on: tuple[str, ...] = _option(
        tuple, (), "Start only once that job has completed.", metavar="JOB", editable=False
    )
    priority: int = _option(int, 50, "Higher goes first. Default: 50.", least=1)
    project: str | None = _option(
        str, None, "A label to find the job by.", metavar="NAME", editable=False
    )
    max_attempts: int | None = _option(
        int, None, "How often a task may fail before it is given up. Default: 3.", least=1
    )
    retry_delay_seconds: int | None = _option(
        int, None, "The pause before a failed task is tried again. Default: 5s."
    )
    failure_limit: int | None = _option(
        int, None, "Pause the job after this many failed attempts; 0 for never."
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


@dataclass(frozen=True, slots=True, kw_only=True)
class JobPatch:
    """A change to a job that has been submitted. What it leaves out stays as it is."""

    options: Mapping[str, Any] = field(default_factory=dict)  # new values, by name
    paused: bool | None = None

    @classmethod
    def from_fields(cls, values: Mapping[str, Any]) -> Self:
        """From the fields of `PATCH /jobs/{id}`."""
        action = values.get("action")
        paused = None if action is None else action == "pause"
        return cls(options=_option_values(values), paused=paused)

    def to_fields(self) -> dict[str, Any]:
        action = {} if self.paused is None else {"action": "pause" if self.paused else "resume"}
        return {**self.options, **action}

    def apply_to(self, options: JobOptions) -> JobOptions:
        return replace(options, **self.options)


def _option_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        it.name: tuple(value) if it.kind is tuple else value
        for it in OPTIONS
        if (value := values.get(it.name)) is not None
    }
