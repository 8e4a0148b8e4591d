"""The runner and openjd-sessions run the same generated jobs, and must print and end alike.

Where the runner follows the specification and the library does not, test_scripts.py has the case.
"""

import json
import re
import sys

import pytest
from msgspec.structs import replace

from sqi.model.states import Outcome
from sqi.templates.prepare import prepare_job
from tests.support.generated_jobs import RULES, generate_job
from tests.support.library_session import run_in_library
from tests.support.supervisor_bench import Attempt, Bench, assignment, shell_step

pytestmark = [
    pytest.mark.process,
    pytest.mark.skipif(sys.platform == "win32", reason="the actions are shell scripts"),
]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("worker")) as bench:
        yield bench


def run_in_runner(bench, plan, tasks, rules):
    """The log, and the exit code of each attempt. All share a session, and a failure ends it."""
    base = replace(assignment("", shell_step("")), plan=plan, path_rules=rules)
    attempts: list[Attempt] = []
    for parameters in tasks:
        assign = replace(base, task_parameters=parameters)
        after = attempts[-1] if attempts else None
        attempts.append(bench.start_assigned(assign, after).wait_for_result())
        if attempts[-1].result.outcome is not Outcome.SUCCEEDED:
            break
    attempts[-1].finish()
    lines = "".join(attempt.log for attempt in attempts).split("\n")[:-1]
    endings = [(it.result.outcome is Outcome.SUCCEEDED, it.result.exit_code) for it in attempts]
    return [line for line in lines if not line.startswith("sqi: ")], endings


def without_folders(lines, folder):
    """The names of a session's own files are free."""
    return [re.sub(re.escape(str(folder)) + r"[\w./-]*", "SESSION", line) for line in lines]


@pytest.mark.parametrize(
    "seeds",
    [range(15), pytest.param(range(15, 150), marks=pytest.mark.slow)],
    ids=["few", "many"],
)
def test_generated_jobs_run_alike(bench, tmp_path, seeds):
    seen = set()
    for seed in seeds:
        template, values = generate_job(seed)
        step = prepare_job(json.dumps(template), values).steps[0]
        tasks = [step.tasks.parameters(index) for index in range(min(3, step.tasks.count))]
        rules = RULES[: seed % (len(RULES) + 1)]
        our_lines, our_endings = run_in_runner(bench, step.plan, tasks, rules)
        lines, endings = run_in_library(step.plan, tasks, rules, tmp_path)
        assert without_folders(our_lines, bench.data_dir) == without_folders(lines, tmp_path), seed
        assert our_endings == endings, seed
        seen.update(template.get("extensions", ()), (success for success, _ in endings))
    assert len(seen) == 5 + 2  # every extension, and both success and failure
