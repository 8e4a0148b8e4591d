"""What installing and uninstalling have in common on every system."""

import os
import sys
from collections.abc import Mapping, Sequence

import click

from sqi.capabilities.host import describe_error
from sqi.cli.common.plain_text import printable
from sqi.cli.worker.service.joining import join
from sqi.cli.worker.service.places import service_places
from sqi.cli.worker.service.settings import plan_settings
from sqi.cli.worker.service.steps import Service, Step, remove_step
from sqi.errors import SqiError
from sqi.protocol.api import Enrollment
from sqi.worker.config import WorkerSection
from sqi.worker.desk.mailbox import Mailbox
from sqi.worker.folders import remove_folder
from sqi.worker.identity import Identity


def install_service(
    flags: Mapping[str, str | None], schedule: Sequence[str], user: str | None, dry_run: bool
) -> None:
    settings, settings_steps = plan_settings(service_places().config_file, flags, schedule)
    service = _find_service(user, settings)
    data_dir = service.places.data_dir
    enrollment: Enrollment | None = None

    def enroll() -> None:
        nonlocal enrollment
        if data_dir.exists():
            with service.as_account():
                enrollment = Identity(data_dir).enrollment
        enrollment = join(settings, enrollment)

    def store() -> None:
        assert enrollment
        with service.as_account():
            Identity(data_dir).replace(enrollment)
            Mailbox(data_dir).prepare()

    steps = [
        # First, so that a wrong address or token leaves the machine as it was.
        Step(f"join {settings.server_url}", enroll),
        *service.preparing_steps(),
        Step(f"store the worker's own credential in {data_dir}, and not the join token", store),
        *settings_steps,
        *service.starting_steps(),
    ]
    _take(service, steps, dry_run)
    if not dry_run:
        user_name = settings.run_as_user or service.account
        done = f"The worker {settings.name} is installed, and runs tasks as {user_name}."
        click.echo(printable(f"{done} Its log: {service.log_hint}"))
        if settings.idle_after and sys.platform != "darwin":
            click.echo("Whoever is logged in must log in again before their idleness is seen.")


def uninstall_service(purge: bool, dry_run: bool) -> None:
    service = _find_service(None, None)
    config_file, data_dir = service.places
    steps = service.removing_steps() if service.is_installed() else []
    if not steps:
        click.echo("No worker service is installed.")

    def remove_data() -> None:
        remove_folder(data_dir)
        if os.path.lexists(data_dir):
            raise OSError("something in it is in use")

    if purge:
        steps += [remove_step(config_file), Step(f"remove {data_dir}", remove_data)]
    if steps:
        _take(service, steps, dry_run)
    if steps and not (purge or dry_run):
        click.echo(
            f"The service is removed. {config_file} and {data_dir} stay, unless you --purge."
        )


def _find_service(user: str | None, settings: WorkerSection | None) -> Service:
    if sys.platform == "win32":
        from sqi.cli.worker.service.windows import WindowsService

        return WindowsService(user, settings)
    else:  # noqa: RET505 (mypy follows only whole platform branches)
        from sqi.cli.worker.service.launchd import LaunchdService
        from sqi.cli.worker.service.systemd import SystemdService

        return (LaunchdService if sys.platform == "darwin" else SystemdService)(user, settings)


def _take(service: Service, steps: list[Step], dry_run: bool) -> None:
    if dry_run:
        for step in steps:
            lines = [f"would {step.text}", *(f"    {line}" for line in step.content.splitlines())]
            click.echo("\n".join(printable(line.expandtabs(2)).rstrip() for line in lines))
        return
    service.check()
    os.umask(0o022)  # the service is another user, and must pass through the new folders
    for step in steps:
        click.echo(printable(step.text))
        try:
            step.take()
        except OSError as error:
            cause = ": ".join(filter(None, [str(error.filename or ""), describe_error(error)]))
            raise SqiError(f"cannot {step.text}: {cause}. Mend that, and run this again.") from None
