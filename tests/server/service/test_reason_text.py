"""Reasons as the API gives them."""

import re
from typing import get_args

import msgspec

from sqi.scheduler.explain.reasons import Reason
from sqi.scheduler.explain.steps import explain_step
from sqi.server.service.reason_text import view_reason
from tests.support.builders import Bench, needs
from tests.support.programs import PROJECT_DIR


def details_by_kind(bench, job):
    views = map(view_reason, explain_step(bench.state, job.steps[0], bench.now))
    return {it.kind: msgspec.json.decode(msgspec.json.encode(it.details)) for it in views}


def test_details_hold_the_facts_of_the_message():
    bench = Bench()
    bench.join("node1", "houdini", "houdini-19.5")
    job = bench.submit("job", (1, needs(attributes={"attr.worker.tag.houdini": [">=20"]})))
    need = {"name": "attr.worker.tag.houdini", "any_of": [">=20"], "all_of": []}
    assert details_by_kind(bench, job) == {
        "version": {
            "need": need,
            "cause": "out_of_range",
            "offered": {"count": 1, "first": ["19.5"]},
            "worker": "node1",
        },
        "requirement": {"need": need, "ruled_out": 1, "worker_count": 1},
        "nearest_miss": {
            "worker": "node1",
            "mismatches": [{"kind": "wrong_version", "need": need, "offered": ["19.5"]}],
        },
    }


def test_a_long_list_is_counted_in_full_and_named_in_part():
    bench = Bench()
    names = [f"node{number:02}" for number in range(14)]
    for name in reversed(names):
        bench.join(name)
    job = bench.submit("job", (15, needs()))
    assert details_by_kind(bench, job)["busy"]["workers"] == {"count": 14, "first": names[:10]}
    assert bench.why(job)["busy"] == "fitting, but busy: node00, node01, node02 and 11 more"


def test_the_reference_has_each_kind_with_its_details():
    page = (PROJECT_DIR / "docs" / "reference" / "wait-reasons.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \| (yes|no) \|[^|]+\|([^|]*)\|$", page, re.MULTILINE)
    documented = {
        kind: (acts == "yes", tuple(re.findall(r"`(\w+)`", re.sub(r"\(.*?\)", "", details))))
        for kind, acts, details in rows
    }
    assert documented == {
        it.kind: (it.needs_action, tuple(field.name for field in msgspec.structs.fields(it)))
        for it in get_args(Reason)
    }
