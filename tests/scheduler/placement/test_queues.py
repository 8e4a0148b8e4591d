import pytest

from sqi.errors import ConflictError, InputError
from sqi.model.catalog import FarmRecord, Queue
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.model.task_space import Chunking
from sqi.scheduler import events
from sqi.scheduler.lifecycle.failures import RetryPolicy, retry_policy
from tests.support.builders import Bench, change, needs

SMALL = needs(vcpu=1)


@pytest.fixture
def bench():
    bench = Bench(retry_delay_s=0)
    bench.join("a")
    return bench


def finish_all(bench):
    while bench.running():
        bench.finish(bench.running()[0])


def test_the_queues_priority_comes_before_the_jobs(bench):
    bench.define_queue("rush", priority=1)
    bench.submit("loud", (9, needs()), priority=99)
    bench.submit("rushed", (9, needs()), queue_id="rush", priority=1)
    bench.finish(bench.running()[0])
    assert bench.running_jobs() == ["rushed"]
    bench.define_queue("rush", priority=0)
    bench.finish(bench.running()[0])
    assert bench.running_jobs() == ["loud"]


def test_a_paused_queue_starts_nothing(bench):
    bench.define_queue("night", paused=True)
    job = bench.submit("job", (1, needs()), queue_id="night")
    assert bench.why(job) == {"queue_paused": "queue night of farm default is paused"}
    bench.define_queue("night", paused=False)
    assert bench.running_jobs() == ["job"]


def test_caps_of_queue_and_farm_hold_and_delay_no_other_work(bench):
    bench.define_farm("film", max_concurrent_tasks=3)
    bench.define_queue("comp", "film-id", max_concurrent_tasks=2)
    bench.define_queue("light", "film-id")
    comp = bench.submit("comp", (9, SMALL), farm_id="film-id", queue_id="comp")
    light = bench.submit("light", (9, SMALL), farm_id="film-id", queue_id="light")
    bench.submit("other", (1, SMALL))
    assert bench.running_jobs() == ["comp", "comp", "light", "other"]
    assert bench.why(comp)["limit"] == "queue comp has reached its cap of 2 tasks at a time"
    assert bench.why(light)["limit"].startswith("farm film")
    finish_all(bench)
    assert comp.status == light.status == "completed"


def test_a_worker_bound_to_a_farm_takes_only_its_work():
    bench = Bench()
    bench.join("bound", farm_id="Film")
    job = bench.submit("job", (1, needs()))
    assert "bound serve only others" in bench.why(job)["other_farm"]
    bench.define_farm("film")
    bench.define_queue("comp", "film-id")
    bench.submit("film", (1, needs()), farm_id="film-id", queue_id="comp")
    assert bench.running_jobs() == ["film"]


def test_a_queue_with_work_stays_and_a_farm_takes_its_queues_with_it(bench):
    bench.define_farm("film")
    bench.define_queue("comp", "film-id")
    bench.submit("job", (1, needs()), farm_id="film-id", queue_id="comp")
    for event in (
        events.RecordDeleted(FarmRecord, "film-id"),
        events.RecordDeleted(Queue, "default"),
    ):
        with pytest.raises(ConflictError):
            bench.do(event)
    finish_all(bench)
    bench.do(events.RecordDeleted(FarmRecord, "film-id"))
    assert [queue.id for queue in bench.state.catalog.all(Queue)] == ["default"]


def test_retry_settings_are_inherited_one_by_one(bench):
    bench.define_farm("film", max_attempts=7, retry_delay_seconds=8, failure_limit=9)
    bench.define_queue("comp", "film-id", retry_delay_seconds=0, failure_limit=2)
    job = bench.submit("job", (1, needs()), farm_id="film-id", queue_id="comp", failure_limit=0)
    assert retry_policy(bench.state, job) == RetryPolicy(7, 0, 0)


def test_the_failure_limit_parks_a_job_until_it_is_resumed(bench):
    job = bench.submit("job", (5, needs()), failure_limit=2)
    for _ in range(2):
        bench.finish(bench.running()[0], Outcome.FAILED)
    assert (job.status, bench.running()) == ("paused", [])
    assert "failure limit of 2" in bench.why(job)["parked"]
    bench.do(change("job", paused=False))
    assert (job.status, job.park_reason, job.failed_attempts) == ("running", None, 0)


def test_a_job_is_blocked_until_all_that_it_depends_on_complete(bench):
    bench.submit("first", (1, SMALL))
    bench.submit("second", (1, SMALL))
    last = bench.submit("last", (1, SMALL), depends_on=("first", "second"))
    bench.finish(bench.running()[0])
    assert last.status == "blocked"
    assert bench.why(last) == {"job_dependency": "it waits for job second (second) to complete"}
    bench.finish(bench.running()[0])
    assert bench.running_jobs() == ["last"]
    with pytest.raises(InputError, match="no job 'absent'"):
        bench.submit("orphan", (1, SMALL), depends_on=("absent",))


