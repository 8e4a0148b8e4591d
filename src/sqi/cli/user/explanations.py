"""The server's reasons for a wait, laid out for reading."""

import sys
import textwrap
from collections.abc import Iterable

import click

from sqi.cli.common.terminal import Column, format_table, paint, say, terminal_width
from sqi.formatting import counted
from sqi.model.states import Verdict
from sqi.protocol.api import Reason, StepExplanation

_INDENT = "  "


def blocking_reasons(step: StepExplanation) -> list[Reason]:
    """Why the step cannot start until somebody acts; empty if it only has to wait."""
    if step.verdict is Verdict.UNMATCHED:
        return step.reasons
    return [reason for reason in step.reasons if reason.needs_action]


def is_blocked(step: StepExplanation) -> bool:
    return step.verdict is Verdict.UNMATCHED or bool(blocking_reasons(step))


def describe_fit(step: StepExplanation) -> str:
    if not step.worker_count:
        has_fleet = any(it.kind.startswith("fleet_") for it in step.reasons)
        return "no worker runs just now" if has_fleet else "the farm has no workers"
    verb = "fits" if step.fitting_worker_count == 1 else "fit"
    fit = f"{step.fitting_worker_count:,} of {counted(step.worker_count, 'worker')} {verb}"
    if step.available_worker_count == step.fitting_worker_count:
        return fit
    return f"{fit}, {step.available_worker_count:,} available"


def print_step(step: StepExplanation, summary: str, *, with_funnel: bool = True) -> None:
    say()
    click.echo(paint(f"Step {step.name}: {summary}", "yellow" if is_blocked(step) else None))
    with_funnel = with_funnel and bool(step.funnel and step.worker_count)
    repeats = ("requirement", "origin") if with_funnel else ()  # of what the funnel says
    _print_items(it.message for it in step.reasons if it.kind not in repeats)
    if with_funnel:
        say()
        _print_funnel(step)


def print_waiting_steps(steps: Iterable[StepExplanation], *, with_funnel: bool) -> None:
    for step in steps:
        if step.verdict is not Verdict.NONE:
            tasks = counted(step.waiting_task_count, "task")
            print_step(step, f"{tasks} waiting; {describe_fit(step)}", with_funnel=with_funnel)
        elif step.reasons:  # such as a slow task
            print_step(step, "no task waits", with_funnel=False)


def _print_items(messages: Iterable[str]) -> None:
    """Wrapped on a terminal; in a pipe each reason is one line."""
    width = terminal_width() or sys.maxsize
    for message in messages:
        for line in textwrap.wrap(
            message,
            width,
            initial_indent=f"{_INDENT}- ",
            subsequent_indent=2 * _INDENT,
            break_long_words=False,
            break_on_hyphens=False,
        ):
            say(line)


def _print_funnel(step: StepExplanation) -> None:
    columns = [
        Column("REQUIREMENT", shrinks=True),
        Column("RULES OUT", right=True),
        Column("WORKERS LEFT", right=True),
    ]
    rows = [(stage.requirement, stage.ruled_out, stage.remaining) for stage in step.funnel]
    for line in format_table(columns, rows, terminal_width(less=len(_INDENT))):
        click.echo(_INDENT + line)
    if origins := [it for it in step.funnel if it.origin]:
        say()
        _print_items(f"{it.requirement} is required because {it.origin}" for it in origins)
