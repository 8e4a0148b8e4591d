"""Steps and jobs that follow each other frame by frame."""

import pytest

from sqi.errors import ConflictError, InputError
from sqi.model.frames.frame_links import MAX_FRAME_JOBS, MAX_RUNS_PER_FRAME, FrameLink
from sqi.model.job_options import JobPatch
from sqi.model.ranges import IndexSet
from sqi.model.states import JobStatus, Outcome
from sqi.model.task_space import TaskSpace
from sqi.scheduler import events, machine
from sqi.server.runtime.recall import recall_jobs
from tests.store.conftest import database, postgres_database, sqlite_database  # noqa: F401
from tests.support.frame_bench import FrameBench, label
from tests.support.listed_frames import frame_space

THREE, FIVE, MOVIE = frame_space(range(1, 4)), frame_space(range(1, 6)), TaskSpace()


@pytest.fixture
def bench(sqlite_database):  # noqa: F811
    return FrameBench(sqlite_database)


def requeue(bench, job_id, *tasks, order=0):
    return bench.do(events.TasksRequeued(job_id, {order: IndexSet.of(*tasks)}))


def comp_of(bench, source="render", job_id="comp", space=THREE, **fields):
    bench.start(job_id, space, depends_on_frames=(source,), **fields)


def test_a_frame_starts_as_soon_as_its_neighbours_are_rendered(bench):
    bench.start("job", (THREE, FrameLink(1, -1, 1)), THREE)
    assert bench.job("job").steps[0].status == "pending"
    assert "1-3" in bench.why(bench.job("job"))["frame_dependency"]
    assert bench.drain() == ["job.1:1", "job.1:2", "job.0:1", "job.1:3", "job.0:2", "job.0:3"]
    assert bench.statuses("job") == ["completed"]


@pytest.mark.parametrize(
    ("mend", "rerun"),
    [
        (events.JobRetried("job"), ["job.0:2"]),
        (events.TaskRetried("job", 0, 1), ["job.0:2"]),
        (events.TaskRetried("job", 1, 1), ["job.0:2"]),
        (events.TasksRequeued("job", {0: IndexSet.of(1)}), ["job.0:2"]),
        (events.FramesSkipped("job", "2"), []),
    ],
)
def test_a_failed_frame_holds_back_only_what_needs_it_until_it_is_mended(bench, mend, rerun):
    bench.start("job", FIVE, (FIVE, FrameLink(0, -1, 0)), (MOVIE, 1))
    assert bench.drain("job.0:2")[5:] == ["job.1:1", "job.1:4", "job.1:5"]
    job = bench.job("job")
    assert (job.status, job.steps[1].abandoned) == ("failed", IndexSet.of(1, 2))
    bench.do(mend)
    assert bench.drain() == [*rerun, "job.1:2", "job.1:3", "job.2"]
    assert bench.statuses("job") == ["completed"]


def test_mending_one_of_two_frames_revives_only_its_dependents(bench):
    bench.start("job", FIVE, (FIVE, FrameLink(0)))
    bench.drain("job.0:2", "job.0:4")
    assert requeue(bench, "job", 1) == 2
    assert bench.drain() == ["job.0:2", "job.1:2"]
    assert bench.statuses("job") == ["failed"]


def test_another_job_waits_for_a_failed_frame_across_a_restart(database):  # noqa: F811
    bench = FrameBench(database)
    bench.start("render", THREE)
    comp_of(bench)
    assert bench.statuses("comp") == ["blocked"]
    assert bench.drain("render.0:2")[3:] == ["comp.0:1", "comp.0:3"]
    bench.restart()
    assert bench.statuses("render", "comp") == ["failed", "running"]
    assert list(bench.why(bench.job("comp"))) == ["failed_frames"]
    bench.do(events.JobRetried("render"))
    assert bench.drain() == ["render.0:2", "comp.0:2"]
    assert not bench.state.jobs
    assert not bench.state.dependent_jobs


def test_a_requeue_reruns_exactly_what_was_made_from_it_in_ended_jobs(database):  # noqa: F811
    bench = FrameBench(database)
    bench.start("render", FIVE)
    bench.start("comp", FIVE, (MOVIE, 0), depends_on_frames=("render 0 1",), owner="other")
    comp_of(bench, "comp", "grade", frame_space(range(1, 6), size=3))
    bench.drain()
    bench.restart()
    preview = bench.do(events.RequeuePreviewed("render", {0: IndexSet.of(2)}))
    assert [(it.job_id, list(it.tasks)) for it in preview] == [
        ("render", [2]),
        ("comp", [1, 2]),
        ("comp", [0]),
        ("grade", [0]),
    ]
    assert not bench.state.jobs
    assert requeue(bench, "render", 2) == 5
    assert sorted(bench.drain()) == ["comp.0:2", "comp.0:3", "comp.1", "grade.0:1", "render.0:3"]
    assert bench.statuses("render", "comp", "grade") == ["completed"] * 3
    assert ("requeued", "3 tasks, after frames of job render (render)") in bench.told("comp")


