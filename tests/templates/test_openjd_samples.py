"""The public OpenJD samples: each is checked, and those that Linux can run share one farm."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from sqi.cli.user.commands.check import check
from sqi.client import Template
from sqi.protocol import api
from tests.support.farm import TERMINAL, TIMEOUT_S, wait_until
from tests.support.programs import require_program, require_public_data

NOT_RUN = {
    "algorithmic-art": "installs packages from the network",
    "python-venv": "upgrades pip from the network",
    "bash-in-docker": "needs Docker",
    "feature_bundle_1_cmd": "needs cmd",
    "feature_bundle_1_powershell": "needs PowerShell",
    "powershell-script": "needs PowerShell",
}


@dataclasses.dataclass
class Case:
    """`prints` are lines, or their starts, that the job's logs hold in this order."""

    job: str
    prints: list[str]
    values: dict = dataclasses.field(default_factory=dict)
    environments: tuple = ()
    status: str = "completed"
    never: tuple = ()

    @property
    def name(self):
        return "+".join((self.job, *self.environments))


J = {"J": "jay"}
PICKERS = {"InputFilePicker": "/in", "OutputFilePicker": "/out", "DirectoryPicker": "/dir"}
SECRETS = ("SECRETVAL", "SPACEVAL", "first_line", "second_line", "third_line")
SIMPLE, INNER = "wrap_simple_job", "wrap_job_with_inner_env"
LF_BYTES = ["00000000: 6c69 6e65 310a 6c69 6e65 320a 6c69 6e65"]
CASES = [
    Case("basic", ["J1 Enter", "J2 Enter", "FirstS Enter", "J=jay Foo=1. Bar=Bar1", "FirstS Exit",
                   "J2 Exit", "J1 Exit"], J),
    Case("basic_dependency_job", ["J=jay Foo=1. Bar=Bar2", "J=jay Fuz=1.", "J=jay Fuz=2."], J),
    Case("chunked_job", ["+ sleep 0.1"] * 4),
    Case("feature_bundle_1_amount_minmax", ["Amount min/max works!"]),
    Case("feature_bundle_1_bash", ["Hello from Bash!"]),
    Case("feature_bundle_1_python", ["Hello from Python!"]),
    Case("feature_bundle_1_eol_auto", LF_BYTES),
    Case("feature_bundle_1_eol_lf", LF_BYTES),
    Case("feature_bundle_1_eol_crlf", ["00000000: 6c69 6e65 310d 0a6c 696e 6532 0d0a 6c69"]),
    Case("feature_bundle_1_long_name", ["Long step name works!"]),
    Case("feature_bundle_1_notify_period", ["Notify period works!"]),
    Case("feature_bundle_1_timeout", ["Running with timeout 5s"]),
    Case("job_sleep_exit_normal", ["SLEEP"], J, status="failed", never=("EXIT_NORMAL",)),
    Case("redacted_env", ["SECRETVAR is ********", "KEYSPACE is None"] * 2, never=SECRETS),
    Case("reverse_dependency_order", ["Running StepC"]),
    Case("simple_with_j_param", ["DoTask jay"], J),
    Case("simple_with_j_param_exit_1", ["DoTask"], J, status="failed"),
    Case("step_let_in_step_env", ["ENTER_VAL:21", "ENTER_LABEL:item_21", "ENV_VAL:21",
                                  "ENV_LABEL:item_21", "TASK_VAL:21", "EXIT_VAL:21"]),
    Case(SIMPLE, ["Env1 Enter", "Env2 Enter", "TaskBody Ran", "Env2 Exit", "Env1 Exit"],
         environments=("env_1", "env_2")),
    Case(SIMPLE, ["EnvEnterFail Enter", "EnvEnterFail Exit"], environments=("env_fails_enter",),
         status="failed", never=("TaskBody Ran",)),
    Case(SIMPLE, ["TaskBody Ran", "EnvExitFail Exit"], environments=("env_fails_exit",)),
    Case(SIMPLE, ["EnvWithParam Enter given", "TaskBody Ran", "EnvWithParam Exit given"],
         {"EnvParam": "given"}, ("env_with_param",)),
    Case(SIMPLE, ["WrapB Task"], environments=("wrap_env_second",), never=("TaskBody Ran",)),
    Case(INNER, ["Inner Enter Body", "TaskBody Ran", "Inner Exit Body"]),
    Case(INNER, [f"WrapParam {hook} FROM_ENV_PARAM" for hook in ("Enter", "Task", "Exit")],
         environments=("wrap_env_with_param",), never=("Body",)),
    Case(INNER, ["WrapEnv Own Enter", "Wrap Enter Failing", "Wrap Exit Ran for InnerEnv",
                 "WrapEnv Own Exit"], environments=("wrap_env_failing_enter",), status="failed",
         never=("Wrap Task Ran", "Body")),
    Case("host-requirements", ["This is StepOne", "This is StepTwo"]),
    Case("path-mapping", ["No path mapping rules defined"]),
    Case("stdout-messages", ["openjd_status: Processing the things", "openjd_progress: 100"],
         never=("violated",)),
    Case("ui-controls-showcase", ["multiple lines.", "1234.56789", "WEDNESDAY", "/in", "/dir"],
         PICKERS),
]  # fmt: skip
OWN_TESTS = {
    "environment-variables",
    "job_interruptible_sleep",
    "job_with_test_steps",
    "blender-ffmpeg",
    "ffmpeg",
}
WORKER = """
worker: {attributes: {attr.custom.host_config: [HostConfigA, HostConfigB]}}
hardware: {cpu_count: 4, ram_mb: 16384}
"""


