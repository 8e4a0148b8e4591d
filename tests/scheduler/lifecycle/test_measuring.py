"""What the farm does with the memory and CPU time that attempts were measured to use."""

import random

import pytest

from sqi.model.matching.requirements import GPU, MEMORY_MIB, VCPU
from sqi.model.states import JobStatus, Verdict
from sqi.scheduler import events
from sqi.scheduler.explain.demand import queued_demand, unmet_demand
from sqi.scheduler.explain.steps import headline, verdict_of
from sqi.server.service.reason_text import describe_shortage
from tests.support.builders import Bench, change, needs
from tests.support.measured_attempts import end, kill, play


@pytest.fixture
def bench():
    return Bench(retry_delay_s=0)


def tasks_on(bench, name):
    return [it.task_index for it in bench.started if it.worker_id == name]


def test_task_that_ran_out_waits_for_a_larger_worker_and_says_so(bench):
    bench.join("small", ram_mb=4000)
    job = bench.submit("job", (1, needs()))
    kill(bench, *bench.running())
    bench.join("twin", ram_mb=4010)
    bench.wait(3600)
    assert not bench.running()
    assert list(bench.why(job)) == ["needs_more_memory"]
    assert "4000 MiB, so the measured need is at least 4608 MiB" in bench.why(job).popitem()[1]
    assert headline(bench.state, job, bench.now).needs_action
    assert verdict_of(bench.state, job.steps[0]) is Verdict.UNMATCHED
    demand = {describe_shortage(it): steps for it, steps in unmet_demand(bench.state).items()}
    assert demand == {"amount.worker.memory min 4608 MiB (measured)": {job.steps[0]: 1}}
    assert not queued_demand(bench.state)

    bench.join("large", ram_mb=8000)
    end(bench, *bench.running("large"), 6000)
    assert job.status is JobStatus.COMPLETED


def test_running_out_is_no_mark_against_the_worker(bench):
    small = bench.join("small", ram_mb=4000)
    job = bench.submit("job", (12, needs()))
    end(bench, *bench.running(), 1000)
    play(bench, lambda _: 6000)
    assert not job.steps[0].streaks
    bench.join("large", ram_mb=8000)
    play(bench, lambda _: 6000)
    assert job.status is JobStatus.COMPLETED
    assert (small.strikes, small.quarantines) == ({}, ())


@pytest.mark.parametrize("heavy", [{0}, {0, 1}, {3, 4, 5, 6}])
def test_heavy_frames_strand_no_light_ones(bench, heavy):
    bench.join("only", ram_mb=4000)
    job = bench.submit("job", (10, needs()))
    play(bench, lambda index: 9000 if index in heavy else 1000)
    assert tasks_on(bench, "only") == list(range(10))
    assert set(job.steps[0].waiting) == heavy


def test_step_that_is_too_heavy_from_the_start_stops_until_somebody_retries(bench):
    bench.join("only", ram_mb=4000)
    job = bench.submit("job", (10, needs()))
    play(bench, lambda index: 9000 if index < 4 else 1000)
    assert tasks_on(bench, "only") == [0, 1, 2]
    assert "min 4608 MiB (measured); the most is 4000 MiB" in bench.why(job)["too_little"]
    assert [sum(it.values()) for it in unmet_demand(bench.state).values()] == [10]

    assert bench.do(events.JobRetried("job")) == 10
    play(bench, lambda index: 9000 if index < 4 else 1000)
    assert set(job.steps[0].waiting) == {0, 1, 2, 3}


def test_retrying_one_task_lets_it_try_the_same_worker(bench):
    bench.join("only", ram_mb=4000)
    job = bench.submit("job", (1, needs()), max_attempts=2)
    kill(bench, *bench.running())
    bench.do(events.TaskRetried("job", 0, 0))
    kill(bench, *bench.running("only"))
    assert "needs_more_memory" in bench.why(job)


