"""Scout frames go first, and a job that holds waits for approval after them."""

import pytest
from msgspec.structs import replace

from sqi.errors import InputError
from sqi.model.frames.frame_links import FrameLink
from sqi.model.frames.frames import spell_frames_of
from sqi.model.frames.scouts import scout_tasks, spread
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.model.task_space import (
    Axis,
    ContiguousChunks,
    Numbers,
    Run,
    TaskSpace,
    with_adaptive_chunks,
)
from sqi.scheduler import effects, events
from sqi.scheduler.explain.steps import headline
from tests.support.builders import Bench, change, needs, submission

SMALL = needs(vcpu=1)


def frames(count, first=1, chunk=None):
    numbers = Numbers((Run(first, count),))
    values = ContiguousChunks(numbers, chunk) if chunk else numbers
    return TaskSpace(values.count, (Axis("Frame", "CHUNK[INT]" if chunk else "INT", values),))


def submit(bench, *steps, job_id="job", **fields):
    """Each step is its space, then the orders or frame links that it depends on."""
    shapes = [
        (space.count, SMALL, *(getattr(it, "step_order", it) for it in before))
        for space, *before in steps
    ]
    event = submission(job_id, *shapes, now=bench.now, **fields)
    contents = []
    for step, content, (space, *before) in zip(
        event.job.steps, event.content.steps, steps, strict=True
    ):
        step.chunking = space.chunking
        step.frame_links = tuple(it for it in before if isinstance(it, FrameLink))
        contents.append(replace(content, tasks=space))
    bench.do(events.JobSubmitted(event.job, replace(event.content, steps=tuple(contents))))
    return event.job


def farm(slots=1):
    bench = Bench(max_attempts=1)
    bench.join("ash", cpu_count=slots)
    return bench


def run_out(bench):
    """Finishes all that starts, and names it as `step:frames`."""
    done = []
    while running := bench.running():
        step, tasks = running[0].step, IndexSet([running[0].task_indices])
        done.append(f"{step.order}:{spell_frames_of(step.space, tasks)}")
        bench.finish(running[0])
    return " ".join(done)


def actions(bench):
    return [(it.entry.action, it.entry.actor) for it in bench.sent(effects.AddHistory)]


@pytest.mark.parametrize(
    ("count", "picked"),
    [(1, [1]), (2, [1, 100]), (3, [1, 50, 100]), (5, [1, 25, 50, 75, 100])],
)
def test_scouts_are_spread_evenly(count, picked):
    assert spread([range(1, 101)], count) == picked


def test_scouts_go_by_frame_numbers_and_leave_out_retired_tasks():
    space = frames(5, first=11).appended(frames(5), frames(1, first=15))
    tasks = IndexSet([range(11)]) - IndexSet.of(4)
    assert list(scout_tasks(space, tasks, 3, 99)) == [5, 9, 10]
    assert scout_tasks(space, tasks, 1000, 9999) == tasks


def test_a_frame_is_scouted_for_each_value_of_other_axes_up_to_a_limit():
    cameras = Axis("Camera", "INT", Numbers((Run(1, 100_000),)), stride=10)
    space = TaskSpace(1_000_000, (*frames(10).axes, cameras))
    assert list(scout_tasks(space, IndexSet([range(space.count)]), 2, 6)) == [0, 9, 10, 19, 20, 29]


@pytest.mark.parametrize(
    ("space", "order"),
    [
        (frames(5), "0:1 0:3 0:5 0:2 0:4"),
        (frames(15, chunk=3), "0:1-3 0:7-9 0:13-15 0:4-6 0:10-12"),
        (with_adaptive_chunks(frames(9, chunk=3), "Frame", 60), "0:1 0:5 0:9 0:2-4 0:6-8"),
    ],
)
def test_without_hold_scouts_only_go_first(space, order):
    bench = farm()
    job = submit(bench, (space,), scout=3)
    assert (run_out(bench), job.status) == (order, "completed")


def test_a_job_without_frames_spreads_over_its_tasks():
    bench = farm(8)
    bench.submit("job", (9, SMALL), scout=3, hold=True)
    assert [it.task_index for it in bench.running()] == [0, 4, 8]


def test_a_held_job_pauses_after_its_scouts_and_resuming_approves_it():
    bench = farm(8)
    job = submit(bench, (TaskSpace(),), (frames(5), 0), (TaskSpace(), 1), scout=3, hold=True)
    bench.finish(bench.running()[0])
    assert "3 tasks left); 2 other tasks wait" in bench.why(job, 1)["scouting"]
    assert headline(bench.state, job, bench.now).kind == "scouting"
    assert (run_out(bench), job.status) == ("1:1 1:3 1:5", "paused")
    assert actions(bench) == [("paused", None)]
    assert list(bench.why(job, 1)) == ["approval"]
    assert headline(bench.state, job, bench.now).kind == "approval"
    bench.do(change("job", paused=False))
    assert "approved" in dict(actions(bench))
    assert (run_out(bench), job.status) == ("1:2 1:4 2:", "completed")


