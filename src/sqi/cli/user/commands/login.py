"""`sqi login`, `sqi logout` and `sqi export-ca`."""

import os
import sys

import click

from sqi.cli.common.options import connect
from sqi.cli.common.terminal import say, warn
from sqi.errors import InputError
from sqi.model.states import Role

_LONGEST_TOKEN_BYTES = 4096


@click.command()
@click.argument("url")
@click.option("--pin", metavar="sha256:HEX", help="The fingerprint of the farm's authority.")
@click.option("--token", metavar="TOKEN", help="Safer at the prompt, or on stdin.")
def login(url: str, pin: str | None, token: str | None) -> None:
    """Check a farm's address, pin and token, and remember them.

    An admin's `sqi tokens create` prints this command, and the token that it asks for.
    URL may list several servers of one farm, separated by commas.

    \b
    Example:
      sqi login https://farm.example:8080 --pin sha256:HEX
    """
    from sqi.client import Client
    from sqi.client.endpoint import find_endpoint
    from sqi.client.login import Login, save_login

    if not url.strip():
        raise click.UsageError("URL is empty. Give the farm's address.")
    endpoint = find_endpoint(url, pin=pin)
    url = ",".join(endpoint.urls)
    token = (token or _ask_for_token()).strip()
    if not token:
        raise InputError("no token was given. Type it at the prompt, or pipe it to this command.")
    with Client(url, token, pin=endpoint.pin) as client:
        caller = client.whoami()
    if Role.WORKER in caller.roles:
        raise InputError("this token is for `sqi-worker start`. Ask for one of role submitter.")
    save_login(Login(url, token, endpoint.pin))
    say(f"Logged in to {url} as {caller.display_name} ({', '.join(caller.roles)}).")
    for name in ("SQI_SERVER_URL", "SQI_TOKEN", "SQI_SERVER_PIN"):
        if os.environ.get(name):
            warn(f"{name} is set, and wins over the login.")


@click.command()
def logout() -> None:
    """Forget the login. Its token stays valid until an admin revokes it.

    \b
    Example:
      sqi logout
    """
    from sqi.client.login import forget_login

    say("Logged out." if forget_login() else "You were not logged in.")


@click.command("export-ca")
def export_ca() -> None:
    """Print the certificate of the farm's authority, for browsers and other clients.

    \b
    Example:
      sqi export-ca > farm-ca.pem
    """
    click.echo(connect().authority_certificate(), nl=False)


def _ask_for_token() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Token", hide_input=True, err=True))
    return sys.stdin.buffer.readline(_LONGEST_TOKEN_BYTES).decode("utf-8-sig", errors="replace")