def test_measured_need_keeps_a_step_from_small_workers_until_a_frame_is_light(bench):
    bench.join("large", ram_mb=16000)
    job = bench.submit("job", (10, needs()))
    end(bench, *bench.running(), 6000)
    bench.join("small", ram_mb=4000)
    assert not bench.running("small")
    assert "measured to need 5632 MiB of memory: small" in bench.why(job)["measured_memory"]
    end(bench, *bench.running(), 3000)
    assert bench.running("small")
    end(bench, *bench.running("large"), 9000)
    end(bench, *bench.running("small"), 3000)
    assert bench.running("small")


def test_small_worker_gets_no_second_task_while_a_larger_one_is_there(bench):
    bench.join("small", ram_mb=4200)
    bench.join("large", ram_mb=16000)
    job = bench.submit("job", (10, needs()))
    play(bench, lambda _: 4300)  # which rounds to less than the small one has
    assert job.status is JobStatus.COMPLETED
    assert len(tasks_on(bench, "small")) == 1


def test_worker_that_has_less_than_it_reports_gets_no_more_tasks_that_it_would_kill(bench):
    bench.join("small", ram_mb=4000)
    bench.join("large", ram_mb=16000)
    bench.submit("job", (10, needs()))
    kill(bench, *bench.running("small"), 900)
    for _ in range(4):
        end(bench, *bench.running("large"), 2000)
    assert len(tasks_on(bench, "small")) == 1
    end(bench, *bench.running("large"), 800)
    assert bench.running("small")


def test_one_early_kill_does_not_bar_all_workers_of_that_size(bench):
    bench.join("busy", ram_mb=4000)
    bench.submit("other", (1, needs()))
    bench.join("crowded", ram_mb=4000)
    bench.join("large", ram_mb=16000)
    bench.submit("job", (10, needs()))
    kill(bench, *bench.running("crowded"), 900)
    end(bench, *bench.running("large"), 2000)
    bench.finish(*bench.running("busy"))
    assert bench.running("busy")


def test_one_heavy_frame_does_not_make_the_rest_wait_for_a_worker_that_has_other_work(bench):
    bench.join("large", ram_mb=16000)
    bench.submit("other", (1, needs()))
    bench.join("small", ram_mb=4000)
    bench.submit("job", (10, needs()))
    for _ in range(2):
        kill(bench, *bench.running("small"))
    assert tasks_on(bench, "small") == [0, 1]


@pytest.mark.parametrize("ram_mb", [0, 100, 4000, 4095])
def test_figure_never_excludes_the_worker_that_succeeded(bench, ram_mb):
    bench.join("only", ram_mb=ram_mb)
    job = bench.submit("job", (5, needs()))
    for _ in range(5):
        end(bench, *bench.running(), 9000)
    assert job.status is JobStatus.COMPLETED


def test_peaks_that_wander_leave_the_step_in_its_class_and_its_allotment_alone(bench):
    bench.join("only")
    job, seen = bench.submit("job", (60, needs(amounts={VCPU: 4}))), set()
    for index in range(60):
        end(bench, *bench.running(), 1000 + index * 37 % 200)
        seen.add(job.steps[0].requirements)
    assert len(seen) == 1
    assert all(it.allotment == bench.started[0].allotment for it in bench.started)


def test_worker_that_measures_nothing_teaches_nothing(bench):
    bench.join("old")
    job = bench.submit("job", (5, needs()), tasks_per_worker="auto")
    for _ in range(4):
        bench.finish(*bench.running())
    assert job.steps[0].requirements == needs()


def test_running_out_of_a_whole_worker_is_one_of_the_tasks_attempts(bench):
    bench.join("only")
    job = bench.submit("job", (1, needs()), max_attempts=1)
    kill(bench, *bench.running())
    assert (job.status, job.failed_attempts) == (JobStatus.FAILED, 1)


