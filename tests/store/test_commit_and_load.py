import pytest

from sqi.errors import UnavailableError
from sqi.model.job_options import JobOptions
from sqi.model.listing import JobFilter, PageRequest
from sqi.model.states import JobStatus, Outcome
from sqi.scheduler import effects, events
from sqi.store import queries
from sqi.store.commit import commit
from sqi.store.load import load_job_parameters, load_jobs, load_state, load_step_content
from tests.support.builders import OTHER_OPTIONS, Bench, change, needs, submission


class StoredBench(Bench):
    def __init__(self, database, **policy):
        super().__init__(**policy)
        self.database = database

    def do(self, event=None):
        answer = super().do(event)
        commit(self.database, [it for it in self.effects if not isinstance(it, effects.Send)])
        return answer


@pytest.fixture
def bench(database):
    return StoredBench(database, retry_delay_s=0)


def test_farm_comes_back_as_it_was(bench, database):
    worker = bench.join("worker", "maya", vram_mb=[8000])
    job = bench.submit("job", (10**6, needs("maya", vcpu=2)), (1, needs(), 0), project="Étoile")
    bench.finish(bench.running()[0])
    bench.finish(bench.running()[0], Outcome.FAILED)
    stored = load_state(database)
    [stored_job], [stored_worker] = stored.jobs, stored.workers
    first, second = stored_job.steps
    assert stored_worker.profile == worker.profile
    assert (stored_job.options.project, stored_job.status) == ("Étoile", JobStatus.RUNNING)
    assert (first.requirements, str(first.succeeded)) == (job.steps[0].requirements, "0")
    assert {it.id for it in first.running.values()} == set(worker.attempts)
    assert first.retry_states[1].failed_on == ("worker",)
    assert second.depends_on == (0,)
    assert load_job_parameters(database, "job") == {"Name": "value"}
    assert load_step_content(database, "job", 1).plan.job_name == "job"


def test_every_option_is_stored_and_so_is_a_change_to_it(bench, database):
    bench.submit("job", (1, needs()))
    assert load_jobs(database, ["job"])[0].options == JobOptions()
    bench.do(change("job", priority=7))
    assert load_jobs(database, ["job"])[0].options == JobOptions(priority=7)
    job = bench.state.jobs["job"]
    job.options = OTHER_OPTIONS  # an edit would refuse dependencies on jobs that do not exist
    commit(database, [effects.SaveJob(job)])
    assert load_jobs(database, ["job"])[0].options == OTHER_OPTIONS


def test_any_field_that_may_change_is_stored_when_it_does(bench, database):
    step = bench.submit("job", (1, needs("maya"))).steps[0]
    step.requirements = needs("houdini")
    commit(database, [effects.SaveStep(step)])
    assert load_jobs(database, ["job"])[0].steps[0].requirements == needs("houdini")


def test_ended_job_is_loaded_only_on_request(bench, database):
    bench.join("worker")
    bench.submit("job", (1, needs()))
    bench.do(events.JobCanceled("job"))
    assert len(load_state(database).jobs) == 1, "its attempt is still being stopped"
    bench.finish(bench.running()[0])
    assert load_state(database).jobs == []
    assert [job.status for job in load_jobs(database, ["job", "unknown"])] == ["canceled"]


def test_attempts_are_numbered_within_their_task(bench, database):
    bench.join("worker")
    bench.submit("job", (2, needs()))
    bench.finish(bench.running()[0], Outcome.FAILED, "no licence")
    bench.finish(bench.running()[0])
    records, total = queries.list_job_attempts(database, "job", PageRequest(limit=10))
    assert total == 3
    assert [(it.task.task_index, it.number, it.outcome) for it in records] == [
        (0, 1, "failed"),
        (0, 2, "succeeded"),
        (1, 1, None),
    ]
    assert queries.latest_failures(database, "job") == {(0, 0): "no licence"}


def test_deleting_a_job_takes_its_history(bench, database):
    bench.join("worker")
    bench.submit("job", (1, needs()))
    [attempt] = bench.running()
    bench.do(events.JobDeleted("job"))
    bench.finish(attempt, Outcome.CANCELED)
    assert queries.find_attempt(database, attempt.id) is None
    assert load_step_content(database, "job", 0) is None


def test_batch_is_stored_whole_or_not_at_all(bench, database):
    bench.submit("taken", (1, needs()))
    batch = [submission(job_id, (1, needs())) for job_id in ("new", "taken")]
    with pytest.raises(UnavailableError):
        commit(database, [effects.InsertJob(it.job, it.content) for it in batch])
    assert load_jobs(database, ["new"]) == []


def test_search_takes_wildcards_as_text(bench, database):
    for job_id in ("100%", "100 frames", "a_b", "axb"):
        bench.submit(job_id, (1, needs()))
    for text, expected in [("0%", ["100%"]), ("A_B", ["a_b"]), ("' OR 1=1 --", [])]:
        wanted = JobFilter(search=text)
        found = queries.list_job_ids(database, wanted, PageRequest(limit=10))
        assert found == (expected, len(expected))