def test_a_dependent_that_runs_is_stopped_and_waits_for_the_new_frame(bench):
    bench.start("render", THREE)
    comp_of(bench, priority=90)
    bench.finish(bench.running()[0])
    [comping] = bench.running()
    requeue(bench, "render", 0)
    assert comping.stopping
    assert bench.drain()[:2] == ["render.0:1", "comp.0:1"]


def test_a_named_step_after_a_whole_one_follows_what_offsets_have_spread(bench):
    bench.start("job", FIVE, (FIVE, FrameLink(0, -1, 1)), (FIVE, 1))
    bench.drain()
    bench.do(events.TasksRequeued("job", dict.fromkeys(range(3), IndexSet.of(2))))
    assert [it for it in bench.drain() if "job.2" in it] == ["job.2:2", "job.2:3", "job.2:4"]


@pytest.mark.parametrize("other_count", [0, 1])
def test_a_running_frame_is_requeued_to_another_worker_if_there_is_one(bench, other_count):
    bench.start("job", MOVIE)
    [first] = bench.running()
    if other_count:
        bench.join("other")
    assert requeue(bench, "job", 0) == 1
    bench.restart()
    [stopping] = bench.running()
    assert (stopping.id, stopping.stopping) == (first.id, True)
    bench.finish(stopping, Outcome.CANCELED)
    assert [it.worker_id for it in bench.running()] == ["other" if other_count else "worker0"]
    assert bench.job("job").failed_attempts == 0


def test_frames_of_a_canceled_job_are_given_up_and_come_back_with_it(bench):
    bench.start("render", THREE)
    comp_of(bench)
    comp_of(bench, "comp", "grade")
    bench.finish(bench.running()[0])
    bench.do(events.JobCanceled("render"))
    assert bench.drain() == ["comp.0:1", "grade.0:1"]
    assert [bench.job(it).cancel_reason for it in ("comp", "grade")] == [
        "it needs frames of job render (render), which was canceled",
        "it needs frames of job comp (comp), which was canceled",
    ]
    with pytest.raises(ConflictError, match="retry that one first"):
        bench.do(events.JobRetried("comp"))
    bench.do(events.JobRetried("render"))
    assert len(bench.drain()) == 6
    assert bench.statuses("comp", "grade") == ["completed"] * 2


def test_skipping_frames_of_a_job_that_stays_canceled_revives_what_needed_them(bench):
    bench.start("render", THREE)
    comp_of(bench)
    bench.do(events.JobCanceled("render"))
    bench.drain()
    bench.do(events.FramesSkipped("render", "2"))
    assert bench.drain() == ["comp.0:2"]
    assert bench.statuses("render", "comp") == ["canceled"] * 2


@pytest.mark.parametrize("has_failed", [False, True])
def test_frames_of_a_deleted_job_are_never_taken_for_rendered(bench, has_failed):
    bench.start("render", THREE)
    comp_of(bench)
    if has_failed:
        bench.drain("render.0:3")
    bench.do(events.JobDeleted("render"))
    assert bench.drain() == []
    assert bench.job("comp").cancel_reason.endswith("(render), which was deleted")
    with pytest.raises(ConflictError, match="has been deleted; remove that dependency"):
        bench.do(events.JobRetried("comp"))
    bench.edit("comp", depends_on_frames=())
    bench.do(events.JobRetried("comp"))
    assert bench.drain()[-1] == "comp.0:3"


def test_a_task_that_is_being_stopped_does_not_outlive_the_frames_of_a_deleted_job(bench):
    one = frame_space(range(1, 2))
    bench.start("render", one)
    bench.drain()
    comp_of(bench, space=one)
    requeue(bench, "render", 0)
    bench.do(events.JobDeleted("render"))
    assert bench.drain() == []
    assert bench.job("comp").cancel_reason.endswith("(render), which was deleted")


def test_a_canceled_task_is_not_retried_without_the_frames_of_a_deleted_job(bench):
    bench.start("render", THREE)
    comp_of(bench)
    bench.do(events.JobChanged("comp", JobPatch(paused=True)))
    bench.do(events.TaskCanceled("comp", 0, 2))
    bench.drain("render.0:3")
    bench.do(events.JobDeleted("render"))
    with pytest.raises(ConflictError, match="has been deleted; remove that dependency"):
        bench.do(events.JobRetried("comp"))


def test_a_job_comes_back_though_its_last_task_ends_in_the_batch_of_the_retry(bench):
    bench.start("render", THREE, only=("nobody",))
    bench.start("comp", THREE, MOVIE, depends_on_frames=("render",))
    bench.do(events.JobCanceled("render"))
    retry = events.JobRetried("render")
    recall_jobs(bench.database, bench.state, [retry], bench.now)
    machine.apply(bench.state, retry, bench.now)
    bench.drain()
    bench.edit("render", only=())
    bench.drain()
    assert bench.statuses("render", "comp") == ["completed", "completed"]


def test_deleting_a_completed_job_takes_nothing_from_its_dependents(bench):
    bench.start("render", THREE)
    bench.drain()
    comp_of(bench)
    bench.do(events.JobDeleted("render"))
    bench.restart()
    assert len(bench.drain()) == 3
    assert requeue(bench, "comp", 0) == 1


