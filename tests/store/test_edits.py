"""Edits and skips, from the scheduler's events to the database and back."""

import pytest
from msgspec.structs import replace

from sqi.errors import ConflictError, InputError
from sqi.model.frames.frames import with_more_frames
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, Outcome
from sqi.model.task_ids import TaskKey
from sqi.model.task_space import Axis, Listed, TaskSpace
from sqi.scheduler import events
from sqi.scheduler.editing import edits, reshaping, skips
from sqi.store.previews import list_job_previews, save_preview
from tests.support.builders import needs
from tests.support.edit_bench import EditBench, frames

MOVIE = TaskSpace()


@pytest.fixture
def bench(sqlite_database):
    return EditBench(sqlite_database, max_attempts=1)


def test_options_and_the_name_change_together_and_once(bench):
    bench.start(frames("1-3"), project="old")
    patch = {"options": {"priority": 80}, "unset": ("project",), "name": "shot"}
    assert bench.edit(**patch)
    assert not bench.edit(**patch)
    bench.restart()
    assert (bench.job.name, bench.job.options.given_fields()) == ("shot", {"priority": 80})
    assert bench.history[1:] == [
        ("edited", "name: job -> shot; priority: 50 -> 80; project: old -> unset")
    ]


def test_a_refused_edit_changes_nothing(bench):
    bench.join("a")
    bench.start(frames("1-3"), frames("1-3", cameras="AB"))
    bench.end(bench.running()[0])
    with pytest.raises(ConflictError, match="Step0 has begun"):
        bench.edit(frames("1-3", cameras="A"), frames("1-9", cameras="AB"), name="other")
    assert (bench.job.name, bench.job.revision, bench.job.steps[1].task_count) == ("job", 0, 6)
    assert not bench.state.effects


def test_other_parameters_may_change_until_the_step_begins(bench):
    bench.start(frames("1-2", cameras="AB"))
    bench.edit(frames("5", cameras="XYZ"))
    bench.join("a")
    assert bench.drain() == ["5"] * 3
    assert bench.paths() == ["/X/5", "/Y/5", "/Z/5"]


def test_frames_that_are_paired_with_another_parameter_cannot_be_widened():
    frame = frames("1-2").axes[0]
    paired = TaskSpace(2, (frame, Axis("Camera", "STRING", Listed(("A", "B")))))
    assert with_more_frames(paired, [range(1, 3)]) is paired
    with pytest.raises(InputError, match="pairs each frame"):
        with_more_frames(paired, [range(3, 4)])
    wider = with_more_frames(frames("1-4", 2, cameras="AB", eyes="lr"), [range(3, 9)])
    assert wider == frames("1-8", 2, cameras="AB", eyes="lr")


def test_a_moved_job_counts_against_its_new_queue(bench):
    bench.define_queue("small", max_concurrent_tasks=1)
    bench.define_queue("other", max_concurrent_tasks=2)
    for name in "abc":
        bench.join(name)
    bench.start(frames("1-9"), queue_id="small")
    bench.edit(queue_id="other")
    assert len(bench.running()) == 2
    assert +bench.state.running_by_queue == {"other": 2}
    bench.restart()
    assert len(bench.drain()) == 9
    assert not +bench.state.running_by_queue


def test_a_job_cannot_move_to_another_farm(bench):
    bench.define_farm("far")
    bench.define_queue("there", farm_id="far-id")
    bench.start(frames("1"))
    with pytest.raises(InputError, match="another farm"):
        bench.edit(queue_id="there")


def test_new_requirements_reach_other_workers(bench):
    bench.join("plain")
    bench.join("gpu", "gpu")
    bench.start(frames("1-4"), status=JobStatus.PAUSED)
    bench.edit(frames("1-4"), requirements=needs("gpu"), paused=False)
    assert [(it.worker_id, it.revision) for it in bench.running()] == [("gpu", 1)]


def test_a_shorter_retry_delay_reaches_a_task_that_waits(bench):
    bench.join("a")
    bench.start(frames("1"), max_attempts=2, retry_delay_seconds=3600)
    bench.end(bench.running()[0], Outcome.FAILED)
    bench.edit(options={"retry_delay_seconds": 1})
    bench.wait(2)
    assert bench.running()


def test_added_frames_reopen_a_job_and_remake_its_movie(bench):
    bench.join("a")
    bench.start(frames("1-4", 2), (frames("1-4", 4), 0), (MOVIE, 1))
    bench.drain()
    bench.edit(frames("1-7", 2), frames("1-7", 4), MOVIE)
    assert bench.drain() == ["5-6", "7-7", "5-7", "Step2"]
    assert bench.ends == [JobStatus.COMPLETED] * 2
    assert ("edited", "added frames 5-7 of Step0, 5-7 of Step1") in bench.history


def test_dropping_the_failed_frame_lets_the_job_complete(bench):
    bench.join("a")
    bench.start(frames("1-2"), (MOVIE, 0))
    bench.end(bench.running()[0])
    bench.end(bench.running()[0], Outcome.FAILED)
    bench.edit(frames("1"), MOVIE)
    assert bench.drain() == ["Step1"]
    assert bench.ends == [JobStatus.FAILED, JobStatus.COMPLETED]


