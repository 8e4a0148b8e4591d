from collections import Counter

from tests.support.builders import Bench, needs


def test_task_waits_for_a_worker_that_meets_every_requirement():
    bench = Bench()
    bench.join("plain")
    bench.join("small", "maya", ram_mb=1000)
    bench.submit("job", (1, needs("maya", memory=2000)))
    assert not bench.running()
    bench.join("large", "maya")
    assert bench.running_jobs("large") == ["job"]


def test_registration_replaces_the_old_tags():
    bench = Bench()
    bench.join("worker", "a")
    bench.join("worker", "b", incarnation="second")
    bench.submit("needs-a", (1, needs("a")))
    bench.submit("needs-b", (1, needs("b")))
    assert bench.running_jobs() == ["needs-b"]


def test_tasks_share_a_worker_while_vcpu_and_memory_fit():
    for requirements, expected in [(needs(vcpu=4), 5), (needs(vcpu=1, memory=6000), 2)]:
        bench = Bench()
        bench.join("worker", cpu_count=20)
        bench.submit("job", (9, requirements))
        assert len(bench.running()) == expected


def test_step_without_vcpu_takes_the_whole_worker():
    bench = Bench()
    bench.join("worker")
    bench.submit("whole", (2, needs()))
    bench.submit("small", (1, needs(vcpu=1)))
    assert bench.running_jobs() == ["whole"]
    assert bench.running()[0].allotment.cpu_count == 4


def test_higher_priority_goes_first_then_the_older_job():
    bench = Bench()
    for name, priority in [("low", 10), ("older", 50), ("newer", 50), ("urgent", 90)]:
        bench.submit(name, (1, needs()), priority=priority)
    bench.join("worker")
    while bench.running():
        bench.finish(bench.running()[0])
    assert [it.step.job.id for it in bench.started] == ["urgent", "older", "newer", "low"]


def test_small_job_spreads_over_the_workers():
    bench = Bench()
    for name in "abc":
        bench.join(name)
    bench.submit("job", (6, needs(vcpu=1)))
    assert Counter(it.worker_id for it in bench.running()) == {"a": 2, "b": 2, "c": 2}


def test_million_tasks_are_kept_as_ranges():
    bench = Bench()
    bench.join("worker")
    job = bench.submit("job", (10**6, needs(vcpu=1)))
    bench.finish(bench.running()[1])
    assert (str(job.steps[0].succeeded), str(job.steps[0].waiting)) == ("1", "5-999999")


def test_work_that_fits_no_class_is_never_looked_at():
    bench = Bench()
    worker = bench.join("worker")
    for number in range(20):
        bench.submit(f"tag{number}", (1, needs(f"tag{number}")))
        bench.submit(f"size{number}", (1, needs(vcpu=5 + number)))
    assert not worker.worker_class.lane_bits
    bench.join("larger", cpu_count=5)
    assert bench.running_jobs() == ["size0"]


def test_owners_share_the_farm_evenly():
    bench = Bench()
    bench.join("worker", cpu_count=6)
    for number in range(3):
        bench.submit(f"first{number}", (50, needs(vcpu=1)), owner="first")
    bench.submit("second", (50, needs(vcpu=1)), owner="second")
    for _ in range(12):
        bench.finish(bench.running()[0])
    assert Counter(bench.running_jobs()) == {"first0": 3, "second": 3}


def test_owners_take_turns_on_a_single_slot():
    bench = Bench()
    bench.submit("a", (3, needs()), owner="a")
    bench.submit("b", (3, needs()), owner="b")
    bench.join("worker")
    while bench.running():
        bench.finish(bench.running()[0])
    assert "".join(it.step.job.id for it in bench.started) == "ababab"


def test_one_worker_is_held_for_one_large_task_while_the_other_goes_on():
    bench = Bench()
    bench.join("a")
    bench.join("b")
    bench.submit("small", (100, needs(vcpu=1)), owner="first")
    bench.submit("large", (1, needs(vcpu=4)), owner="second")
    for name in "abababab":
        bench.finish(bench.running(name)[0])
    assert bench.running_jobs("a") == ["large"]
    assert bench.running_jobs("b") == ["small"] * 4


def test_held_worker_still_runs_what_cannot_delay_the_task_ahead():
    bench = Bench()
    bench.join("worker", cpu_count=8, vram_mb=[8000])
    bench.submit("gpu", (5, needs(vcpu=1, gpu=1)), priority=90)
    bench.submit("cpu", (50, needs(vcpu=1)))
    assert Counter(bench.running_jobs()) == {"gpu": 1, "cpu": 6}


def test_each_task_gets_gpus_of_its_own_with_enough_memory():
    bench = Bench()
    bench.join("worker", vram_mb=[8000, 24000, 24000])
    bench.submit("large", (3, needs(vcpu=1, gpu=1, gpu_memory=16000)))
    assert [it.allotment.gpu_ids for it in bench.running()] == [("gpu1",), ("gpu2",)]


def test_a_partly_filled_worker_is_passed_over_until_smaller_work_comes():
    bench = Bench()
    bench.join("worker", cpu_count=16)
    bench.submit("large", (5, needs(vcpu=12)))
    assert not bench.state.workers["worker"].worker_class.candidates
    bench.submit("small", (1, needs(vcpu=4)), priority=60)
    assert sorted(bench.running_jobs()) == ["large", "small"]