def test_whole_jobs_come_back_down_the_chain_unless_somebody_canceled_them(database):  # noqa: F811
    bench = FrameBench(database)
    bench.start("first", MOVIE)
    for job_id, before in (("second", "first"), ("third", "second"), ("unwanted", "first")):
        bench.start(job_id, THREE, depends_on=(before,))
    bench.do(events.TaskCanceled("third", 0, 0))
    bench.drain("first.0")
    bench.do(events.JobCanceled("unwanted"))
    bench.restart()
    bench.do(events.JobRetried("first"))
    assert bench.statuses("second", "third", "unwanted") == ["blocked", "blocked", "canceled"]
    assert bench.drain()[-3:] == ["second.0:3", "third.0:2", "third.0:3"]
    assert bench.told("second") == [
        ("submitted", ""),
        ("canceled", "it depends on job first (first), which failed"),
        ("revived", "3 tasks, since job first (first) runs again"),
        ("completed", ""),
    ]


def test_a_job_comes_back_only_once_all_that_it_waits_for_run_again(bench):
    for job_id in "ab":
        bench.start(job_id, MOVIE)
    bench.start("last", MOVIE, depends_on=("a", "b"))
    bench.drain("a.0", "b.0")
    bench.do(events.JobRetried("a"))
    assert bench.drain() == ["a.0"]
    bench.do(events.JobRetried("b"))
    assert bench.drain() == ["b.0", "last.0"]


@pytest.mark.parametrize("option", ["depends_on", "depends_on_frames"])
def test_a_paused_job_comes_back_paused(bench, option):
    bench.start("render", THREE)
    bench.start("comp", THREE, status=JobStatus.PAUSED, **{option: ("render",)})
    bench.do(events.JobCanceled("render"))
    assert bench.statuses("comp") == ["canceled"]
    bench.do(events.JobRetried("render"))
    assert len(bench.drain()) == 3
    assert bench.statuses("comp") == ["paused"]


def test_scattered_frames_are_explained_from_the_first_few(bench):
    space = frame_space(range(1, 4001))
    bench.start("job", space, (space, FrameLink(0)))
    bench.do(events.FramesSkipped("job", "2-4000:2", 0))
    reason = bench.why(bench.job("job"), 1)["frame_dependency"]
    assert reason.startswith("2,000 tasks wait for frames 1-")
    assert "and more" in reason


def test_new_frames_run_the_movie_again_and_what_had_not_waited_for_them(bench):
    bench.start("render", THREE, (THREE, 0), (MOVIE, 1))
    comp_of(bench, "render 0 1")
    bench.drain()
    bench.edit("render", FIVE, FIVE, MOVIE)
    rendered = [f"render.{order}:{frame}" for order in (0, 1) for frame in (4, 5)]
    assert sorted(bench.drain()) == ["comp.0:3", *rendered, "render.2"]


def test_an_edit_adds_and_removes_dependencies_and_stops_nothing(bench):
    bench.start("comp", THREE)
    bench.start("render", THREE)
    bench.edit("comp", depends_on_frames=("render",))
    assert [(label(it), it.stopping) for it in bench.running()] == [("comp.0:1", False)]
    assert bench.job("comp").steps[0].blocked == IndexSet.of(1, 2)
    bench.edit("comp", depends_on_frames=(), depends_on=("render",))
    assert bench.statuses("comp") == ["blocked"]
    bench.edit("comp", depends_on=())
    assert bench.drain()[:3] == ["comp.0:1", "comp.0:2", "comp.0:3"]


@pytest.mark.parametrize("option", ["depends_on", "depends_on_frames"])
@pytest.mark.parametrize("named", ["a", "c"])
def test_a_cycle_is_refused_even_through_ended_jobs(bench, option, named):
    bench.start("a", THREE)
    comp_of(bench, "a", "b")
    bench.start("c", THREE, depends_on=("b",))
    bench.drain()
    with pytest.raises(InputError, match=f"^{option}: job {named} .* would close a cycle"):
        bench.edit("a", **{option: (named,)})


@pytest.mark.parametrize(
    ("entries", "space", "message"),
    [
        (["absent"], THREE, "there is no job 'absent'"),
        (["movie"], THREE, r"no step of job movie \(movie\) has frames; use --depends-on"),
        (["render"], MOVIE, "no step of this job has frames"),
        (["canceled"], THREE, "has ended as canceled; retry it first"),
        (["render x"], THREE, "write 'render x' like"),
        (["render"] * (MAX_FRAME_JOBS + 1), THREE, "more than 100 jobs"),
        (["render"], frame_space(range(2), layers=MAX_RUNS_PER_FRAME + 1), "name the frame param"),
    ],
)
def test_a_dependency_that_cannot_be_followed_is_refused(bench, entries, space, message):
    for job_id, its in (("render", THREE), ("movie", MOVIE), ("canceled", THREE)):
        bench.start(job_id, its)
    bench.do(events.JobCanceled("canceled"))
    with pytest.raises(InputError, match=f"^depends_on_frames: .*{message}"):
        bench.start("comp", space, depends_on_frames=tuple(entries))
    assert "comp" not in bench.state.jobs
