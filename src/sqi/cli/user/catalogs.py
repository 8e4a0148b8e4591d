"""Listing, setting and removing the named things that an admin defines, such as usage pools."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import click

from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import Column, note, print_json, print_table, say
from sqi.cli.user.batches import apply_to_each
from sqi.cli.user.consequences import warn_of
from sqi.errors import NotFoundError

if TYPE_CHECKING:
    from sqi.client import Client
    from sqi.client.catalog import Catalog

Item = TypeVar("Item")

# An option's value that empties its field, where None means that the option was not given.
CLEARED = object()


@dataclass(frozen=True, kw_only=True)
class CatalogCommands(Generic[Item]):
    """The commands for one kind of item. Its module adds `set`, with that kind's options."""

    catalog: Callable[["Client"], "Catalog[Any, Any]"]
    request: Callable[..., object]
    required_options: Mapping[str, str]  # by field: the option that a new one must be given
    columns: Sequence[Column]
    rows: Callable[["Client", list[Item]], Iterable[Sequence[object]]]
    describe: Callable[[Item], str]
    when_empty: str
    command: str  # as typed, for the examples
    example_name: str
    key: Callable[[Item], str] = attrgetter("id")  # the item's identifier in URLs
    # The fields that a new one gets from the name that was typed.
    identify: Callable[["Client", str], Mapping[str, str]] = lambda _, name: {"name": name.strip()}
    print_below_table: Callable[[list[Item]], None] = lambda _: None
    consequences_of_removal: Callable[["Client", Item], Sequence[str]] = lambda _, __: ()

    def group(self, plural: str, help_text: str) -> click.Group:
        """The command, which lists, with `list` and `remove` under it."""
        name, example = self.command.split()[-1], f"\n\n\b\nExample:\n  {self.command}"

        @click.group(name, help=help_text, invoke_without_command=True)
        @json_option
        @click.pass_context
        def group(context: click.Context, as_json: bool) -> None:
            if context.invoked_subcommand is None:
                self._list(as_json)
            elif as_json:
                context.default_map = {context.invoked_subcommand: {"as_json": True}}

        @group.command("list", help=f"List the {plural}.{example} list --json")
        @json_option
        def list_all(as_json: bool) -> None:
            self._list(as_json)

        @group.command(help=f"Remove {plural}.{example} remove {self.example_name}")
        @click.argument("names", metavar="NAME...", nargs=-1, required=True)
        def remove(names: tuple[str, ...]) -> None:
            self._remove(names)

        return group

    def set(self, name: str, as_json: bool, **options: object) -> None:
        """Create it, or change the fields whose options were given and keep the rest."""
        client = connect()
        catalog = self.catalog(client)
        given: dict[str, Any] = {
            key: None if value is CLEARED else value
            for key, value in options.items()
            if value is not None
        }
        try:
            existing = catalog.find(name)
        except NotFoundError:
            missing = [option for key, option in self.required_options.items() if key not in given]
            if missing:
                needs = " and ".join(missing)
                raise click.UsageError(f"{name!r} is a new {catalog.noun}: give {needs}.") from None
            verb, item = (
                "Created",
                catalog.create(self.request(**self.identify(client, name), **given)),
            )
        else:
            verb, item = "Set", catalog.update(existing.id, replace(existing, **given))
        if as_json:
            print_json(item)
        else:
            say(f"{verb} {catalog.noun} {item.name}: {self.describe(item)}.")

    def _list(self, as_json: bool) -> None:
        client = connect()
        items = self.catalog(client).all()
        if as_json:
            print_json(items)
        elif items:
            print_table(self.columns, self.rows(client, items))
            self.print_below_table(items)
        else:
            note(self.when_empty)

    def _remove(self, names: Sequence[str]) -> None:
        client = connect()
        catalog = self.catalog(client)

        def remove(item: Any) -> str:
            consequences = self.consequences_of_removal(client, item)
            catalog.delete(self.key(item))
            warn_of(consequences)
            return f"Removed {catalog.noun} {item.name}."

        apply_to_each(names, catalog.find, remove, self.key)
