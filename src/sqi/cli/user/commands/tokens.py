"""`sqi tokens`."""

import sys

import click

from sqi.cli.common.options import connect, json_option, whole_seconds
from sqi.cli.common.terminal import Column, note, print_json, print_table, say
from sqi.cli.user import wording
from sqi.cli.user.consequences import warn_of
from sqi.model.states import IfNameTaken, Role
from sqi.protocol.consequences import of_revoking_token, token_status


@click.group()
def tokens() -> None:
    """Create, list and revoke access tokens.

    These commands need an admin token.

    \b
    Examples:
      sqi tokens create --role submitter --name lighting
      sqi tokens list
    """


@tokens.command()
@click.option(
    "--role",
    type=click.Choice([role.value for role in Role]),
    required=True,
    help="What its holder may do. A worker token lets any number of workers join.",
)
@click.option("--name", default="", metavar="NAME", help="Who it is for: the owner of its jobs.")
@click.option(
    "--expires-in",
    "expires_in_seconds",
    metavar="DURATION",
    callback=whole_seconds,
    help="How long it lasts, such as 12h or 30d.",
)
@click.option(
    "--replace", is_flag=True, help="Revoke that person's other tokens. Jobs stay theirs."
)
@click.option("--same-person", is_flag=True, help="Give that person one more token.")
@json_option
def create(
    role: str,
    name: str,
    expires_in_seconds: int | None,
    replace: bool,
    same_person: bool,
    as_json: bool,
) -> None:
    """Make a token and print it, this once.

    A name that has a token, or had one and still owns jobs, needs --replace or --same-person.

    \b
    Examples:
      sqi tokens create --role submitter --name lighting
      sqi tokens create --role wrangler --name lighting --replace
      sqi tokens create --role worker --expires-in 1d
    """
    if replace and same_person:
        raise click.UsageError("Give either --replace or --same-person.")
    if (replace or same_person) and not name:
        raise click.UsageError("Say who it is for, with --name.")
    otherwise = IfNameTaken.SHARE if same_person else IfNameTaken.REFUSE
    client = connect()
    address = client.address()  # first, so that a failure here loses no token
    own_id = client.whoami().subject if replace else None
    new = client.create_token(
        role,
        name=name,
        expires_in_seconds=expires_in_seconds,
        if_name_taken=IfNameTaken.REPLACE if replace else otherwise,
    )
    for token_id in new.replaced_ids:
        yours = " You were using it: log in with the new one." if token_id == own_id else ""
        note(f"Revoked the earlier token {wording.short_id(token_id)} of {new.name}.{yours}")
    if as_json:
        print_json(new)
        return
    say(new.token)
    variable = "SQI_WORKER_JOIN_TOKEN" if new.role is Role.WORKER else "SQI_TOKEN"
    expiry = f" It expires at {wording.local_time(new.expires_at)}." if new.expires_at else ""
    note(f"This token cannot be shown again. Scripts take it from {variable}.{expiry}")
    if new.role is Role.WORKER:
        note("To add a worker, run this on it:")
        # Away from a terminal, stderr is likely to end up in a log.
        note(f"  {address.worker_command(new.token if sys.stderr.isatty() else 'TOKEN')}")
    else:
        note("Its holder runs this, and types the token when asked:")
        note(f"  {address.login_command()}")


@tokens.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets.

    \b
    Example:
      sqi tokens list --json
    """
    client = connect()
    found = client.tokens()
    if as_json:
        print_json(found)
        return
    own_id = client.whoami().subject
    columns = [
        Column("ID"),
        Column("NAME", shrinks=True),
        Column("ROLE"),
        Column("STATUS"),
        Column("EXPIRES", optional=True),
        Column("CREATED", optional=True),
    ]
    rows = [
        (
            wording.short_id(token.id),
            token.name,
            token.role,
            f"{token_status(token)} (yours)" if token.id == own_id else token_status(token),
            wording.local_time(token.expires_at) or "never",
            wording.local_time(token.created_at),
        )
        for token in found
    ]
    print_table(columns, rows)


@tokens.command()
@click.argument("name", metavar="TOKEN")
def revoke(name: str) -> None:
    """Make a token useless from now on.

    TOKEN is a name or the start of an id, from `sqi tokens list`.

    \b
    Example:
      sqi tokens revoke lighting
    """
    client = connect()
    token = client.find_token(name)
    subject = f"the {token.role} token {wording.short_id(token.id)} ({token.name})"
    if token.revoked_at:
        say(f"Nothing has changed: {subject} was revoked already.")
        return
    consequences = of_revoking_token(token, client.tokens(), client.whoami().subject)
    client.revoke_token(token.id)
    warn_of(consequences)
    say(f"Revoked {subject}.")
