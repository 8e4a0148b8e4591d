"""`sqi notify`."""

import re
import sys

import click

from sqi.cli.common.options import connect, json_option
from sqi.cli.common.terminal import Column, note, print_json, print_table, say
from sqi.cli.user import wording
from sqi.errors import InputError, SqiError
from sqi.model.notifications import LONGEST_URL, Occasion, describe_scope
from sqi.protocol.notifications import NotificationAddress

_EVENTS = ", ".join(reversed(Occasion))


@click.group()
def notify() -> None:
    """Have the farm send mail and chat messages.

    These commands need an admin token.

    \b
    Examples:
      sqi notify add 'mailtos://farm:PASSWORD@mail.example?to=ana@studio.example' --owner ana
      sqi notify list
    """


# Click would repeat a surplus argument, which may be the end of a password.
@notify.command(context_settings={"allow_extra_args": True})
@click.argument("url")
@click.option("--owner", metavar="NAME", help="Tell only of this person's jobs.")
@click.option("--project", metavar="NAME", help="Tell only of this project's jobs.")
@click.option("--on", multiple=True, metavar="EVENT,...", help=f"Tell only of some of: {_EVENTS}.")
@click.option("--name", default="", metavar="NAME", help="What to call it in lists.")
@json_option
def add(
    url: str, owner: str | None, project: str | None, on: tuple[str, ...], name: str, as_json: bool
) -> None:
    """Add an address. Its URL is never shown again.

    URL is one of Apprise's, or the webhook URL of Slack, Discord or Teams. With - it is read from
    standard input, which keeps it out of the shell's history.

    \b
    Examples:
      sqi notify add https://hooks.slack.com/services/T0/B0/KEY --on failed,unmatched
      sqi notify add - --project spring --name 'Spring channel' < url.txt
    """
    if click.get_current_context().args:
        raise InputError("give one URL, in quotes, and write a space in it as %20.")
    events = _read_events(on) if on else None
    if url == "-":
        is_typed = sys.stdin.isatty()
        url = click.prompt("URL", hide_input=True, err=True) if is_typed else _read_piped()
    added = connect().add_notification(url, name=name, owner=owner, project=project, events=events)
    if as_json:
        print_json(added)
        return
    scope = describe_scope(added.owner, added.project)
    say(f"Added {_subject(added)} for {scope}, on: {', '.join(added.events)}.")
    note(f"Try it with `sqi notify test {wording.short_id(added.id)}`.")
    note(f"Links lead to {added.link_url}; the server's setting public_url changes that.")


@notify.command("list")
@json_option
def list_addresses(as_json: bool) -> None:
    """List the addresses, without their URLs.

    \b
    Example:
      sqi notify list --json
    """
    found = connect().notifications()
    if as_json:
        print_json(found)
        return
    if not found:
        note("The farm notifies nobody. `sqi notify add URL` adds an address.")
        return
    columns = [
        Column("ID"),
        Column("NAME", shrinks=True),
        Column("SERVICE", optional=True),
        Column("FOR", shrinks=True),
        Column("ON", shrinks=True),
        Column("OWED"),
        Column("LAST MESSAGE", shrinks=True),
    ]
    rows = [
        (
            wording.short_id(it.id),
            it.name,
            it.service,
            describe_scope(it.owner, it.project),
            "all" if _hears_all(it) else ",".join(it.events),
            str(it.owed_count),
            f"failed: {it.problem}" if it.problem else wording.local_time(it.delivered_at),
        )
        for it in found
    ]
    print_table(columns, rows)


@notify.command()
@click.argument("name", metavar="ADDRESS")
def test(name: str) -> None:
    """Send a message now, and say whether it was accepted.

    ADDRESS is a name or the start of an id, from `sqi notify list`.

    \b
    Example:
      sqi notify test 3f9a
    """
    client = connect()
    address = client.find_notification(name)
    if problem := client.test_notification(address.id).problem:
        raise SqiError(
            f"{_subject(address)} got no message: {problem}. If its URL is wrong, remove it and "
            "add it again."
        )
    say(f"Sent a test message to {_subject(address)}.")


@notify.command()
@click.argument("name", metavar="ADDRESS")
def remove(name: str) -> None:
    """Forget an address, and the messages that it is still owed.

    ADDRESS is a name or the start of an id, from `sqi notify list`.

    \b
    Example:
      sqi notify remove 3f9a
    """
    client = connect()
    address = client.find_notification(name)
    client.remove_notification(address.id)
    say(f"Removed {_subject(address)}.")


def _read_piped() -> str:
    return sys.stdin.buffer.read(2 * LONGEST_URL).decode(errors="surrogateescape").strip()


def _read_events(lists: tuple[str, ...]) -> list[str]:
    events = [it.strip().lower() for it in ",".join(lists).split(",") if it.strip()]
    for event in (it for it in events if it not in list(Occasion)):
        which = repr(event) if re.fullmatch(r"[\w.-]{1,30}", event) else "this"
        raise InputError(f"--on: {which} is no event; choose from {_EVENTS}.")
    return events


def _hears_all(address: NotificationAddress) -> bool:
    unheard = set(Occasion) - set(address.events)
    return unheard <= ({Occasion.QUARANTINED} if address.owner or address.project else set())


def _subject(address: NotificationAddress) -> str:
    return f"address {wording.short_id(address.id)} ({address.name})"
