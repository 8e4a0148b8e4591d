"""Outputs and warnings, from the scheduler's events to the database and back."""

import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from sqi.model.job_warnings import JobWarning
from sqi.model.listing import PageRequest
from sqi.model.ranges import IndexSet
from sqi.model.states import Outcome
from sqi.model.task_report import ReportedOutput, ReportedWarning, TaskReport
from sqi.scheduler import effects, events
from sqi.scheduler.lifecycle.reports import written_frames
from sqi.store import outbox, reports, schema
from sqi.store.commit import commit
from sqi.store.job_warnings import MAX_GROUPS, MAX_GROUPS_OF_A_KIND, MAX_LISTED_RUNS
from sqi.store.load import load_jobs
from sqi.store.outputs import list_outputs
from sqi.store.transfer import copy_farm
from tests.support.builders import Bench, needs

TABLES = (schema.outputs, schema.job_warnings, schema.warning_marks)


class ReportBench(Bench):
    """One worker, which runs one task at a time."""

    def __init__(self, database):
        super().__init__(retry_delay_s=0, other_worker_wait_s=0, has_webhook=True)
        self.database = database
        self.join("worker")

    def do(self, event=None):
        answer = super().do(event)
        for job, warnings in commit(self.database, self.sent(effects.Change)).items():
            job.warnings = warnings
        return answer

    def report(self, sizes=(), outcome=Outcome.SUCCEEDED, **frames_by_message):
        outputs = tuple(ReportedOutput(at, f"/out/{at}", size) for at, size in dict(sizes).items())
        warnings = tuple(
            ReportedWarning(text.partition("_")[0], text, tuple(frames))
            for text, frames in frames_by_message.items()
        )
        [attempt] = self.running()
        event = events.AttemptFinished(
            "worker", self.state.workers["worker"].connection, attempt.id, outcome
        )
        event = replace(
            event, report=TaskReport(outputs, warnings) if outputs or warnings else None
        )
        self.do(event)
        return event

    def requeue(self, job, *tasks):
        self.ask(job, events.TasksRequeued(job.id, {0: IndexSet.of(*tasks)}))

    def sizes(self):
        records, _ = list_outputs(self.database, "job", PageRequest(limit=1000))
        return [(it.frame, it.size_bytes) for it in records]

    def warnings(self):
        [job] = load_jobs(self.database, ["job"])
        return {it.message: (it.frames, it.count) for it in job.warnings}


@pytest.fixture
def bench(database):
    return ReportBench(database)


def test_rendering_again_replaces_outputs_and_clears_only_that_tasks_warnings(bench):
    job = bench.submit("job", (3, needs()))
    bench.report({-2: 10, -1: 10}, blank=[-2, -1])
    bench.report({5: 10}, blank=[5], slow=[None])
    bench.report({5: 11}, blank=[5])  # another camera of the same frame
    assert bench.warnings() == {"blank": ("-2--1,5", 4), "slow": ("", 1)}
    bench.requeue(job, 0, 1)
    bench.report({-2: 20, -1: 20}, blank=[-1])
    bench.report()
    assert bench.sizes() == [(-2, 20), (-1, 20), (5, 11)]
    assert bench.warnings() == {"blank": ("-1,5", 2)}


def test_retry_keeps_what_failed_attempts_wrote(bench):
    job = bench.submit("job", (1, needs()))
    bench.report({1: 10, 2: 10}, Outcome.FAILED, blank=[2], doubt=[3])
    bench.report({4: 10}, Outcome.FAILED)
    assert str(written_frames(bench.running()[0])) == "1-2,4"
    assert load_jobs(bench.database, ["job"])[0].steps[0].retry_states[0].written_frames == "1-2,4"
    bench.report({3: 20, 4: 20})
    assert bench.sizes() == [(1, 10), (2, 10), (3, 20), (4, 20)]
    assert bench.warnings() == {"blank": ("2", 1)}
    bench.requeue(job, 0)
    assert not written_frames(bench.running()[0])


