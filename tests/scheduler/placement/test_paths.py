import pytest
from msgspec.structs import replace

from sqi.model.catalog import StorageLocation
from sqi.model.plan import Parameter
from sqi.model.profile import Tag
from sqi.model.states import Outcome
from sqi.scheduler import events
from sqi.scheduler.explain.demand import queued_demand
from sqi.scheduler.explain.steps import headline
from tests.support.builders import Bench, needs, profile, submission


@pytest.fixture
def bench():
    bench = Bench(retry_delay_s=0)
    bench.join("linux", "os=linux")
    return bench


def submit(bench, job_id, path, requirements=None, **fields):
    event = submission(job_id, (2, requirements or needs()), now=bench.now, **fields)
    event.content.steps[0].plan.job_parameters["Scene"] = Parameter("PATH", path)
    bench.do(event)
    return event.job


def test_a_job_waits_until_a_worker_can_map_its_path_and_holds_up_no_other(bench):
    bench.define_pool("nuke", 1)
    job = submit(bench, "job", r"Z:\proj\a", needs(pools=["nuke"], vcpu=1), priority=90)
    assert headline(bench.state, job, bench.now).kind == "unmapped_path"
    assert list(bench.why(job)) == ["unmapped_path"]
    assert not queued_demand(bench.state)
    submit(bench, "other", "/mnt/proj/b", needs(pools=["nuke"]))
    for _ in range(2):
        assert bench.running_jobs() == ["other"]
        bench.finish(bench.running()[0])
    roots = {"windows": r"Z:\proj", "linux": "/mnt/proj"}
    location = StorageLocation(id="proj", name="proj", created_at=0, updated_at=0, roots=roots)
    bench.do(events.RecordSaved(location, is_new=True))
    assert bench.running_jobs() == ["job"]


def test_a_retry_does_not_wait_for_a_worker_that_cannot_map_the_path(bench):
    bench.join("windows", "os=windows")
    job = submit(bench, "job", r"Z:\proj\a")
    bench.finish(bench.running()[0], Outcome.FAILED)
    assert [(it.worker_id, it.task_index) for it in bench.started] == [("windows", 0)] * 2
    assert list(bench.why(job)) == ["busy", "unmapped_path"]


def test_a_worker_whose_system_is_set_by_hand_judges_paths_itself():
    bench = Bench()
    disguised = replace(profile(), tags={"os": Tag("windows", "manual")})
    bench.do(
        events.WorkerConnected(worker_id="a", connection=1, incarnation="1", profile=disguised)
    )
    submit(bench, "job", "/mnt/proj/a")
    assert bench.running_jobs() == ["job"]
