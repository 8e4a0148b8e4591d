"""Steps of a million frames that depend frame by frame, beside plain and small jobs."""

import statistics
from contextlib import contextmanager
from functools import partial
from itertools import count

from benchmarks.rig import RUN_COUNT, Row, command_job, median_seconds, seconds_of, temporary_farm
from benchmarks.simulated_workers import Fleet, measure_pace
from tests.support.farm import job_template, wait_until

_FRAME_COUNT = 1_000_000
_SMALL_FRAME_COUNT = 100
_WORKER_COUNT = 100
_EDIT_COUNT = 25


def measure():
    yield _submission()
    yield from _assignments()
    yield from _edits()


def linked_job(*, is_comp_first=False):
    """Each frame of Comp needs three of Render. A step that comes first is served first."""
    [step] = command_job(1, chunk_size=1)["steps"]
    [frames] = step["parameterSpace"]["taskParameterDefinitions"]
    frames["range"], frames["chunks"]["defaultTaskCount"] = "{{Param.Frames}}", "{{Param.Chunk}}"
    link = {"name": "Link", "variables": {"SQI_FRAME_DEPENDENCIES": "Render -1 1"}}
    render = step | {"name": "Render"}
    comp = step | {
        "name": "Comp",
        "dependencies": [{"dependsOn": "Render"}],
        "stepEnvironments": [link],
    }
    return job_template(
        *((comp, render) if is_comp_first else (render, comp)),
        extensions=["TASK_CHUNKING"],
        parameterDefinitions=[
            {"name": "Frames", "type": "STRING", "default": f"1-{_FRAME_COUNT}"},
            {"name": "Chunk", "type": "INT", "default": 1},
            {"name": "Samples", "type": "INT", "default": 0},
        ],
    )


def _submission():
    with temporary_farm() as farm:
        farm.start_server()
        counts = farm.get(f"/jobs/{farm.submit(linked_job())}")["task_counts"]
        assert counts["ready"] == counts["pending"] == _FRAME_COUNT
        one, large = command_job(1), linked_job()
        pairs = [
            [median_seconds(partial(farm.submit, it)) for it in (one, large)]
            for _ in range(RUN_COUNT)
        ]
    ratio = statistics.median(large_s / one_s for one_s, large_s in pairs)
    seconds = statistics.median(large_s for _, large_s in pairs)
    return Row(
        "Submit two steps of 1 million frames that depend frame by frame",
        f"{1000 * seconds:.1f} ms, {ratio:.1f} times one task",
        "at most 3 times",
        ratio <= 3,
    )


def _assignments():
    for name, is_comp_first in (("the first step runs", False), ("both steps run", True)):
        with (
            _busy_farm(command_job(_FRAME_COUNT)) as (*plain, _),
            _busy_farm(linked_job(is_comp_first=is_comp_first)) as (farm, fleet, job_id),
        ):
            pairs = [
                (measure_pace(*plain).cost_s, measure_pace(farm, fleet).cost_s)
                for _ in range(RUN_COUNT + 2)
            ]
            counts = {it["name"]: it["task_counts"] for it in farm.get(f"/jobs/{job_id}")["steps"]}
            followed = counts["Comp"]["succeeded"] + counts["Comp"]["ready"]
            assert followed > 0.9 * counts["Render"]["succeeded"]
            assert is_comp_first == bool(counts["Comp"]["succeeded"])
        ratio = statistics.median(linked_s / plain_s for plain_s, linked_s in pairs)
        cost_s = statistics.median(linked_s for _, linked_s in pairs)
        yield Row(
            f"An assignment of such a job, while {name}",
            f"{1e6 * cost_s:.0f} µs, {ratio:.2f} times a plain one",
            "under 1.5 times",
            ratio < 1.5,
        )


def _edits():
    """Each edit goes to both jobs in turn. The large one has 20,000 tasks behind it."""
    changes = {
        "an option": lambda number: {"priority": 1 + number % 40},
        "a parameter": lambda number: {"parameters": {"Samples": str(number)}},
        "the chunk size": lambda number: {"parameters": {"Chunk": str(2 + number % 5)}},
        "10 more frames": lambda number: {"add_frames": f"2{number:05}0-2{number:05}9"},
    }
    with _busy_farm(linked_job(is_comp_first=True)) as (farm, fleet, large_id):
        measure_pace(farm, fleet)
        small_id = farm.submit(linked_job(), **{"param.Frames": f"1-{_SMALL_FRAME_COUNT}"})
        numbers = count(1)

        def edit(job_id, change):
            farm.api.patch(f"/jobs/{job_id}", json=change).raise_for_status()

        for name, make_change in changes.items():
            pairs = [
                [seconds_of(partial(edit, it, change)) for it in (small_id, large_id)]
                for change in (make_change(next(numbers)) for _ in range(_EDIT_COUNT))
            ]
            small_s, large_s = map(statistics.median, zip(*pairs, strict=True))
            yield Row(
                f"Edit such a job: {name}",
                f"{1000 * large_s:.1f} ms, {large_s / small_s:.1f} times one of 100 frames",
                "at most 1.5 times",
                large_s <= 1.5 * small_s,
            )


@contextmanager
def _busy_farm(template):
    with temporary_farm() as farm:
        farm.start_server()
        job_id = farm.submit(template)
        with Fleet(farm, _WORKER_COUNT, is_holding=True) as fleet:
            wait_until(lambda: len(fleet.task_ids) == _WORKER_COUNT, "every worker to be busy")
            yield farm, fleet, job_id
            assert len(set(fleet.task_ids)) == len(fleet.task_ids), "a task was assigned twice"