def test_a_later_step_awaits_approval_even_if_every_frame_is_a_scout():
    bench = farm()
    job = submit(bench, (frames(2),), (TaskSpace(), 0), scout=3, hold=True)
    assert (run_out(bench), job.status) == ("0:1 0:2", "paused")


def test_scouts_behind_a_whole_step_are_not_waited_for():
    bench = farm()
    job = submit(bench, (frames(3),), (frames(3), 0), scout=2, hold=True)
    assert (run_out(bench), job.status) == ("0:1 0:3", "paused")
    bench.do(change("job", paused=False))
    assert run_out(bench) == "0:2 1:1 1:3 1:2"


def test_resuming_another_pause_approves_nothing():
    bench = farm(8)
    job = submit(bench, (frames(5),), scout=2, hold=True)
    bench.do(change("job", paused=True))
    run_out(bench)
    assert list(bench.why(job)) == ["paused", "scouting"]
    bench.do(change("job", paused=False))
    assert (bench.running(), job.status, job.approval) == ([], "paused", "awaited")


def test_scouts_that_fail_or_are_canceled_or_skipped_have_ended_too():
    bench = farm()
    job = submit(bench, (frames(5),), scout=3, hold=True)
    bench.do(events.TaskCanceled("job", 0, 2))
    bench.do(events.FramesSkipped("job", "5"))
    bench.finish(bench.running()[0], Outcome.FAILED)
    assert "(0 succeeded, 1 failed)" in bench.why(job)["approval"]
    bench.do(events.JobRetried("job"))
    assert (run_out(bench), job.approval) == ("0:1 0:3", "awaited")


def test_a_scout_that_is_requeued_runs_before_the_approval():
    bench = farm()
    job = submit(bench, (frames(5),), scout=2, hold=True)
    run_out(bench)
    bench.do(events.TasksRequeued("job", {0: IndexSet.of(4)}))
    assert (job.status, job.park_reason) == ("running", None)
    assert (run_out(bench), job.approval) == ("0:5", "awaited")


def test_a_job_that_is_canceled_and_retried_still_needs_its_approval():
    bench = farm()
    job = submit(bench, (frames(5),), scout=2, hold=True)
    run_out(bench)
    bench.do(events.JobCanceled("job"))
    assert job.approval == "not_asked"
    bench.ask(job, events.JobRetried("job"))
    assert (bench.running(), job.approval) == ([], "awaited")


def test_edits_while_held_add_scouts_or_end_the_hold():
    bench = farm()
    job = submit(bench, (frames(5),), scout=2, hold=True)
    run_out(bench)
    bench.do(change("job", priority=60))
    assert job.approval == "awaited"
    bench.do(change("job", scout=3))
    assert (run_out(bench), job.approval) == ("0:3", "awaited")
    bench.do(change("job", hold=False))
    assert (run_out(bench), job.status) == ("0:2 0:4", "completed")


def test_a_running_job_can_be_made_to_scout_and_hold():
    bench = farm()
    job = submit(bench, (frames(9),))
    bench.do(change("job", scout=3, hold=True))
    assert (run_out(bench), job.status) == ("0:1 0:5 0:9", "paused")


@pytest.mark.parametrize("hold", [True, False])
def test_a_comp_scouts_as_soon_as_its_frames_are_ready(hold):
    bench = farm()
    submit(bench, (frames(4),), (frames(4), FrameLink(0)), scout=2, hold=hold)
    rest = "" if hold else " 0:2 0:3 1:2 1:3"
    assert run_out(bench) == "0:1 0:4 1:1 1:4" + rest


def test_scouts_that_need_frames_which_are_held_back_are_not_waited_for():
    bench = farm()
    job = submit(bench, (frames(5),), (frames(5), FrameLink(0, 0, 1)), scout=2, hold=True)
    assert (run_out(bench), job.status) == ("0:1 0:5 1:5", "paused")
    assert headline(bench.state, job, bench.now).kind == "approval"


def test_scouts_wait_for_the_frames_of_another_job():
    bench = farm()
    submit(bench, (frames(3),), job_id="render")
    job = submit(bench, (frames(3),), scout=1, hold=True, depends_on_frames=("render",))
    assert job.status == "blocked"
    assert headline(bench.state, job, bench.now).kind == "frame_dependency"
    assert (run_out(bench), job.status) == ("0:1 0:2 0:3 0:1", "paused")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"hold": True}, "--scout.*--paused"), ({"scout": 1001}, "at most 1,000")],
)
def test_options_that_cannot_work_are_refused(options, message):
    bench = farm()
    with pytest.raises(InputError, match=message):
        submit(bench, (frames(5),), **options)
    submit(bench, (frames(5),))
    with pytest.raises(InputError, match=message):
        bench.do(change("job", **options))
