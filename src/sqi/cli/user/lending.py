"""The options of `sqi workers set`."""

from collections.abc import Callable
from dataclasses import fields, replace
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from sqi.cli.common.options import whole_seconds
from sqi.model.lending.schedule import read_schedule, split_entries
from sqi.model.lending.terms import OnReturn, describe_terms
from sqi.protocol.api import Lending, Worker

if TYPE_CHECKING:
    from sqi.client import Client


def lending_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets those that are given as one `terms`."""

    @click.option(
        "--schedule",
        multiple=True,
        metavar="HOURS",
        help="For set: when it renders, by its own clock. '' for no hours. Repeatable.",
    )
    @click.option(
        "--idle-after",
        metavar="TIME",
        callback=whole_seconds,
        help="For set: also render once nobody has touched it for so long. 0 for never.",
    )
    @click.option(
        "--on-return",
        type=click.Choice([it.value for it in OnReturn], case_sensitive=False),
        help="For set: what becomes of running tasks when it is needed again.",
    )
    @click.option("--unset", is_flag=True, help="For set: go back to the worker's own settings.")
    @wraps(command)
    def with_terms(
        schedule: tuple[str, ...],
        idle_after: int | None,
        on_return: str | None,
        unset: bool,
        **rest: Any,
    ) -> None:
        terms: dict[str, Any] = dict.fromkeys(it.name for it in fields(Lending)) if unset else {}
        if schedule:
            try:
                terms["schedule"] = [entry for it in schedule for entry in split_entries(it)]
                read_schedule(terms["schedule"])
            except ValueError as error:
                raise click.BadParameter(str(error), param_hint="--schedule") from None
        if idle_after is not None:
            terms["idle_after_seconds"] = idle_after
        if on_return:
            terms["on_return"] = OnReturn(on_return)
        command(terms=terms, **rest)

    return with_terms


def lend(client: "Client", terms: dict[str, Any], worker: Worker) -> str:
    changed = client.lend_worker(worker.id, replace(worker.lending_by_admin, **terms))
    return (
        f"{worker.name}: {describe_lending(changed) if changed.lending else 'renders at any time'}."
    )


def describe_lending(worker: Worker) -> str:
    by_admin = " (set on the server)" * (worker.lending_by_admin != Lending())
    return describe_terms(worker.lending or Lending()) + by_admin