@pytest.fixture(scope="module")
def samples():
    return {path.stem: path for path in require_public_data("openjd").rglob("*.yaml")}


@pytest.fixture(scope="module")
def farm(samples, module_farm):
    farm = module_farm
    farm.start_server()
    # The samples call `python`, which not every system has.
    path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
    farm.start_worker(config=WORKER, env={"PATH": path})
    return farm


def submit(farm, template, values=None, **query):
    response = farm.api.post(
        "/jobs",
        content=json.dumps(dataclasses.asdict(template.submission_body(values or {}))),
        headers={"Content-Type": api.SUBMISSION_TYPE},
        params={"max_attempts": 1, **query},
    )
    assert response.status_code == 201, response.text
    return response.json()["id"]


@pytest.fixture(scope="module")
def jobs(farm, samples):
    require_program("xxd")
    ids = {}
    for case in CASES:
        environments = [samples[name] for name in case.environments]
        template = Template.from_file(samples[case.job]).with_environments(environments)
        ids[case.name] = submit(farm, template, case.values)
    return ids


def job_log(farm, job_id):
    return "".join(farm.log(task["id"]) for task in farm.tasks(job_id))


def wait_for_lines(farm, job_id, starts):
    """An environment's exit may be logged after its job has ended."""

    def has_them():
        lines = iter(job_log(farm, job_id).splitlines())
        return all(any(line.startswith(start) for line in lines) for start in starts)

    try:
        wait_until(has_them, starts, timeout_s=20)
    finally:
        print(job_log(farm, job_id))


def test_every_sample_is_checked_and_accounted_for(samples):
    run = {name for case in CASES for name in (case.job, *case.environments)}
    assert set(samples) == run | OWN_TESTS | set(NOT_RUN)
    for path in samples.values():
        result = CliRunner().invoke(check, [str(path)])
        assert result.exit_code == 0, result.exception
        assert "is valid" in result.output
        assert "refuse" not in result.output


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_sample_does_what_it_says(farm, jobs, case):
    farm.wait_for_job(jobs[case.name], expect=case.status)
    wait_for_lines(farm, jobs[case.name], case.prints)
    log = job_log(farm, jobs[case.name])
    assert [text for text in case.never if text in log] == []


def test_dependencies_order_the_steps(farm, jobs):
    job_id = farm.wait_for_job(jobs["reverse_dependency_order"])["id"]
    c, b, a = (farm.attempts(task["id"])[0] for task in farm.tasks(job_id))
    assert a["ended_at"] <= b["started_at"] <= b["ended_at"] <= c["started_at"]


def test_a_long_sleep_is_interrupted(farm, samples):
    job_id = submit(farm, Template.from_file(samples["job_interruptible_sleep"]))
    (task,) = farm.tasks(job_id)
    farm.wait_for_log(task["id"], "READY_FOR_SIGNAL")
    assert farm.api.post(f"/jobs/{job_id}/cancel").is_success
    wait_until(lambda: farm.attempts(task["id"])[0]["ended_at"], "the attempt to end", 30)
    farm.wait_for_job(job_id, expect="canceled")
    assert "EXIT_NORMAL" not in farm.log(task["id"])


