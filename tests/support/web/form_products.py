"""Products and queues with every kind of parameter, for the Submit form."""

import json
from contextlib import contextmanager

from tests.support.farm import job_template, python_step


def parameter(name, kind, default=None, *, ui=None, **more):
    given = {"default": default, "userInterface": ui, **more}
    return {"name": name, "type": kind} | {key: it for key, it in given.items() if it is not None}


def switch(name, default, allowed):
    return parameter(name, "STRING", default, allowedValues=allowed, ui={"control": "CHECK_BOX"})


def spin_box(**more):
    return {"control": "SPIN_BOX", **more}


LINES = {"control": "MULTILINE_EDIT"}
AWKWARD = [
    parameter("Scale", "FLOAT", 1, allowedValues=[0.25, 0.5, 1.0]),
    parameter("Release", "FLOAT", "22.10", allowedValues=["20.04", "22.1"]),
    parameter("Tiles", "INT", "04", allowedValues=[2, 4]),
    parameter("Samples", "INT", 7, minValue=0, ui=spin_box(singleStepDelta=5, groupLabel="Look")),
    parameter("Signed", "INT", "+5"),
    parameter("Huge", "INT", 2**63 - 1),
    parameter("Gamma", "FLOAT", "2.2222", minValue=0, ui=spin_box(decimals=1, groupLabel="Look")),
    parameter("Gain", "FLOAT", 200, ui=spin_box(singleStepDelta=0.1)),
    parameter("Bare", "FLOAT", "5."),
    parameter("Tiny", "FLOAT", 1e-07),
    parameter("Empty", "STRING", ""),
    parameter("Spaces", "STRING", "  a\tb "),
    parameter("Broken", "STRING", "a\nb"),
    parameter("Returned", "STRING", "a\rb", ui={"control": "LINE_EDIT"}),
    parameter("Script", "STRING", "\n\n  a\r\nb\n", ui=LINES),
    parameter("Markup", "STRING", '</textarea><b a="&amp;">\u2028\U0001f3ac', ui=LINES),
    parameter("Pick", "STRING", " b\r\n c", allowedValues=["a", " b\r\n c", "d\r\ne"]),
    parameter("Blank", "STRING", "", allowedValues=["a", ""]),
    switch("Denoise", "YES", ["YES", "no"]),
    switch("Verbose", "0", ["1", "0"]),
    parameter("Quoted", "PATH", "'/mnt/a b' "),
    parameter("Relative", "PATH", "./a/../b/"),
    parameter("NoPath", "PATH", ""),
    parameter("Tool", "PATH", '"b"', allowedValues=["a", '"b"']),
    parameter("Secret", "STRING", "a\r\n", ui={"control": "HIDDEN"}),
    parameter("Draft", "BOOL", "yes"),
    parameter("Final", "BOOL", default=False),
    parameter("Range", "RANGE_EXPR", "1 - 9:2"),
    parameter("Names", "LIST[STRING]", ["a\nb", '"', "\u00e9"]),
    parameter("Files", "LIST[PATH]", ["./a", "/b/"]),
    parameter("Counts", "LIST[INT]", [], item={"minValue": 1}),
    parameter("Weights", "LIST[FLOAT]", [1, 2.50]),
    parameter("Flags", "LIST[BOOL]", [True, False]),
    parameter("Pairs", "LIST[LIST[INT]]", [[1, 2], [3]]),
]


@contextmanager
def created(farm, collection, **fields):
    response = farm.api.post(collection, json=fields)
    assert response.status_code == 201, response.text
    record = response.json()
    try:
        yield record
    finally:
        for job in farm.get("/jobs")["items"]:
            farm.api.post(f"/jobs/{job['id']}/cancel")  # a queue with a live job cannot be deleted
        farm.api.delete(f"{collection}/{record.get('id', record['name'])}").raise_for_status()


def product_with(farm, *definitions, steps=()):
    """It is named `form`."""
    steps = steps or [python_step("pass", attributes={"attr.worker.tag.absent": ["true"]})]
    template = job_template(*steps, extensions=["EXPR"], parameterDefinitions=definitions or None)
    return created(farm, "/products", name="form", template=json.dumps(template))


def queue_with(farm, *definitions):
    """It is named `conda`."""
    environment = {
        "specificationVersion": "environment-2023-09",
        "parameterDefinitions": definitions,
        "environment": {"name": "Conda", "variables": {"A": "a"}},
    }
    files = [{"template": json.dumps(environment)}]
    return created(farm, "/queues", name="conda", environments=files)
