"""The two commands. Each makes a list of steps, which --dry-run only prints."""

import click

dry_run_option = click.option("--dry-run", is_flag=True, help="Show the steps, and take none.")


@click.command()
@click.option("--server", "server_url", metavar="URL[,URL]", help="The farm's server.")
@click.option("--pin", "server_pin", metavar="sha256:HEX", help="The pin that the server printed.")
@click.option("--join-token", metavar="TOKEN", help="Safer in SQI_WORKER_JOIN_TOKEN.")
@click.option("--name", help="The worker's name on the farm. Default: the host name.")
@click.option(
    "--schedule", multiple=True, metavar="HOURS", help="When it renders: 'Mon-Fri 19:00-08:00'."
)
@click.option("--idle-after", metavar="TIME", help="Also render when untouched this long: 15m.")
@click.option("--user", help="Who runs the tasks. Default: an account for that alone.")
@dry_run_option
def install(
    user: str | None, dry_run: bool, schedule: tuple[str, ...], **flags: str | None
) -> None:
    """Join a farm, and run the worker as a service from now on. Needs an administrator.

    Run it again to change a setting. Those that you leave out stay as they are.

    \b
    Examples:
      sqi-worker install --server https://farm.example:8080 --pin sha256:HEX --join-token TOKEN
      sqi-worker install --schedule 'Mon-Fri 19:00-08:00' --schedule Sat-Sun --idle-after 15m
    """
    from sqi.cli.worker.service.installing import install_service

    install_service(flags, schedule, user, dry_run)


@click.command()
@click.option("--purge", is_flag=True, help="Also delete its settings, identity and cache.")
@dry_run_option
def uninstall(purge: bool, dry_run: bool) -> None:
    """Stop the service and remove it. Needs an administrator.

    \b
    Examples:
      sqi-worker uninstall
    """
    from sqi.cli.worker.service.installing import uninstall_service

    uninstall_service(purge, dry_run)