def test_a_queues_environments_come_before_the_submitted_ones(farm, samples, tmp_path):
    def save_queue(*names):
        files = [{"template": samples[name].read_text(), "source": name} for name in names]
        return farm.api.post("/queues", json={"name": "studio", "environments": files})

    refused = save_queue("env_1", "basic")
    assert refused.status_code in (400, 422)
    assert "basic:1: " in refused.text
    queue_id = save_queue("environment-variables", "env_1").json()["id"]
    job = tmp_path / "job.yaml"
    job.write_text(
        "specificationVersion: jobtemplate-2023-09\nname: Show\nsteps:\n"
        "- {name: Show, script: {actions: {onRun: {command: printenv, args: [foundry_LICENSE]}}}}"
    )
    template = Template.from_file(job).with_environments([samples["env_2"]])
    job_id = farm.wait_for_job(submit(farm, template, queue_id=queue_id))["id"]
    wait_for_lines(farm, job_id, ["Env1 Enter", "Env2 Enter", "4101@", "Env2 Exit", "Env1 Exit"])


def test_adaptive_chunks_grow_and_cover_each_item_once(farm, samples):
    values = {"Items": "1-40", "ChunkSize": 2, "TargetRuntime": 600}
    job_id = submit(farm, Template.from_file(samples["chunked_job"]), values)
    farm.wait_for_job(job_id)
    tasks = farm.tasks(job_id)
    assert [task["status"] for task in tasks] == ["succeeded"] * 40
    attempts = [farm.attempts(task["id"]) for task in tasks]
    assert [[one["task_count"] for one in each] for each in attempts] == (
        [[2]] * 2 + [[8]] * 8 + [[30]] * 30
    )
    assert len({each[0]["id"] for each in attempts}) == 3
    for index, items in ((2, "3-10"), (9, "3-10"), (39, "11-40")):
        assert f" {items} 0.01" in farm.log(tasks[index]["id"])


@pytest.mark.slow
def test_only_the_step_with_a_bad_command_fails(farm, samples):
    job_id = submit(farm, Template.from_file(samples["job_with_test_steps"]))
    timeout_s = 60 + TIMEOUT_S  # one step sleeps for a minute
    wait_until(lambda: farm.get(f"/jobs/{job_id}")["status"] in TERMINAL, "the end", timeout_s)
    job = farm.wait_for_job(job_id, expect="failed")
    unfinished = [step["name"] for step in job["steps"] if step["status"] != "completed"]
    assert unfinished == ["BadCommand"]
    wait_for_lines(farm, job_id, ["EnteringEnv", "Hello, world!", "3.One=Two", "I am super"])


def video_stream(path):
    entries = ["-count_frames", "-show_entries", "stream=codec_name,nb_read_frames"]
    command = [require_program("ffprobe"), "-v", "error", *entries, "-of", "json", path]
    (stream,) = json.loads(subprocess.check_output(command))["streams"]
    return stream["codec_name"], int(stream["nb_read_frames"])


SCENE = """
import bpy, sys
scene = bpy.context.scene
scene.render.engine = "CYCLES"
scene.cycles.samples, scene.cycles.use_denoising = 1, False
scene.render.resolution_x = scene.render.resolution_y = 64
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[-1])
"""


@pytest.mark.slow
def test_blender_renders_and_ffmpeg_encodes(farm, samples, tmp_path):
    require_program("ffmpeg")
    scene, frames = tmp_path / "scene.blend", tmp_path / "frames"
    make_scene = [require_program("blender"), "-b", "--python-expr", SCENE, "--", scene]
    subprocess.run(make_scene, check=True, capture_output=True)
    template = Template.from_file(samples["blender-ffmpeg"])
    values = {"BlenderFile": scene, "EndFrame": 3, "OutputDir": frames}
    # The sample has Blender write .png and ffmpeg read .PNG, which differ on Linux.
    job = farm.wait_for_job(submit(farm, template, values), expect="failed")
    assert [step["status"] for step in job["steps"]] == ["completed", "failed"]
    farm.wait_for_job(submit(farm, template, values | {"OutputPattern": "render-####.PNG"}))
    (video,) = tmp_path.glob("blend-video-*.mp4")
    assert video_stream(video) == ("h264", 3)

    values = {"InputFile": frames / "render-%04d.png", "OutputDir": tmp_path, "EndFrame": 3}
    farm.wait_for_job(submit(farm, Template.from_file(samples["ffmpeg"]), values))
    assert {path.name: video_stream(path) for path in tmp_path.glob("*_output.*")} == {
        "h264_hq_output.mp4": ("h264", 3),
        "webm_output.webm": ("vp9", 3),
        "prores_0_output.mov": ("prores", 3),
        "prores_3_output.mov": ("prores", 3),
    }
