"""A redacted value is in no file of the server or the worker, and in nothing that they say."""

import json

import pytest

from tests.support.farm import job_template, python_step, wait_until
from tests.support.supervisor_bench import environment, shell_step

pytestmark = pytest.mark.own_server

SPILL = r"""
import json, os, sys, time
key, pem = os.environ["KEY"], os.environ["PEM"]
print("plain", key, repr(pem), json.dumps(pem), "inner " + pem.splitlines()[1])
print("x" * (64_000 - 8) + key)
print("openjd_status: using", key)
if {{Task.Param.Frame}} == 2:
    while not os.path.exists(os.environ["GATE"]):
        time.sleep(0.02)
    print(os.environ["ENDING"], key)
    sys.exit(os.environ["ENDING"] != "BROKEN")
"""


def test_secrets_reach_no_file_and_no_message(farm, tmp_path_factory):
    vault = tmp_path_factory.mktemp("vault")
    (vault / "key").write_text("KEY=zq7Alphazq7Beta")
    (vault / "pem").write_text(json.dumps("PEM=zq7First\nzq7Inner's\nzq7Last"))
    enter = (
        f"""printf 'openjd_redacted_env: %s\\n' "$(cat {vault}/pem)"; """
        f"line=$(cat {vault}/key); set -x; echo openjd_redacted_env: $line; set +x; "
        "echo openjd_session_runtime_loglevel: DEBUG"
    )
    secret = environment("Secret", enter, "echo leaving $KEY; echo openjd_fail: exit $KEY; exit 1")
    farm.start_worker(config="worker: {log_level: debug}")

    def submit(step, *environments, **query):
        more = {"jobEnvironments": environments, "extensions": ["REDACTED_ENV_VARS"]}
        job_id = farm.submit(job_template(step, **more), **query)
        return job_id, farm.tasks(job_id)[-1]["id"]

    def ending(job_id, task_id):
        ended = wait_until(lambda: [it for it in farm.attempts(task_id) if it["outcome"]], "an end")
        farm.api.post(f"/jobs/{job_id}/cancel")
        return ended[0]["message"]

    for number, (line, message) in enumerate(
        [
            ("openjd_fail: bad", "bad ********"),
            ("BROKEN", "a fail pattern matched: BROKEN ********"),
            ("BUSY", "BUSY ********"),
        ]
    ):
        gate = vault / f"gate{number}"
        settings = {"name": "Settings", "variables": {"ENDING": line, "GATE": str(gate)}}
        step = python_step(SPILL, frames="1-2")
        job_id, task_id = submit(step, secret, settings, fail_on="^BROKEN", retry_on="^BUSY")
        wait_until(
            lambda task_id=task_id: "using ********" in farm.api.get(f"/tasks/{task_id}").text,
            "the status line",
        )
        gate.touch()
        assert ending(job_id, task_id) == message
        log = farm.log(task_id)
        assert "openjd_redacted_env: KEY" not in log  # it went on in the first task's session
        assert "plain ********" in log
        assert "leaving ********" in log
        assert "sqi: environment 'Secret' failed to exit: exit ********" in log

    typo = environment("Typo", f"echo openjd_redacted_env:$(cat {vault}/key); exit 1")
    assert "KEY=********" in ending(*submit(shell_step("true"), typo))

    for process in (farm.workers["worker"], farm.server):
        process.terminate()
        process.wait()
    files = {path: path.read_bytes() for path in farm.root.rglob("*") if path.is_file()}
    assert any(b"plain ********" in content for content in files.values())
    assert [path for path, content in files.items() if b"zq7" in content] == []
