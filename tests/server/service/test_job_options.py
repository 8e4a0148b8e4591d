"""Every job option travels by every way in. One that is added is tested here by being declared."""

from dataclasses import replace

import pytest

from sqi.client import Client, ProductRequest
from sqi.model.job_options import OPTIONS, JobOptions
from tests.support.builders import OTHER_OPTIONS
from tests.support.farm import job_template, python_step


def as_flags(options):
    for name, value in options.to_fields().items():
        flag = "--" + name.removesuffix("_seconds").replace("_", "-")
        for item in value if isinstance(value, list) else [value]:
            text = f"{item}s" if name.endswith("_seconds") else item
            yield flag if item is True else f"{flag}={text}"


@pytest.mark.own_server
def test_options_arrive_from_the_command_through_the_client_from_a_product_and_by_a_patch(farm):
    template = job_template(python_step("pass", frames="1-3"))
    path = farm.write_template(template)
    whole, by_frame = farm.submit(template), farm.submit(template)
    options = replace(OTHER_OPTIONS, depends_on=(whole,), depends_on_frames=(f"{by_frame} -1 1",))

    def options_of(job_id):
        return JobOptions.from_fields(farm.get(f"/jobs/{job_id}"))

    assert options_of(farm.sqi("submit", path, *as_flags(options)).stdout.strip()) == options
    with Client(farm.url, farm.admin_token) as client:
        client.products.create(ProductRequest(name="options", template=path.read_text()))
    made = farm.api.post("/products/options/jobs", json=options.to_fields() | {"paused": True})
    assert (options_of(made.json()["id"]), made.json()["status"]) == (options, "paused")
    assert options_of(farm.sqi("resubmit", made.json()["id"]).stdout.strip()) == options

    job_id = farm.submit(template)
    assert options_of(job_id) == JobOptions()
    for option in OPTIONS:
        value = options.to_fields()[option.name]
        answer = farm.api.patch(f"/jobs/{job_id}", json={option.name: value})
        assert answer.status_code == 200, answer.text
    assert options_of(job_id) == options
    farm.api.patch(f"/jobs/{job_id}", json={"unset": [it.name for it in OPTIONS]})
    assert options_of(job_id) == JobOptions()
    farm.sqi("edit", job_id, *as_flags(options))
    assert options_of(job_id) == options
