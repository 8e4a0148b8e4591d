import os
import shutil
import signal

from tests.support.farm import job_template, python_step, wait_until
from tests.support.gates import GatedTask
from tests.support.programs import require_program

CONFIG = """\
worker:
  capability_tags: [{tags}]
capabilities:
  refresh_interval: {interval}
  detect:
    - tag: tool
      checks:
        - path_glob: '{apps}/tool-*/tool'
      version: {{from: 'tool-([0-9]+)'}}
"""


def install(apps, version):
    (apps / f"tool-{version}").mkdir(parents=True)
    (apps / f"tool-{version}" / "tool").touch(mode=0o755)


def test_install_and_uninstall_are_noticed_but_a_failed_scan_is_not_an_uninstall(farm, tmp_path):
    apps = tmp_path / "apps"
    if os.geteuid() == 0:  # root would read any folder
        farm.launcher = [
            require_program("setpriv"),
            "--bounding-set=-dac_override,-dac_read_search",
        ]
    farm.start_worker(config=CONFIG.format(tags="", interval="200ms", apps=apps))
    needs_tool = {"attr.worker.tag.tool-2": ["true"]}
    job_id = farm.submit(job_template(python_step("pass", attributes=needs_tool)))
    install(apps, 2)
    farm.wait_for_job(job_id)

    apps.chmod(0)
    wait_until(lambda: "detector 'tool'" in farm.output("worker"), "a warning about the scan")
    assert "tool-2" in farm.worker("worker")["tags"]

    apps.chmod(0o755)
    shutil.rmtree(apps)
    wait_until(lambda: "tool" not in farm.worker("worker")["tags"], "the tag to go")


def test_sighup_rereads_the_settings_and_leaves_tasks_running(farm, tmp_path):
    apps = tmp_path / "apps"
    farm.start_worker(config=CONFIG.format(tags="a", interval="0s", apps=apps))
    task = GatedTask(farm)
    config_file, worker = tmp_path / "worker.yaml", farm.workers["worker"]

    config_file.write_text("worker:\n  capability_tgas: [b]\n")
    install(apps, 3)
    worker.send_signal(signal.SIGHUP)
    wait_until(lambda: "tool-3" in farm.worker("worker")["tags"], "a scan with the old settings")
    assert "a" in farm.worker("worker")["tags"]
    assert f"keeping the old settings: {config_file}:2" in farm.output("worker")

    override = "hardware: {ram_mb: 1234}\n"
    config_file.write_text(CONFIG.format(tags="b", interval="0s", apps=apps) + override)
    worker.send_signal(signal.SIGHUP)
    wait_until(lambda: "b" in farm.worker("worker")["tags"], "the new tag")
    assert "a" not in farm.worker("worker")["tags"]
    assert farm.worker("worker")["ram_mb"] == 1234

    task.open()
    farm.wait_for_job(task.job_id)
    assert task.outcomes == ["succeeded"]
