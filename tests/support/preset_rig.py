"""Running presets on a farm, with awkward names."""

import yaml

from sqi.integrations.presets import read_preset

AWKWARD = """-a b 'c' "d" $HOME %PATH% #1 é;&"""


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
