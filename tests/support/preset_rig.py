"""What the tests of presets share: one farm for a whole module, and awkward names."""

import os
from contextlib import contextmanager

import pytest
import yaml

from sqi.integrations.presets import read_preset
from tests.support.farm import Farm

AWKWARD = """-a b 'c' "d" $HOME %PATH% #1 é;&"""


@contextmanager
def module_farm(root, **worker_options):
    """A farm with one worker. It starts before any test has a private home, so it makes one."""
    with Farm(root) as farm:
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith(("SQI_", "XDG_"))]:
                patch.delenv(name)
            patch.setenv("HOME", str(root))
            farm.start_server()
            farm.start_worker(**worker_options)
        yield farm


def submit_preset(farm, name, **values):
    query = {f"param.{key}": str(value) for key, value in values.items()}
    return farm.submit(yaml.safe_load(read_preset(name)), max_attempts=1, **query)


def run_preset(farm, name, expect="completed", **values):
    """Run a preset to its end, without retries, and return its tasks."""
    job_id = submit_preset(farm, name, **values)
    farm.wait_for_job(job_id, expect)
    return farm.tasks(job_id)


def failure_of_preset(farm, name, **values):
    (task,) = run_preset(farm, name, "failed", **{"Frames": "1", **values})
    return task["failure_reason"]