@pytest.mark.parametrize(
    ("amounts", "options"), [(None, {"tasks_per_worker": "4"}), ({VCPU: 1}, {})]
)
def test_task_that_ran_out_in_a_share_gets_a_larger_one_at_no_cost(bench, amounts, options):
    bench.join("only", cpu_count=4, ram_mb=4096)
    job = bench.submit("job", (8, needs(amounts=amounts)), max_attempts=1, **options)
    play(bench, lambda _: 3000)
    assert (job.status, job.failed_attempts) == (JobStatus.COMPLETED, 0)
    assert [it.allotment.ram_mb for it in bench.started if it.task_index == 0] == [1024, 2048, 4096]


def test_share_shrinks_once_the_heavy_task_is_over_and_later_after_the_next(bench):
    bench.join("only", cpu_count=4, ram_mb=4096)
    job = bench.submit("job", (40, needs()), tasks_per_worker="4")
    play(bench, lambda index: 3000 if index in (0, 20) else 300)
    assert (job.status, job.failed_attempts) == (JobStatus.COMPLETED, 0)
    shares = {it.task_index: it.allotment.ram_mb for it in bench.started}
    assert (shares[0], shares[19], shares[20], shares[39]) == (4096, 1024, 4096, 1024)
    whole = [index for index, ram_mb in shares.items() if ram_mb == 4096]
    assert sum(it < 20 for it in whole) < sum(it >= 20 for it in whole)


def test_task_that_no_worker_can_hold_does_not_keep_the_others_shares_large(bench):
    bench.join("only", cpu_count=4, ram_mb=4096)
    job = bench.submit("job", (30, needs(amounts={VCPU: 1})))
    play(bench, lambda index: 9000 if index == 0 else 300)
    assert bench.started[-1].allotment.reserved[VCPU] == 1
    assert list(job.steps[0].waiting) == [0]
    assert bench.do(events.JobRetried("job")) == 1


def test_share_stays_large_for_a_task_that_waits_for_a_busy_worker(bench):
    bench.join("large", ram_mb=16000)
    bench.submit("other", (1, needs()))
    bench.join("small", ram_mb=4000)
    bench.submit("job", (20, needs(amounts={VCPU: 1})))
    kill(bench, bench.running("small")[0], 4000)
    while running := bench.running("small"):
        end(bench, running[0])
    bench.finish(*bench.running("large"))
    assert bench.running("large")[0].allotment.reserved[MEMORY_MIB] > 4000


def test_task_that_was_alone_had_the_whole_worker_whatever_its_share(bench):
    bench.join("only", ram_mb=4000)
    job = bench.submit("job", (1, needs(amounts={VCPU: 1})))
    kill(bench, *bench.running(), 2500)
    assert "ran out of memory with 4000 MiB" in bench.why(job)["needs_more_memory"]


def test_option_shares_only_workers_that_a_task_would_take_whole_and_can_be_edited(bench):
    bench.join("only", cpu_count=2)
    bench.submit("stated", (2, needs(amounts={VCPU: 2})), tasks_per_worker="3")
    bench.finish(*bench.running())
    bench.finish(*bench.running())
    bench.submit("job", (9, needs()))
    bench.do(change("job", tasks_per_worker="3"))
    bench.finish(*bench.running())
    assert [it.allotment.cpu_count for it in bench.running()] == [1, 1, 1]


def auto_job(bench, amounts=None, **hardware):
    bench.join("only", **hardware)
    return bench.submit("job", (99, needs(amounts=amounts)), tasks_per_worker="auto")


@pytest.mark.parametrize(
    ("cpu_count", "first", "later", "peak_mb", "threads"),
    [
        (2, 1.0, 1.0, 500, [1, 1]),
        (2, 1.5, 1.3, 500, [1, 1]),
        (2, 0.0, 0.0, 0, [1, 1]),
        (2, 1.1, 1.9, 500, [2]),  # the first frame loads the scene
        (2, 1.0, 1.0, 7500, [2]),
        (16, 2.0, 3.9, 500, [4, 4, 4, 4]),
        (16, 1.0, 1.0, 4000, [5, 5, 5]),
    ],
)
def test_auto_decides_on_the_second_frame_and_stays(
    bench, cpu_count, first, later, peak_mb, threads
):
    auto_job(bench, cpu_count=cpu_count, ram_mb=16000)
    end(bench, *bench.running(), peak_mb, cores=first)
    end(bench, *bench.running(), peak_mb, cores=later)
    for index in range(10):
        assert [it.allotment.cpu_count for it in bench.running()] == threads
        end(bench, bench.running()[0], peak_mb, cores=min(later, threads[0]) / (1 + index % 2))


