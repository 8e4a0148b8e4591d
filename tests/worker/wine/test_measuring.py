"""What a Windows worker measures, under Wine."""

import pytest

from tests.support.farm import job_template, wait_until
from tests.support.wine import portable_step

pytestmark = [pytest.mark.own_server, pytest.mark.slow]

TWO_CHILDREN = """
import subprocess, sys
code = "import time; held = b'x' * (80 << 20)\\nwhile time.process_time() < 1: pass\\ntime.sleep(6)"
for child in [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]:
    child.wait()
"""
NO_MEMORY = "import os; os._exit(0xC0000017 - 2**32)"


def test_children_are_measured_and_a_status_tells_of_memory(wine_farm):
    def attempt_of(code):
        job_id = wine_farm.submit(job_template(portable_step(code)), max_attempts=1)
        return wait_until(
            lambda: [it for it in wine_farm.attempts(f"{job_id}.0.0") if it["outcome"]], "an end"
        )[0]

    measured = attempt_of(TWO_CHILDREN)
    assert measured["outcome"] == "succeeded"
    assert measured["cpu_seconds"] >= 1  # of 2; Wine's jobs keep no count, so samples tell it
    assert measured["peak_memory_mb"] >= 160

    failed = attempt_of(NO_MEMORY)
    assert failed["is_out_of_memory"]
    assert failed["message"].endswith("(STATUS_NO_MEMORY)")
