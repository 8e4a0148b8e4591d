"""The OpenAPI description, against the server that serves it."""

import subprocess

import pytest

from sqi.protocol.api import SUBMISSION_TYPE
from tests.support.farm import command_path, job_template, python_step

pytestmark = pytest.mark.own_server

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "unsupported_method",
    "allow_header_conformance",
)


def test_the_description_is_public_and_names_what_fastapi_cannot_see(farm):
    with farm.client() as stranger:
        description = stranger.get("/openapi.json").json()
        assert stranger.get(f"{farm.url}/openapi.json").json() == description
        assert stranger.get(f"{farm.url}/redoc").status_code == 404
    submit = description["paths"]["/api/v1/jobs"]["post"]
    assert {"application/x-yaml", SUBMISSION_TYPE} < set(submit["requestBody"]["content"])
    assert list(submit["responses"]["422"]["content"]) == ["application/problem+json"]
    (example,) = submit["requestBody"]["content"]["application/json"]["schema"]["examples"]
    assert farm.get(f"/jobs/{farm.submit(example)}")["name"] == example["name"]
    assert submit["security"] == [{"HTTPBearer": []}]
    assert "422" not in description["paths"]["/api/v1/jobs"]["get"]["responses"]

    for path, allowed in [
        ("/jobs", "GET, POST"),
        ("/jobs/check", "POST"),
        ("/farms/default", "GET, PUT, DELETE"),
        ("/products/studio/jobs", "POST"),
    ]:
        response = farm.api.patch(path)
        assert (response.status_code, response.headers["allow"]) == (405, allowed)
        assert response.headers["content-type"] == "application/problem+json"


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_generated_requests_get_the_answers_that_are_described(farm):
    # Real ids let the requests reach past 404. The worker then leaves, so nothing generated runs.
    worker_id = farm.start_worker()["id"]
    job_id = farm.wait_for_job(farm.submit(job_template(python_step("print('x')"))))["id"]
    farm.workers["worker"].terminate()
    farm.wait_for_worker("worker", "offline")
    attempt = farm.get(f"/jobs/{job_id}/attempts")["items"][0]
    known = {
        "job_id": job_id,
        "task_id": attempt["task_id"],
        "attempt_id": attempt["id"],
        "worker_id": worker_id,
        "name": "blender-batch-render",
        "record_id": "default",
    }
    lines = [f'"path.{name}" = "{value}"' for name, value in known.items()]
    for options, settings in [
        (["--include-method", "GET", "--phases", "fuzzing"], "\n".join(["[parameters]", *lines])),
        # Revoking the run's own token would turn every later answer into 401.
        # A test message would go to a generated address.
        (
            [
                "--exclude-operation-id-regex",
                "^(revoke_token|test_notification)$",
                "--phases",
                "examples,coverage,fuzzing",
            ],
            "",
        ),
    ]:
        (farm.root / "schemathesis.toml").write_text(settings)
        result = subprocess.run(
            [
                *(command_path("schemathesis"), "run", f"{farm.url}/openapi.json", *options),
                *("--header", f"Authorization: Bearer {farm.admin_token}"),
                *("--checks", ",".join(CHECKS), "--seed", "1", "--max-examples", "5"),
                *("--generation-database", "none", "--suppress-health-check", "all"),
            ],
            cwd=farm.root,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
    assert farm.get("/auth/me")["roles"] == ["admin"]
    assert "Traceback" not in farm.output("server")
