"""Naming a PostgreSQL database, and moving a farm to it."""

import subprocess
import sys

import pytest

from tests.support.farm import TIMEOUT_S, job_template, python_step, wait_until
from tests.support.gates import waiting_for
from tests.support.postgres import PASSWORD

pytestmark = pytest.mark.sqlite_only


@pytest.mark.slow
def test_a_bad_database_gives_one_line_without_the_password(postgres, idle_farm):
    good = postgres.url()
    without_extra = (
        "import sys; sys.modules['psycopg'] = None; from sqi.cli.server.main import main; main()"
    )
    for url, words, command in [
        (good.replace(PASSWORD, "wrong-pass"), "password authentication failed", None),
        (postgres.url("absent"), 'database "absent" does not exist', None),
        (good.replace("@", "@wrong-pass@"), "write @ as %40", None),
        (f"postgresql://sqi@127.0.0.1:{postgres.port}/db&password=wrong-pass", "follow a ?", None),
        ("postgresql://sqi:wrong-pass/db", "no database URL", None),
        (f"{good}?port=abc", "no database URL", None),
        (f"{good}?wrong-pass=1", "a bad option", None),
        (good.replace("postgresql", "mysql"), "not PostgreSQL's", None),
        (good.replace("://", " "), "no database URL", None),
        (
            good,
            f'{sys.executable} -m pip install "psycopg[binary]>=3.2"',
            [sys.executable, "-c", without_extra],
        ),
    ]:
        arguments = ("serve", "--data-dir", "server", "--listen", "127.0.0.1:0", "--database", url)
        if command:
            options = {"capture_output": True, "text": True, "timeout": TIMEOUT_S}
            result = subprocess.run([*command, *arguments], cwd=idle_farm.root, **options)
        else:
            result = idle_farm.run("sqi-server", *arguments)
        [line] = (result.stdout + result.stderr).splitlines()
        assert result.returncode in (1, 2)
        assert words in line
        assert PASSWORD not in line
        assert "wrong-pass" not in line


@pytest.mark.own_server
@pytest.mark.slow
def test_a_busy_farm_moves_whole_and_its_source_stays_untouched(farm, postgres):
    url, gate = postgres.create_database(), farm.root / "gate"
    copy = ("copy-database", "--data-dir", farm.server_dir, "--database", url)
    farm.start_worker()
    farm.api.post("/usage-pools", json={"name": "nuke", "max_concurrent": 2})
    done = farm.submit(job_template(python_step("print('é')", frames="1-3")), project="Ünï")
    farm.wait_for_job(done)
    running = farm.submit(job_template(python_step(waiting_for(gate))))
    wait_until(lambda: farm.get(f"/jobs/{running}")["task_counts"]["running"], "the task to run")

    def history():
        paths = (f"/jobs/{done}", f"/jobs/{done}/attempts", "/usage-pools", "/queues", "/tokens")
        usage = farm.get("/usage", since="all", by="project,worker")["items"]
        assert [(it["project"], it["attempts"]) for it in usage] == [("Ünï", 3)]
        return [*map(farm.get, paths), usage, farm.log(f"{done}.0.2")]

    def source():
        return {path.name: path.read_bytes() for path in farm.server_dir.glob("sqi.db*")}

    before = history()
    assert "stop it" in farm.run("sqi-server", *copy).stderr
    farm.server.kill()  # so that the newest commits are still in the write-ahead log
    farm.server.wait()
    files = source()
    result = farm.run("sqi-server", *copy)
    assert result.returncode == 0, result.stderr
    assert ["attempts", "4"] in [line.split() for line in result.stdout.splitlines()]
    assert "holds a farm already" in farm.run("sqi-server", *copy).stderr

    farm.start_server("--database", url)
    assert history() == before
    gate.touch()
    farm.wait_for_job(running)
    assert len(farm.attempts(f"{running}.0.0")) == 1
    farm.wait_for_job(farm.submit(job_template(python_step("pass"))))
    assert source() == files