@pytest.mark.parametrize("ending", [events.JobCanceled, events.JobDeleted])
def test_a_whole_chain_is_canceled_with_its_head(bench, ending):
    bench.submit("0", (1, needs("maya")))
    chain = [bench.submit(str(n), (1, SMALL), depends_on=(str(n - 1),)) for n in range(1, 30)]
    bench.do(ending("0"))
    assert {job.status for job in chain} == {"canceled"}


def test_a_canceled_dependent_is_retried_only_after_the_job_before_it(bench):
    first = bench.submit("first", (1, SMALL), max_attempts=1)
    second = bench.submit("second", (1, SMALL), depends_on=("first",))
    bench.finish(bench.running()[0], Outcome.FAILED)
    bench.reload(first)
    with pytest.raises(ConflictError, match=r"job first \(first\), which .* retry that one first"):
        bench.ask(second, events.JobRetried("second"))
    bench.ask(first, events.JobRetried("first"))
    bench.ask(second, events.JobRetried("second"))
    assert (second.status, second.cancel_reason) == ("blocked", None)
    finish_all(bench)
    assert second.status == "completed"


def test_requeued_frames_run_again_and_then_what_was_made_from_them(bench):
    job = bench.submit("job", (5, SMALL), (1, SMALL, 0))
    finish_all(bench)
    bench.started.clear()
    assert bench.ask(job, events.TasksRequeued("job", {0: IndexSet.of(1, 3)})) == 3
    assert job.status == "running"
    finish_all(bench)
    assert [it.task_key[1:] for it in bench.started] == [(0, 1), (0, 3), (1, 0)]
    assert job.status == "completed"


def test_a_later_step_that_runs_is_stopped_when_its_input_is_requeued(bench):
    job = bench.submit("job", (1, SMALL), (1, SMALL, 0))
    bench.finish(bench.running()[0])
    encoding = bench.running()[0]
    bench.do(events.TasksRequeued("job", {0: IndexSet.of(0)}))
    assert encoding.stopping
    finish_all(bench)
    assert [it.step.order for it in bench.started] == [0, 1, 0, 1]
    assert job.status == "completed"


def chunked(bench, frames, **fields):
    chunking = Chunking("Frame", 5, 60.0, frames, ((0, frames),))
    return bench.submit("job", (frames, needs()), chunking=chunking, **fields)


@pytest.mark.parametrize(("frame_s", "sizes"), [(1, [5, 20, 60, 60, 55]), (30, [5, 2, 2, 2, 2])])
def test_adaptive_chunks_approach_their_target_time(bench, frame_s, sizes):
    chunked(bench, 200)
    while bench.running():
        bench.wait(frame_s * bench.running()[0].task_count)
        bench.finish(bench.running()[0])
    assert [attempt.task_count for attempt in bench.started[:5]] == sizes


def test_a_bad_frame_of_an_adaptive_chunk_fails_alone(bench):
    job = chunked(bench, 10, max_attempts=2)
    while bench.running():
        attempt = bench.running()[0]
        bench.finish(attempt, Outcome.FAILED if 3 in attempt.task_indices else Outcome.SUCCEEDED)
    assert (job.steps[0].failed, job.failed_attempts) == (IndexSet.of(3), 2)
    assert len(job.steps[0].succeeded) == 9


def test_a_lost_chunk_is_resumed_and_a_canceled_frame_frees_the_rest(bench):
    job = chunked(bench, 5)
    held = bench.running()
    bench.do(events.WorkerLost("a"))
    bench.join("a", holding=held)
    assert bench.running() == held
    bench.do(events.TaskCanceled("job", 0, 2))
    finish_all(bench)
    assert [list(it.task_indices) for it in bench.started[1:]] == [[0, 1], [3, 4]]
    assert job.steps[0].canceled == IndexSet.of(2)


@pytest.mark.parametrize(
    ("ending", "words"), [(events.JobCanceled, "was canceled"), (events.JobDeleted, "was deleted")]
)
def test_a_job_says_with_which_other_it_was_canceled(bench, ending, words):
    first = bench.submit("first", (1, needs("maya")))
    second = bench.submit("second", (1, SMALL), depends_on=("first",))
    bench.do(ending("first"))
    assert first.cancel_reason is None
    assert second.cancel_reason == f"it depends on job first (first), which {words}"


@pytest.mark.parametrize(
    "request_",
    [
        events.JobRetried("job"),
        events.TaskRetried("job", 0, 0),
        events.TasksRequeued("job", {0: IndexSet.of(0)}),
    ],
)
@pytest.mark.parametrize(
    ("deletion", "message"),
    [
        (events.JobDeleted("first"), "job first, which has been deleted; submit it again"),
        (events.RecordDeleted(Queue, "night"), "its queue has been deleted; move it"),
    ],
)
def test_a_job_is_not_run_again_without_its_queue_or_prerequisite(
    bench, request_, deletion, message
):
    bench.define_queue("night", max_concurrent_tasks=1)
    first = bench.submit("first", (1, needs("maya")))
    job = bench.submit("job", (1, SMALL), depends_on=("first",), queue_id="night")
    bench.do(events.JobCanceled("first"))
    bench.ask(first, deletion)
    with pytest.raises(ConflictError, match=message):
        bench.ask(job, request_)
    assert job.status == "canceled"
