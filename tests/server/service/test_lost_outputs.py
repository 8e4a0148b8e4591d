"""A relative output path leads into the task's own folder, which is removed."""

import pytest

from sqi.model.output_paths import is_output, is_relative, unquoted
from tests.support.farm import job_template, python_step
from tests.support.web.web_users import text_of, web_client

RELATIVE = ["frames/shot_####", "~/r/shot_####", "./output", "$JOB/r", "C:r", "file:///r/a"]
FULL = ["/r/shot_####", "//r/shot_####", r"Z:\r\a", "z:/r", r"\\nas\r", "s3://bucket/r"]


def template_with(**output):
    definitions = [
        {"name": "Result", "type": "PATH", "dataFlow": "OUT", **output},
        {"name": "Source", "type": "PATH", "dataFlow": "IN", "default": "in"},
        {"name": "Note", "type": "STRING", "default": ""},
    ]
    return job_template(python_step("pass"), parameterDefinitions=definitions)


def add_product(farm, **output):
    text = farm.write_template(template_with(**output)).read_text()
    farm.api.post("/products", json={"name": "bake", "template": text}).raise_for_status()


def test_what_counts_as_a_relative_output():
    assert all(map(is_relative, [*RELATIVE, " /r/a", '"/r/a"']))
    assert not any(map(is_relative, [*FULL, ""]))
    assert all(is_output(name, "") for name in ("OutputDir", "OutDir", "image_out"))
    assert not any(is_output(name, "") for name in ("Layout", "Outline", "SceneFile"))
    assert (is_output("Cache", "INOUT"), is_output("OutputOfSim", "IN")) == (True, False)


@pytest.mark.parametrize("pasted", [" /a b\t", '"/a b"', " '/a b' ", "\u201c/a b\u201d"])
def test_a_pasted_path_loses_its_spaces_and_quotes(pasted):
    assert unquoted(pasted) == "/a b"


def test_the_form_tidies_paths_and_refuses_a_relative_output(farm):
    add_product(farm)
    with web_client(farm, farm.admin_token) as browser:
        for path in RELATIVE:
            refusal = browser.post("/submit", data={"product": "bake", "param.Result": path})
            assert refusal.status_code == 422
            assert f"{path!r} is not a full path" in text_of(refusal)
            assert 'data-field="param.Result"' in refusal.text
        assert farm.get("/jobs")["items"] == []

        typed = {"param.Result": ' "/r/a b" ', "param.Source": "'/in'", "param.Note": ' "x" '}
        job = farm.get(
            browser.post("/submit", data={"product": "bake"} | typed).headers["location"]
        )
    assert job["parameters"] == {"Result": "/r/a b", "Source": "/in", "Note": ' "x" '}
    assert job["warnings"] == []


def test_over_the_api_a_relative_output_is_a_warning_that_outlasts_the_job(farm):
    sound = farm.submit(template_with(), **{"param.Result": "/r/a"})
    given = farm.submit(template_with(), **{"param.Result": "~/r/a"})
    add_product(farm, default="./output")
    by_default = farm.api.post("/products/bake/jobs", json={}).json()["id"]
    farm.start_worker()

    assert farm.wait_for_job(sound)["warnings"] == []
    for job_id, path in [(given, "~/r/a"), (by_default, "output")]:
        (warning,) = farm.wait_for_job(job_id)["warnings"]
        assert warning["kind"] == "relative-output"
        assert warning["message"].startswith("parameter Result is ")
        assert f"{path}', which is not a full path" in warning["message"]
