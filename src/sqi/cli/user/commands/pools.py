"""`sqi pools`."""

import click

from sqi.cli.common.options import json_option
from sqi.cli.common.terminal import Column, print_heading, print_table
from sqi.cli.user import wording
from sqi.cli.user.catalogs import CatalogCommands
from sqi.formatting import counted, some_of
from sqi.model.states import PoolCounting
from sqi.protocol import consequences
from sqi.protocol.catalog import UsagePool, UsagePoolRequest


def _print_holders(pools: list[UsagePool]) -> None:
    columns = [
        Column("POOL", shrinks=True),
        Column("SEATS", right=True),
        Column("JOB"),
        Column("NAME", shrinks=True),
        Column("OWNER", shrinks=True),
        Column("WORKERS", shrinks=True),
    ]
    rows = [
        (
            pool.name,
            it.seats,
            wording.short_id(it.job_id),
            it.job_name,
            it.owner,
            some_of(sorted(it.workers.values())),
        )
        for pool in pools
        for it in pool.holders
    ]
    if rows:
        print_heading("Seats in use")
        print_table(columns, rows)


_commands = CatalogCommands[UsagePool](
    catalog=lambda client: client.usage_pools,
    request=UsagePoolRequest,
    required_options={"max_concurrent": "--seats"},
    columns=[
        Column("NAME", shrinks=True),
        Column("SEATS", right=True),
        Column("PER"),
        Column("IN USE", right=True),
        Column("FREE", right=True),
        Column("SERVER", shrinks=True, optional=True),
    ],
    rows=lambda _, pools: [
        (it.name, it.max_concurrent, it.counted_per, it.in_use, it.available, it.server_hint)
        for it in pools
    ],
    describe=lambda pool: f"{counted(pool.max_concurrent, 'seat')}, counted per {pool.counted_per}",
    print_below_table=_print_holders,
    consequences_of_removal=lambda _, pool: consequences.of_deleting_pool(
        pool, pool.waiting_job_count
    ),
    when_empty="No usage pools yet. `sqi pools set NAME --seats N` defines one.",
    command="sqi pools",
    example_name="arnold",
)

pools = _commands.group(
    "usage pools",
    """List the usage pools, which limit licences, and who holds their seats; or change them.

    A step takes a seat by requiring amount.worker.usagepool.NAME. Changes need an admin token.

    \b
    Examples:
      sqi pools
      sqi pools set arnold --seats 20 --per host
    """,
)


@pools.command("set")
@click.argument("name")
@click.option(
    "--seats",
    "max_concurrent",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many may be in use at once.",
)
@click.option(
    "--per",
    "counted_per",
    type=click.Choice([counting.value for counting in PoolCounting]),
    help="With host, all tasks on one worker share their seats. Default: task.",
)
@click.option("--server-hint", metavar="TEXT", help="A note of where the licence server is.")
@json_option
def set_pool(name: str, as_json: bool, **options: object) -> None:
    """Create a pool, or change one. What you leave out stays as it was.

    \b
    Example:
      sqi pools set arnold --seats 20 --per host
    """
    _commands.set(name, as_json, **options)
