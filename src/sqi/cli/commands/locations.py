"""`sqi locations`, for storage, and `sqi locations compute`."""

from contextlib import suppress

import click

from sqi.cli.catalogs import CatalogCommands
from sqi.cli.options import connect, json_option
from sqi.cli.terminal import Column
from sqi.errors import NotFoundError
from sqi.model.sentences import counted
from sqi.protocol.catalog import (
    ComputeLocation,
    ComputeLocationRequest,
    StorageLocation,
    StorageLocationRequest,
)

_description_option = click.option("--description", metavar="TEXT", help="A note for people.")

_storage = CatalogCommands[StorageLocation](
    catalog=lambda client: client.storage_locations,
    request=StorageLocationRequest,
    required_options={"roots": "--root"},
    columns=[
        Column("STORAGE", shrinks=True),
        Column("SEEN FROM", shrinks=True),
        Column("ROOT", shrinks=True),
        Column("DESCRIPTION", shrinks=True, spare=True),
    ],
    rows=lambda _, locations: [
        (location.name, place, root, location.description)
        for location in locations
        for place, root in sorted(location.roots.items()) or [("", "")]
    ],
    describe=lambda location: (
        ", ".join(f"{place}={root}" for place, root in location.roots.items()) or "no roots"
    ),
    when_empty="No storage locations yet. `sqi locations set NAME --root PLACE=PATH` defines one.",
    command="sqi locations",
    example_name="projects",
)

locations = _storage.group(
    "storage locations",
    """List or change the storage locations, which map paths.

    A storage location is one shared folder, with its path as seen from each place.
    Changes need an admin token.

    \b
    Examples:
      sqi locations
      sqi locations set projects --root default=/mnt/proj --root 'windows=Z:\\proj'
      sqi locations compute
    """,
)


@locations.command("set")
@click.argument("name")
@click.option(
    "--root",
    "entries",
    multiple=True,
    metavar="PLACE=PATH",
    help="Its path for a compute location, a system or `default`. PLACE= removes it. Repeatable.",
)
@_description_option
@json_option
def set_storage(
    name: str, entries: tuple[str, ...], description: str | None, as_json: bool
) -> None:
    """Create a storage location, or change one. Roots that you leave out stay.

    \b
    Examples:
      sqi locations set projects --root default=/mnt/proj --root 'windows=Z:\\proj'
      sqi locations set projects --root windows=
    """
    given = [entry.partition("=") for entry in entries]
    for entry, (place, equals, _) in zip(entries, given, strict=True):
        if not (place.strip() and equals):
            raise click.UsageError(f"{entry!r} is not PLACE=PATH. Write --root default=/mnt/proj.")
    roots: dict[str, str] = {}
    with suppress(NotFoundError):
        roots = connect().storage_locations.find(name).roots
    for place, _, path in given:
        roots = {key: root for key, root in roots.items() if key.lower() != place.strip().lower()}
        if path:
            roots[place.strip()] = path
    _storage.set(name, as_json, roots=roots if given else None, description=description)


_compute = CatalogCommands[ComputeLocation](
    catalog=lambda client: client.compute_locations,
    request=ComputeLocationRequest,
    required_options={},
    columns=[
        Column("NAME", shrinks=True),
        Column("WORKERS", right=True),
        Column("DESCRIPTION", shrinks=True, spare=True),
    ],
    rows=lambda _, locations: [(it.name, it.worker_count, it.description) for it in locations],
    describe=lambda location: f"{counted(location.worker_count, 'worker')} online",
    when_empty="No compute locations yet. `sqi locations compute set NAME` defines one.",
    command="sqi locations compute",
    example_name="annex",
)

compute = _compute.group(
    "compute locations",
    """List or change the compute locations, where workers stand.

    A worker names its own in the setting worker.compute_location.

    \b
    Examples:
      sqi locations compute
      sqi locations compute set annex --description 'The second floor'
    """,
)
locations.add_command(compute)


@compute.command("set")
@click.argument("name")
@_description_option
@json_option
def set_compute(name: str, description: str | None, as_json: bool) -> None:
    """Create a compute location, or change its description.

    \b
    Example:
      sqi locations compute set annex --description 'The second floor'
    """
    _compute.set(name, as_json, description=description)
