"""What attempts used, in the API, the client, `sqi tasks` and the pages."""

from contextlib import closing

from sqi.client import Client
from sqi.model.attempt_usage import AttemptUsage
from sqi.model.states import Outcome
from sqi.protocol import link as wire
from sqi.server.service.results.frames import Frame
from sqi.server.web.charts import charts_of
from tests.support.farm import job_template, python_step
from tests.support.scripted_workers import ScriptedWorkers
from tests.support.web.page_reader import PageReader


def finish(worker, outcome, is_out_of_memory=False, **used):
    attempt_id = worker.next(wire.Assign).attempt_id
    usage = AttemptUsage(**used) if used else None
    worker.link.send(
        wire.Finished(attempt_id, outcome, usage=usage, is_out_of_memory=is_out_of_memory)
    )
    worker.next(wire.Acknowledge)


def test_the_figures_are_shown_wherever_attempts_are(farm):
    job_id = farm.submit(job_template(python_step("pass", frames="1-4")), max_attempts=1)
    with ScriptedWorkers(farm) as workers:
        worker = workers.join("oak")
        first = {"run_seconds": 20, "cpu_seconds": 70, "peak_memory_mb": 1536}
        finish(worker, Outcome.SUCCEEDED, **first, peak_gpu_memory_mb=900)
        finish(worker, Outcome.SUCCEEDED, run_seconds=40, cpu_seconds=30, peak_memory_mb=512)
        finish(worker, Outcome.SUCCEEDED)  # as an earlier worker reports it
        finish(worker, Outcome.FAILED, True, run_seconds=5, cpu_seconds=5, peak_memory_mb=4096)
    tasks = [f"{job_id}.0.{index}" for index in range(4)]

    assert farm.attempts(tasks[0])[0].items() >= first.items()
    with Client(farm.url, token=farm.admin_token) as client:
        attempts = [client.attempts(it)[0] for it in tasks]
        longest = [(it.id, it.duration_seconds) for it in client.tasks(job_id, sort_by="duration")]
    assert [it.peak_gpu_memory_mb for it in attempts] == [900, None, None, None]
    assert [it.cpu_seconds for it in attempts] == [70, 30, None, 5]
    assert [it.is_out_of_memory for it in attempts] == [False, False, False, True]
    assert longest[:2] == [(tasks[1], 40), (tasks[0], 20)]

    env = {"SQI_SERVER_URL": farm.url, "SQI_TOKEN": farm.admin_token}
    printed = " ".join(farm.sqi("tasks", tasks[0], env=env).stdout.split())
    assert "20s CPU time 1m 10s (3.5 cores) Peak memory 1,536 MiB GPU memory 900 MiB" in printed

    with closing(PageReader(farm)) as pages:
        told = "CPU time 1 min 10 s · peak memory 1.5 GiB · GPU memory 900 MiB"
        assert told in pages.words(f"/tasks/{tasks[0]}", "attempts")
        assert "CPU time" not in pages.words(f"/tasks/{tasks[2]}", "attempts")
        charts = pages.words(f"/jobs/{job_id}", "charts")
    assert "CPU time per frame mean 50 s · least 30 s · most 1 min 10 s" in charts
    assert "Peak memory mean 2.0 GiB · least 512 MiB · most 4.0 GiB" in charts
    assert "Out of memory: 4" in charts
    assert "Peak GPU memory mean 900 MiB" in charts


def test_tasks_that_ran_out_of_memory_at_different_sizes_have_one_cause(farm):
    job_id = farm.submit(job_template(python_step("pass", frames="1-2")), max_attempts=1)
    with ScriptedWorkers(farm) as workers:
        worker = workers.join("oak")
        for size_mb in (510, 520):
            attempt_id, message = worker.next(wire.Assign).attempt_id, f"ran out at {size_mb} MiB"
            worker.link.send(
                wire.Finished(attempt_id, Outcome.FAILED, message=message, is_out_of_memory=True)
            )
            worker.next(wire.Acknowledge)
    with closing(PageReader(farm)) as pages:
        assert "2 attempts, on oak" in pages.words(f"/jobs/{job_id}", "failures")


def test_no_worker_is_said_to_fit_a_task_that_none_has_the_memory_for(farm):
    job_id = farm.submit(job_template(python_step("pass")), retry_delay_seconds=0)
    with ScriptedWorkers(farm) as workers:
        finish(workers.join("oak"), Outcome.FAILED, is_out_of_memory=True)
        told = farm.sqi("why", job_id, env={"SQI_SERVER_URL": farm.url}).stdout
    assert "1 task waiting; 0 of 1 worker fit" in told


def test_a_chart_has_a_bar_in_the_place_of_each_measured_frame():
    frames = [
        Frame("a", "1", "succeeded", seconds=8, cpu_seconds=0),
        Frame("b", "2", "ready"),
        Frame("c", "3", "succeeded", seconds=2, cpu_seconds=0),
    ]
    times, cpu_times = charts_of(frames)
    assert [(it.place, it.percent, it.text) for it in times.bars] == [
        (0, 100, "1: 8.0 s"),
        (2, 25, "3: 2.0 s"),
    ]
    assert [it.percent for it in cpu_times.bars] == [1, 1]
    assert charts_of(frames[:1]) == charts_of([frames[1]] * 2) == []
