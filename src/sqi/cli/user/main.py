"""The `sqi` command."""

from typing import Any

import click

from sqi import __version__
from sqi.cli.common.completion import complete_presets
from sqi.cli.common.entry import run_command
from sqi.cli.common.plain_text import printable
from sqi.cli.user.commands import (
    addon,
    check,
    control,
    download,
    edit,
    fleet,
    frames,
    history,
    job,
    jobs,
    locations,
    login,
    logs,
    notify,
    outputs,
    pools,
    presets,
    products,
    queues,
    resubmit,
    run,
    submit,
    tasks,
    tokens,
    ui,
    usage,
    why,
    workers,
)
from sqi.errors import SqiError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SqiError as error:
            # Messages quote names that other people chose.
            error.args = (printable(str(error), keep="\n"),)
            raise


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        check.check,
        run.run,
        submit.submit,
        jobs.jobs,
        job.job,
        why.why,
        tasks.tasks,
        logs.logs,
        outputs.outputs,
        download.download,
        history.history,
        usage.usage,
        ui.ui,
        control.cancel,
        control.retry,
        frames.requeue,
        frames.skip,
        control.pause,
        control.resume,
        control.priority,
        control.delete,
        edit.edit,
        resubmit.resubmit,
        workers.workers,
        why.demand,
        fleet.fleet,
        queues.farms,
        queues.queues,
        pools.pools,
        locations.locations,
        products.products,
        presets.presets,
        addon.addon,
        notify.notify,
        tokens.tokens,
        login.login,
        login.logout,
        login.export_ca,
    ],
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def sqi() -> None:
    """Submit jobs to a render farm, and follow them.

    `sqi login`, or SQI_SERVER_URL and SQI_TOKEN, name the farm. Otherwise sqi uses the server that
    you last started on this machine. The first few characters of a job's id are enough to
    name it.

    \b
    Examples:
      sqi run job.yaml
      sqi submit shot.blend --wait
      sqi jobs
      sqi why 3f9a
      sqi logs 3f9a --follow
      sqi outputs 3f9a
    """


complete_presets(sqi)


def main() -> None:
    run_command(sqi, "sqi")
