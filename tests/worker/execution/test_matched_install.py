"""Shell scripts stand in for Maya: what is tested is which file a task starts."""

import sys

import pytest

from tests.support.farm import job_template, python_step, wait_until
from tests.support.gates import waiting_for

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the programs are shell scripts")

CONFIG = """\
hardware: {{cpu_count: 4, gpu_count: 2, gpu_vendor: NVIDIA}}
capabilities:
  disable: [maya]
  detect:
    - tag: Maya
      checks:
        - path_glob: '{apps}/maya*/bin/maya'
      program: Render
      version: {{from: 'maya([0-9]{{4}})'}}
"""
RENDER = """#!/bin/sh
echo {year} $SQI_APP_MAYA_VERSION $SQI_APP_MAYA_PATH ${{SQI_APP_MAYA_2024_DIR:-none}}
"""


def test_task_gets_the_install_that_matched_and_gpus_of_its_own(farm, tmp_path):
    apps = tmp_path / "apps"
    for year in (2024, 2025):
        (apps / f"maya{year}/bin").mkdir(parents=True)
        for name in ("maya", "Render"):
            (apps / f"maya{year}/bin" / name).write_text(RENDER.format(year=year))
            (apps / f"maya{year}/bin" / name).chmod(0o755)
    farm.start_worker(config=CONFIG.format(apps=apps), env={"SQI_APP_MAYA_PATH": "/stale"})

    for tag, value, year in [
        ("maya-2024", "true", 2024),
        ("maya", "true", 2025),
        ("maya", ">=2023,<2025", 2024),
    ]:
        step = python_step("", attributes={f"attr.worker.tag.{tag}": [value]})
        step["script"] = {"actions": {"onRun": {"command": "Render"}}}
        job_id = farm.submit(job_template(step))
        farm.wait_for_job(job_id)
        folder = apps / f"maya{year}/bin"
        assert farm.log(farm.tasks(job_id)[0]["id"]).splitlines() == [
            f"sqi: using maya {year} ({folder}/Render)",
            f"{year} {year} {folder}/Render {folder if tag == 'maya-2024' else 'none'}",
        ]

    code = "import os; print(repr(os.getenv('CUDA_VISIBLE_DEVICES')))\n"
    code += waiting_for(tmp_path / "go")
    shared = {"amount.worker.vcpu": 1}
    steps = [
        python_step(code, "Gpu", frames="1-2", amounts={**shared, "amount.worker.gpu": 1}),
        python_step(code, "Cpu", amounts=shared),
    ]
    job_id = farm.submit(job_template(*steps))
    task_ids = [task["id"] for task in farm.tasks(job_id)]
    wait_until(lambda: all(map(farm.log, task_ids)), "three tasks at once")
    assert sorted(map(farm.log, task_ids)) == ["''\n", "'0'\n", "'1'\n"]
    (tmp_path / "go").touch()
    farm.wait_for_job(job_id)
