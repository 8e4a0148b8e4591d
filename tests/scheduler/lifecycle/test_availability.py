from sqi.model.states import Outcome
from sqi.scheduler import events
from tests.support.builders import Bench, needs


def report(bench, name, problem):
    bench.do(events.WorkerProblemChanged(name, bench.state.workers[name].connection, problem))


def test_a_worker_in_trouble_gets_nothing_and_its_task_goes_elsewhere_at_no_cost():
    bench = Bench(max_attempts=1)
    bench.join("a")
    job = bench.submit("job", (2, needs()))
    report(bench, "a", "the disk is full")
    bench.finish(bench.running()[0], Outcome.RETURNED, "the disk is full")
    assert bench.why(job) == {
        "worker_problem": "a would fit, but can take no work: the disk is full"
    }
    bench.join("b")
    assert [(it.worker_id, it.task_index) for it in bench.running()] == [("b", 0)]
    report(bench, "a", "")
    for attempt in bench.running():
        bench.finish(attempt)
    assert (job.status, job.failed_attempts) == ("completed", 0)


def test_a_worker_that_hands_everything_back_is_asked_less_and_less_often():
    bench = Bench()
    worker = bench.join("a", cpu_count=2)
    job = bench.submit("job", (1000, needs(vcpu=1)))
    for _ in range(600):
        for attempt in bench.running():
            bench.finish(attempt, Outcome.RETURNED, "no room")
        bench.wait(1)
    assert len(bench.started) <= 2 * 20
    assert "keeps handing its tasks back: no room" in bench.why(job)["worker_problem"]
    bench.wait(60)
    bench.finish(bench.running()[0])
    bench.finish(bench.running()[0], Outcome.RETURNED)
    assert (worker.problem, len(bench.running())) == (None, 2)
