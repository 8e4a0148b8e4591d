"""`sqi pools`."""

import click

from sqi.cli.common.options import json_option
from sqi.cli.common.terminal import Column
from sqi.cli.user.catalogs import CatalogCommands
from sqi.formatting import counted
from sqi.model.states import PoolCounting
from sqi.protocol.catalog import UsagePool, UsagePoolRequest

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
    when_empty="No usage pools yet. `sqi pools set NAME --seats N` defines one.",
    command="sqi pools",
    example_name="arnold",
)

pools = _commands.group(
    "usage pools",
    """List or change the usage pools, which limit licences.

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
