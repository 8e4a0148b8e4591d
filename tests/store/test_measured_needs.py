"""What was measured of a step, through restarts and edits."""

from tests.support.builders import needs
from tests.support.edit_bench import EditBench, frames
from tests.support.measured_attempts import play


def test_frames_of_a_chunk_that_ran_out_are_tried_one_by_one(sqlite_database):
    bench = EditBench(sqlite_database)
    bench.join("only", ram_mb=4000)
    bench.start(frames("1-4", 4, adaptive=True))
    assert bench.running()[0].task_count == 4
    play(bench, lambda index: 9000 if index == 0 else 1000)
    assert list(bench.job.steps[0].waiting) == [0]


def test_what_was_learnt_outlasts_a_restart_and_more_frames_but_not_new_values(database):
    bench = EditBench(database)
    bench.join("only")
    bench.start(frames("1-5"))
    play(bench, lambda _: 99000)
    bench.restart()
    bench.edit(frames("1-6"), add_frames="6")
    assert not bench.running()
    assert {"needs_more_memory", "too_little"} <= bench.why(bench.job).keys()
    bench.edit(frames("1-6"), parameters={"Size": "small"})
    bench.restart()
    assert [it.task_index for it in bench.running()] == [0]
    assert bench.job.steps[0].requirements == needs()