def test_frames_that_are_added_one_by_one_stay_one_part(bench):
    bench.start(frames("1"))
    for last in range(2, 30):
        bench.edit(frames(f"1-{last}"))
    assert bench.job.steps[0].space == frames("1-29")


@pytest.mark.parametrize("adaptive", [False, True])
def test_editing_a_huge_job_takes_only_a_few_runs(bench, adaptive):
    bench.join("a")
    bench.start(frames("1-50000000", 1, adaptive=adaptive))
    bench.end(bench.running()[0])
    for text, size in [("1-50000000", 7), ("1-50000000:2", 3), ("1-60000000", 10)]:
        bench.edit(frames(text, size, adaptive=adaptive))
    assert bench.skip("30000001") == 1
    step = bench.job.steps[0]
    assert len(step.space.parts) < 10
    assert step.retired.run_count + step.waiting.run_count < 10


def test_the_limits_on_edits_are_kept(bench, monkeypatch):
    bench.start(frames("1-100", 2))
    bench.edit(frames("1-100", 3))
    for module, name, value, words in [
        (reshaping, "MAX_PARTS", 2, "more than 2 parts"),
        (reshaping, "MAX_TASKS_EVER", 100, "more than 100 tasks"),
        (edits, "MAX_REVISIONS", 1, "changed 1 times"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(module, name, value)
            with pytest.raises((ConflictError, InputError), match=words):
                bench.edit(frames("1-100", 4))


def test_an_edit_that_was_prepared_for_an_earlier_revision_is_refused(bench):
    bench.start(frames("1"))
    bench.edit(frames("1-2"))
    stale = events.Replan(0, {}, ())
    with pytest.raises(ConflictError, match="edited meanwhile"):
        bench.do(replace(events.JobChanged("job", events.JobPatch()), replan=stale))


def test_the_rest_of_a_split_chunk_waits_until_the_chunk_has_stopped(database):
    bench = EditBench(database)
    bench.join("a")
    bench.join("b")
    bench.start(frames("1-10", 10))
    assert bench.skip("5") == 1
    bench.restart()
    [stopping] = bench.running()
    assert stopping.stopping
    bench.end(stopping, warning="of the retired task")
    assert (bench.paths(), bench.warned()) == ([], {"skipped": "5"})
    assert bench.drain() == ["1-4", "6-10"]
    assert bench.job.status == JobStatus.COMPLETED
    bench.do(events.TasksRequeued("job", {0: bench.job.steps[0].skipped}))
    assert (bench.drain(), bench.warned()) == (["5-5"], {})


def test_a_retired_task_leaves_no_outputs_warnings_or_previews(database):
    bench = EditBench(database, max_attempts=1)
    bench.join("a")
    bench.start(frames("1-4", 2))
    bench.end(bench.running()[0])
    bench.end(bench.running()[0], Outcome.FAILED, warning="doubtful")
    for index in (0, 1):
        save_preview(database, TaskKey("job", 0, index), 1, "picture", f"p{index}")
    bench.edit(frames("1-4", 1))
    assert save_preview(database, TaskKey("job", 0, 1), 1, "late", "p2") == {"p2"}
    assert (bench.paths(), bench.warned()) == (["//1", "//2"], {})
    assert [key for _, _, key in list_job_previews(database, "job", 10, 0)[0]] == ["p0"]
    assert bench.job.steps[0].failed == IndexSet.of(2, 3)
    assert bench.ends == [JobStatus.FAILED]


def test_a_failed_job_goes_on_when_its_bad_frame_is_skipped(bench):
    bench.join("a")
    bench.start(frames("1-3", 3), (frames("1-3"), 0), frames("2"))
    while running := bench.running():
        bench.end(running[0], Outcome.FAILED)
    assert bench.skip("2") == 1
    assert bench.drain() == ["1-1", "3-3", "1", "2", "3"]
    assert bench.ends == [JobStatus.FAILED, JobStatus.COMPLETED]
    assert ("skipped", "frame 2 of Step0, 2 of Step2") in bench.history


def test_a_frame_that_is_done_in_one_step_is_skipped_in_the_next(bench):
    bench.join("a")
    bench.start(frames("1-2"), (frames("1-2"), 0))
    bench.end(bench.running()[0])
    assert bench.skip("1-2") == 2
    assert [list(step.skipped) for step in bench.job.steps] == [[1], [0]]
    assert bench.skip("1") == 0


def test_a_repeated_skip_reaches_a_later_step_only_once_the_frame_has_failed_there(bench):
    bench.start(frames("1"), (frames("1"), 0), (frames("1"), 1))
    assert [bench.skip("1"), bench.skip("1")] == [1, 0]
    bench.join("a")
    while running := bench.running():
        bench.end(running[0], Outcome.FAILED)
    assert [bench.skip("1"), bench.skip("1")] == [1, 0]
    assert [len(step.skipped) for step in bench.job.steps] == [1, 1, 0]


def test_a_skip_that_is_scattered_over_many_steps_is_refused(bench, monkeypatch):
    monkeypatch.setattr(skips, "_MOST_RUNS_WORKED", 100)
    bench.start(*[frames("1-100", 10)] * 3)
    with pytest.raises(InputError, match="name fewer frames at a time, or one step"):
        bench.skip("1-100:2")
    assert bench.skip("1-100:2", step_order=0) == 50
