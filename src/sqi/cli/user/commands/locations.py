"""`sqi locations`, for storage, and `sqi locations compute`."""

from contextlib import suppress
from difflib import get_close_matches

import click

from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import Column, warn
from sqi.cli.user.catalogs import CatalogCommands
from sqi.errors import NotFoundError
from sqi.formatting import counted
from sqi.model.paths import SYSTEMS, ambiguous_roots, form_of
from sqi.protocol.catalog import (
    ComputeLocation,
    ComputeLocationRequest,
    StorageLocation,
    StorageLocationRequest,
)

_KNOWN_PLACES = (*SYSTEMS, "darwin", "default")

_description_option = click.option("--description", metavar="TEXT", help="A note for people.")

_storage = CatalogCommands[StorageLocation](
    catalog=lambda client: client.storage_locations,
    request=StorageLocationRequest,
    required_options={"roots": "--root"},
    columns=[
        Column("STORAGE", shrinks=True),
        Column("SEEN FROM", shrinks=True),
        Column("ROOT", shrinks=True),
        Column("DESCRIPTION", shrinks=True, optional=True),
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
    for entry, (place, equals, path) in zip(entries, given, strict=True):
        if not (place.strip() and equals):
            raise click.UsageError(f"{entry!r} is not PLACE=PATH. Write --root default=/mnt/proj.")
        if path and not form_of(path) and "://" not in path:
            raise click.UsageError(
                f"--root {entry}: the path is relative, so it would never map. Start it with /, "
                "a drive or \\\\host, and put backslashes in quotes: --root 'windows=Z:\\proj'."
            )
    client = connect()
    roots: dict[str, str] = {}
    with suppress(NotFoundError):
        existing = client.storage_locations.find(name)
        name, roots = existing.name, existing.roots
    for place, _, path in given:
        roots = {key: root for key, root in roots.items() if key.lower() != place.strip().lower()}
        if path:
            roots[place.strip()] = path
    _storage.set(name, as_json, roots=roots if given else None, description=description)
    compute_names = {it.name.lower() for it in client.compute_locations.all()}
    for place in (place.strip() for place, _, path in given if path):
        if place.lower() not in compute_names and (meant := _misspelt_place(place)):
            warn(
                f"{place!r} is no system or compute location. If you meant {meant}, "
                f"run this again with --root {place}= --root {meant}=PATH"
            )
    everything = {it.name: it.roots for it in client.storage_locations.all()}
    for names, root in ambiguous_roots(everything).items():
        if name.strip() in names:
            warn(
                f"storage locations {' and '.join(names)} map {root} to different places, so "
                "tasks with a path under it will fail. Keep that root in only one of them"
            )


def _misspelt_place(place: str) -> str | None:
    close = get_close_matches(place.lower(), _KNOWN_PLACES, n=1, cutoff=0.75)
    return close[0] if close and close[0] != place.lower() else None


_compute = CatalogCommands[ComputeLocation](
    catalog=lambda client: client.compute_locations,
    request=ComputeLocationRequest,
    required_options={},
    columns=[
        Column("NAME", shrinks=True),
        Column("WORKERS", right=True),
        Column("DESCRIPTION", shrinks=True, optional=True),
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
