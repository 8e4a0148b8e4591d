"""The comparison names each kind of loss, and lets additions pass."""

import copy
from dataclasses import dataclass

import click
import msgspec
import pytest

from tests.releases import recordings
from tests.releases.losses import losses, outline_openapi
from tests.releases.surface import describe_command, describe_export, describe_settings

GONE = object()
JOBS = "paths /api/v1/jobs get"
SCHEMAS = "components schemas"
TEXT = {"type": "string"}


def losses_after(place, value):
    """Of the first release's OpenAPI description, changed in one place."""
    old = recordings.read("db158da", "surface")["openapi"]
    holder = new = copy.deepcopy(old)
    *keys, last = (int(key) if key[0] == "0" else key for key in place.split())
    for key in keys:
        holder = holder[key]
    if value is GONE:
        del holder[last]
    else:
        holder[last] = value
    return losses(outline_openapi(old), outline_openapi(new))


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (JOBS, GONE, "GET /api/v1/jobs is gone"),
        (f"{JOBS} operationId", "jobs", "id was 'list_jobs' and is 'jobs'"),
        (f"{JOBS} responses 401", GONE, "status 401 is gone"),
        (f"{JOBS} parameters 0", GONE, "query status is gone"),
        (f"{JOBS} parameters 0 required", True, "query status > limit required"),
        ("paths /healthz get security", [{"token": []}], "GET /healthz > limit choices"),
        (f"{SCHEMAS} JobStatus enum 0", GONE, "limit choices was ['pending'"),
        (f"{SCHEMAS} Verdict enum 0", GONE, "value unmatched is gone"),
        (f"{SCHEMAS} Task properties name", GONE, "field name is gone"),
        (f"{SCHEMAS} Reason required 0", GONE, "field kind > guarantee of presence is gone"),
        (f"{SCHEMAS} Token properties id", {"anyOf": [TEXT, {"type": "null"}]}, "id > limit types"),
        (f"{SCHEMAS} FarmRequest properties name maxLength", 9, "maxLength was 200 and is 9"),
        (f"{SCHEMAS} QueueRequest properties priority default", 1, "default was 0 and is 1"),
        (f"{SCHEMAS} TokenRequest additionalProperties", False, "limit known fields only"),
    ],
)
def test_a_loss_in_the_openapi_description_is_named(place, value, message):
    assert message in "\n".join(losses_after(place, value))


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (f"{SCHEMAS} Reason properties cause", {"$ref": "#/components/schemas/Reason"}),
        (f"{SCHEMAS} TokenRequest properties note", TEXT),
        (f"{SCHEMAS} TokenRequest required", []),
        (f"{SCHEMAS} FarmRequest properties name maxLength", 999),
    ],
)
def test_an_addition_to_the_openapi_description_is_no_loss(place, value):
    assert losses_after(place, value) == []


def test_losses_in_a_command_are_named():
    def command(*parameters):
        return describe_command(click.Command("run", params=list(parameters)))

    old = command(click.Option(["-n", "--limit"], type=click.IntRange(min=0), default=5))
    new = command(
        click.Option(["--limit"], type=click.IntRange(min=1), default=6),
        click.Option(["--optional"]),
        click.Argument(["job"]),
    )
    assert losses(old, new) == [
        "-n is gone",
        "--limit > default was 5 and is 6",
        "--limit > limit minimum was 0 and is 1",
        "argument 1 is new and required",
    ]


def test_losses_in_settings_are_named():
    old = msgspec.defstruct("Old", [("port", int, 80), ("host", str, "")])
    new = msgspec.defstruct("New", [("port", int, 81), ("address", str, "")])
    assert losses(describe_settings(old), describe_settings(new)) == [
        "port > default was 80 and is 81",
        "host is gone",
    ]


def test_losses_in_a_class_and_in_what_it_returns_are_named():
    @dataclass
    class Counts:
        total: int
        failed: int

    @dataclass
    class Renamed:
        total: int
        more: int

    class Old:
        def count(self, job, status=None, *, limit=1) -> Counts: ...

    class New:
        def count(self, job, *, status=None, limit=2, queue, farm=None) -> Renamed: ...

    assert losses(describe_export(Old, {}), describe_export(New, {})) == [
        "count > parameter status > position is gone",
        "count > parameter limit > default was 1 and is 2",
        "count > result > failed is gone",
        "count > parameter queue is new and required",
    ]


def test_answers_may_gain_fields_but_not_change():
    old = {"items": [{"name": "a", "project": None}], "reasons": ["paused"]}
    new = {"items": [{"name": "b", "colour": "red"}], "reasons": ["paused", "offline"]}
    assert losses(old, new) == [
        "items > 0 > name was 'a' and is 'b'",
        "items > 0 > project is gone",
        "reasons was ['paused'] and is ['paused', 'offline']",
    ]
