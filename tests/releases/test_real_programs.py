"""A release's real worker, commands and client, taken from git, work with this server."""

import subprocess
import sysconfig
import tomllib
import venv
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.releases.recordings import RELEASES, RELEASES_DIR, ending_of, path_with_nuke
from tests.releases.scenario import FRAMES, PRESET_VALUES, SHOT, step, stop
from tests.support import farm as farm_module
from tests.support.farm import TIMEOUT_S, job_template
from tests.support.programs import PROJECT_DIR, require_program

pytestmark = pytest.mark.slow

PROGRAM = """
from sqi.client import Client, LogLine, Template

with Client() as farm:
    job = farm.submit(Template.from_file("job.json"), {"Shot": 7}, priority=70)
    print(*(it.text for it in farm.logs(job.id, follow=True) if isinstance(it, LogLine)))
    print(farm.wait(job.id).status, farm.why(job.id).steps[0].verdict, len(farm.demand().unmet))
"""


@pytest.fixture(scope="module", params=RELEASES)
def programs(request, tmp_path_factory):
    """The folder of a release's commands. They borrow this environment's libraries."""
    commit = (RELEASES_DIR / request.param / "commit").read_text().strip()
    command = [require_program("git"), "archive", commit, "src", "pyproject.toml"]
    archive = subprocess.run(command, cwd=PROJECT_DIR, capture_output=True)
    if archive.returncode:
        pytest.skip(f"the git history of this checkout lacks the release's commit, {commit}")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (site / "release.pth").write_text(f"{folder / 'src'}\n{sysconfig.get_path('purelib')}\n")
    python = folder / "bin" / "python"
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    for name, target in project["scripts"].items():
        module, function = target.split(":")
        python.with_name(name).write_text(f"#!{python}\nimport {module} as it\nit.{function}()\n")
        python.with_name(name).chmod(0o755)
    location = subprocess.check_output([python, "-c", "import sqi; print(sqi.__file__)"], text=True)
    assert Path(location).is_relative_to(folder)
    return python.parent


@contextmanager
def running(programs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(farm_module, "command_path", lambda name: str(programs / name))
        yield


def test_its_worker_outlasts_an_upgrade_of_the_server_and_runs_a_new_preset(idle_farm, programs):
    farm = idle_farm
    gated = step('echo waiting; until [ -e "$GATE" ]; do sleep 0.1; done', parameterSpace=FRAMES)
    with running(programs):
        farm.start_server()
        env = {"GATE": str(farm.root / "gate"), "PATH": path_with_nuke(farm)}
        farm.start_worker(config="capabilities: {disable: [nuke]}", tags="nuke=true", env=env)
    job_id = farm.submit(job_template(gated))
    farm.wait_for_log(farm.tasks(job_id)[0]["id"], "waiting")
    stop(farm.server)
    farm.start_server()
    (farm.root / "gate").touch()
    farm.wait_for_job(job_id)
    once = {"status": "succeeded", "attempts": [["succeeded", 0]], "log": "waiting\n"}
    assert list(ending_of(farm, job_id)[1]["tasks"].values()) == [once, once]

    job = farm.api.post("/products/nuke-write-render/jobs", json={"parameters": PRESET_VALUES})
    farm.wait_for_job(job_id := job.json()["id"])
    assert "rendering -x -X Out -F 1-2 /dev/null" in farm.log(farm.tasks(job_id)[0]["id"])


@pytest.mark.own_server
def test_its_commands_and_client_work_with_this_server(farm, programs):
    farm.start_worker(config="capabilities: {disable: [nuke]}")
    farm.write_template(SHOT)
    values = [f"--param={name}={value}" for name, value in PRESET_VALUES.items()]
    with running(programs):
        job_id = farm.sqi("submit", "job.json", "--param=Shot=5", "--wait").stdout.strip()
        waiting_id = farm.sqi("submit", "--product=nuke-write-render", *values).stdout.strip()
        for arguments, text in {
            ("jobs",): "Shot 5",
            ("job", job_id): "completed",
            ("tasks", job_id): "succeeded",
            ("logs", job_id): "5 /plates/a.exr",
            ("why", waiting_id): "no worker has the tag nuke",
            ("demand",): "attr.worker.tag.nuke",
            ("workers",): "online",
            ("queues",): "default",
            ("priority", waiting_id, "77"): "77",
        }.items():
            assert text in farm.sqi(*arguments).stdout, arguments
    command = [programs / "python", "-c", PROGRAM]
    printed = subprocess.check_output(command, cwd=farm.root, text=True, timeout=TIMEOUT_S)
    assert printed == "7 /plates/a.exr\ncompleted none 1\n"
