"""`sqi logs`."""

from contextlib import nullcontext

import click

from sqi.cli.common.options import connect
from sqi.cli.common.terminal import note
from sqi.cli.user import following, wording


@click.command()
@click.argument("target", metavar="JOB_OR_TASK")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until it has ended.")
def logs(target: str, follow: bool) -> None:
    """Print the output of a job or of one task.

    Every attempt is shown. For a job, each line starts with the name of its task.

    \b
    Examples:
      sqi logs 3f9a --follow
      sqi logs 3f9a.0.12 > frame.log
    """
    from sqi.cli.user.log_printer import print_logs
    from sqi.client.logs import is_task_id

    client = connect()
    is_task = is_task_id(target)
    subject = client.find_task(target) if is_task else client.find_job(target)
    job_id = subject.id.partition(".")[0]
    with following.riding_out_restarts(client) if follow else nullcontext():
        if follow and not subject.status.is_terminal:
            following.warn_of_stuck_steps(client, job_id)
        lines = print_logs(client.logs(subject.id, follow=follow), label_each_line=not is_task)
        if follow and not is_task:
            following.report_result(client.job(job_id))
    if not lines and not follow:
        short_id = wording.short_id(subject.id)
        advice = "" if subject.status.is_terminal else f" `sqi logs {short_id} -f` waits for some."
        note(f"No output from {short_id}, whose status is {subject.status}.{advice}")
