"""`sqi usage`."""

import sys

import click

from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import Column, note, print_json, print_table, say
from sqi.model.usage import wording
from sqi.model.usage.query import DEFAULT_KEYS, DEFAULT_SINCE, KEYS, parse_keys
from sqi.protocol.usage import FIGURES, UsageReport, UsageRow


@click.command()
@click.option(
    "--since",
    default=DEFAULT_SINCE,
    metavar="WHEN",
    help="A duration such as 1h, a date such as 2027-03-01, today, yesterday or all. "
    f"Default: {DEFAULT_SINCE}.",
)
@click.option(
    "--until", default="now", metavar="WHEN", help="Likewise; a day is included. Default: now."
)
@click.option(
    "--by",
    multiple=True,
    metavar="KEY,...",
    help=f"Group by any of {', '.join(KEYS)}. Default: {','.join(DEFAULT_KEYS)}.",
)
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for spreadsheets.")
@click.argument("more_keys", nargs=-1, metavar="")  # as the shell splits `--by project, owner`
def usage(
    since: str,
    until: str,
    by: tuple[str, ...],
    as_json: bool,
    as_csv: bool,
    more_keys: tuple[str, ...],
) -> None:
    """Show core-hours used and reserved, GPU-hours, and the share lost to failures.

    An attempt counts once it has ended, and still after its job is deleted. Days are those of the
    server's time zone.

    \b
    Examples:
      sqi usage
      sqi usage --since 1h --by worker
      sqi usage --since 2027-03-01 --until 2027-03-31 --by project,day --csv > march.csv
    """
    if as_json and as_csv:
        raise click.UsageError("Give only one of --json and --csv.")
    if more_keys and not by:
        raise click.UsageError(
            f"{more_keys[0]!r} follows no option. Write it as in --since 7d --by project,owner."
        )
    keys = parse_keys((*by, *more_keys))
    report = connect().usage(since=since, until=until, by=keys)
    if as_json:
        print_json([{name: getattr(it, name) for name in keys + FIGURES} for it in report.items])
    elif as_csv:
        _print_csv(report.to_csv())
    else:
        _print_report(report)


def _print_csv(text: str) -> None:
    if sys.stdout.isatty():
        for line in text.removesuffix("\r\n").split("\r\n"):
            say(line)
    else:
        click.echo(text.encode(), nl=False)  # UTF-8 and the same line ends, on any system


def _print_report(report: UsageReport) -> None:
    when = wording.describe_time(report.since, report.until, report.time_zone)
    if not report.items:
        note(f"No usage {when}. An attempt counts once it has ended.")
        return
    note(f"Usage {when}")
    columns = [
        *(Column(key.upper(), shrinks=True) for key in report.by),
        Column("CORE-H USED", right=True),
        Column("RESERVED", right=True),
        Column("BUSY", right=True, optional=True),
        Column("GPU-H", right=True),
        Column("LOST", right=True),
        Column("UNMEASURED", right=True, optional=True),
        Column("ATTEMPTS", right=True, optional=True),
    ]
    rows = [
        [*(wording.label(key, getattr(it, key)) for key in report.by), *_figures(it)]
        for it in report.items
    ]
    if len(rows) > 1:
        rows.append(["total", *[""] * (len(report.by) - 1), *_figures(report.total)])
    print_table(columns, rows)
    if report.total.unmeasured_core_seconds:
        note(wording.describe_unmeasured(report.total.unmeasured_core_seconds))


def _figures(row: UsageRow) -> list[str]:
    return [
        wording.hours(row.cpu_seconds),
        wording.hours(row.reserved_core_seconds),
        wording.percent(row.used_share),
        wording.hours(row.gpu_seconds),
        wording.percent(row.lost_share),
        wording.hours(row.unmeasured_core_seconds) if row.unmeasured_core_seconds else "",
        f"{row.attempts:,}",
    ]