def test_frames_are_written_again_when_what_they_depend_on_is(bench):
    job = bench.submit("job", (1, needs()), (1, needs(), 0), retry_delay_seconds=60)
    bench.report()
    bench.report({1: 10}, Outcome.FAILED)
    bench.requeue(job, 0)
    bench.report()
    bench.wait(61)
    assert not written_frames(bench.running()[0])


def test_repeated_result_counts_once(bench):
    bench.submit("job", (2, needs()))
    bench.do(bench.report({1: 10}, blank=[1]))
    assert (bench.sizes(), bench.warnings()) == ([(1, 10)], {"blank": ("1", 1)})


def test_warnings_of_the_submission_stay_and_join_equal_ones(bench):
    job = bench.submit("job", (1, needs()), warnings=(JobWarning("unbaked", "unbaked"),))
    assert bench.warnings() == {"unbaked": ("", 1)}
    bench.report(unbaked=[1, 2])
    assert bench.warnings() == {"unbaked": ("1-2", 2)}
    bench.requeue(job, 0)
    bench.report()
    assert bench.warnings() == {"unbaked": ("", 1)}


def test_groups_and_their_frames_are_bounded(bench):
    job = bench.submit("job", (3, needs()))
    bench.report(blank=range(0, 2000, 2), **{f"noisy_{at}": [at] for at in range(40)})
    assert bench.warnings()["blank"] == (",".join(map(str, range(0, 2 * MAX_LISTED_RUNS, 2))), 1000)
    noisy = [it for it in job.warnings if it.kind == "noisy"]
    assert (len(noisy), noisy[-1].frames) == (MAX_GROUPS_OF_A_KIND + 1, "10-39")
    bench.report(**{f"kind{at}": [at] for at in range(50)})
    assert (len(job.warnings), job.warnings[-1].kind) == (MAX_GROUPS + 1, "limit")
    assert sum(it.count for it in job.warnings) == 1090
    bench.report(blank=range(1, 2000, 2))
    assert bench.warnings()["blank"] == ("0-1999", 2000)


def test_odd_frame_is_in_the_commit_that_ends_the_job_until_it_is_mended(bench):
    job = bench.submit("job", (9, needs()))
    for frame in range(9):
        assert not job.warnings
        bench.report({frame: 900 if frame == 4 else 90_000})
    [call], _ = outbox.next_calls(bench.database, 10)
    assert [(it.kind, it.frames) for it in call.event.warnings] == [("odd-frame", "4")]
    bench.requeue(job, 0)
    bench.report({0: 90_000})
    assert list(bench.warnings().values()) == [("4", 1)]
    bench.requeue(job, 4)
    bench.report({4: 90_000})
    assert bench.warnings() == {}


def test_step_with_too_many_outputs_is_not_compared(bench, monkeypatch):
    monkeypatch.setattr(reports, "MAX_COMPARED_OUTPUTS", 8)
    bench.submit("job", (1, needs()))
    bench.report({frame: 900 if frame == 4 else 90_000 for frame in range(9)})
    assert bench.warnings() == {}


def count_rows(database):
    with database.reading() as connection:
        return [connection.scalar(sa.select(sa.func.count()).select_from(it)) for it in TABLES]


def test_deleting_a_job_leaves_nothing(bench):
    job = bench.submit("job", (2, needs()))
    bench.report({1: 10}, blank=[1])
    assert count_rows(bench.database) == [1, 1, 1]
    bench.ask(job, events.JobDeleted("job"))
    bench.report({2: 10}, Outcome.CANCELED, blank=[2])
    assert count_rows(bench.database) == [0, 0, 0]


@pytest.mark.process
def test_copy_to_postgresql_carries_them(sqlite_database, postgres_database):
    bench = ReportBench(sqlite_database)
    bench.submit("job", (2, needs()))
    bench.report({1: 2**40}, blank=[1])
    copy_farm(sqlite_database.path, postgres_database)
    bench.database = postgres_database
    bench.report({2: 10}, blank=[2])
    assert (bench.sizes(), bench.warnings()) == ([(1, 2**40), (2, 10)], {"blank": ("1-2", 2)})
