import json
import re
import subprocess
import sys

import pytest

from sqi.client import (
    AttemptEnded,
    Client,
    ForbiddenError,
    InputError,
    LogLine,
    NotFoundError,
    Template,
    UnauthenticatedError,
    UnavailableError,
)
from tests.support.farm import TIMEOUT_S, job_template, kill_tree, python_step
from tests.support.programs import PROJECT_DIR


def template(*steps, **more):
    return Template(json.dumps(job_template(*steps, **more)))


@pytest.mark.own_server
def test_listings_cross_pages_and_refusals_are_typed(farm):
    with Client() as client:
        small = client.submit(template(python_step("pass"), name="Small"), project="p")
        large = client.submit(template(python_step("pass", frames="1-2500"), name="Large"))
        assert [job.name for job in client.jobs()] == ["Large", "Small"]
        assert [job.id for job in client.jobs(project="p")] == [small.id]
        frames = [task.parameters["Frame"] for task in client.tasks(large.id)]
        assert frames == [str(frame) for frame in range(1, 2501)]
        assert len(list(client.tasks(large.id, limit=1001))) == 1001
        assert client.whoami().roles == ["admin"]
        assert client.server_version() == farm.get("/version")["version"]

        with pytest.raises(TimeoutError):
            client.wait(small.id, timeout_s=0)
        client.delete_job(small.id)
        with pytest.raises(NotFoundError):
            client.job(small.id)
        with pytest.raises(InputError, match=r"mine\.yaml"):
            client.submit(Template("name: no steps", "mine.yaml"))
        with Client(token=client.create_token("viewer").token) as viewer:
            assert viewer.job(large.id).name == "Large"
            with pytest.raises(ForbiddenError):
                viewer.cancel_job(large.id)
        with Client(token="unknown") as stranger, pytest.raises(UnauthenticatedError):
            stranger.job(large.id)

        kill_tree(farm.server)
        outages = []
        with client.riding_out_outages(0.3, outages.append), pytest.raises(UnavailableError):
            client.job(large.id)
        assert len(outages) == 1


def test_following_gives_every_line_of_parallel_tasks_once_and_whole(farm):
    farm.start_worker()
    code = "for n in range(3000): print('line {{Task.Param.Frame}}', n, 'é' * 90)"
    step = python_step(code, frames="1-2", amounts={"amount.worker.vcpu": 1})
    with Client() as client:
        job = client.submit(template(step))
        events = list(client.logs(job.id, follow=True))
        assert client.wait(job.id).status == "completed"

    for frame in ("1", "2"):
        *lines, last = [event for event in events if event.task.parameters["Frame"] == frame]
        assert all(isinstance(line, LogLine) for line in lines)
        assert [line.text for line in lines if line.text.startswith("line")] == [
            f"line {frame} {n} {'é' * 90}" for n in range(3000)
        ]
        assert isinstance(last, AttemptEnded)
        assert last.attempt.status == "succeeded"


def test_the_documented_script_runs_the_documented_template(farm):
    def first_block(page, language):
        text = (PROJECT_DIR / "docs" / page).read_text(encoding="utf-8")
        return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]

    farm.start_worker()
    (farm.root / "job.yaml").write_text(first_block("reference/templates.md", "yaml"), "utf-8")
    output = subprocess.check_output(
        [sys.executable, "-c", first_block("reference/python-client.md", "python")],
        cwd=farm.root,
        text=True,
        timeout=TIMEOUT_S,
    )
    assert "Rendering frame 3" in output
    assert output.endswith("completed 3\n")