@pytest.mark.parametrize(("denied", "threads"), [(0.4, [1, 1]), (1.4, [2])])
def test_auto_counts_the_cores_that_other_programs_took_from_a_task(bench, denied, threads):
    auto_job(bench, cpu_count=2)
    for _ in range(2):
        end(bench, *bench.running(), cores=0.6, denied=denied)
    assert [it.allotment.cpu_count for it in bench.running()] == threads


def test_auto_does_not_judge_a_large_worker_by_a_small_one_that_was_full(bench):
    auto_job(bench, cpu_count=2)
    for _ in range(3):
        end(bench, *bench.running(), cores=2.0)
    bench.join("large", cpu_count=64)
    assert [it.allotment.cpu_count for it in bench.running("large")] == [64]


def test_auto_measures_again_if_its_first_frames_had_nothing_to_do(bench):
    auto_job(bench, cpu_count=2)
    for _ in range(2):
        end(bench, *bench.running(), seconds=0.05)
    for attempt in bench.running():
        end(bench, attempt, seconds=60)
    for _ in range(4):
        end(bench, *bench.running(), cores=2.0, seconds=30)


@pytest.mark.parametrize(("gpu_mb", "task_count"), [(None, 1), (1000, 2), (5000, 1)])
def test_auto_shares_a_gpu_whose_memory_is_known_to_suffice(bench, gpu_mb, task_count):
    auto_job(bench, {GPU: 1}, cpu_count=16, vram_mb=[8000])
    for _ in range(2):
        end(bench, *bench.running(), gpu_mb=gpu_mb)
    assert len(bench.running()) == task_count


@pytest.mark.parametrize("seed", range(6))
def test_any_history_keeps_the_invariants_and_ends_once_a_large_worker_joins(bench, seed):
    chance, jobs, needed_mb = random.Random(seed), [], {}
    for name in "abc":
        sizes = {"cpu_count": [1, 2, 6], "ram_mb": [0, 1000, 3000, 9000], "vram_mb": [[], [8000]]}
        bench.join(name, **{key: chance.choice(values) for key, values in sizes.items()})

    def end_one():
        attempt = chance.choice(bench.running())
        peak_mb = needed_mb.setdefault(attempt.task_key, chance.choice([30, 400, 450, 2000, 12000]))
        worker = bench.state.workers[attempt.worker_id]
        has_mb = (attempt.allotment.ram_mb if len(worker.attempts) > 1 else worker.memory_mb) or 500
        end(bench, attempt, min(peak_mb, has_mb), is_killed=peak_mb > has_mb)

    for turn in range(100):
        wanted, live = chance.choice(["1", "2", "5", "auto"]), list(bench.state.jobs)
        if turn % 20 == 0:
            amounts = chance.choice([None, None, {VCPU: 1}, {GPU: 1}, {MEMORY_MIB: 700}])
            step = (15, needs(amounts=amounts))
            jobs.append(bench.submit(f"job{turn}", step, tasks_per_worker=wanted, max_attempts=9))
        elif live and turn % 17 == 0:
            bench.do(change(chance.choice(live), tasks_per_worker=wanted))
        elif live and turn % 29 == 0:
            bench.do(events.JobRetried(chance.choice(live)))
        elif bench.running():
            end_one()
    bench.join("huge", ram_mb=64000, vram_mb=[8000])
    while bench.running():
        end_one()
    assert {job.status for job in jobs} == {JobStatus.COMPLETED}
