"""Usage through the command, the client, the API and the page."""

import csv
import io
import json
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pytest

from sqi.client import Client, InputError
from sqi.model.attempt_usage import AttemptUsage
from sqi.model.states import Outcome
from sqi.protocol import link as wire
from tests.support.farm import job_template, python_step, wait_until
from tests.support.scripted_workers import ScriptedWorkers
from tests.support.web.page_reader import PageReader
from tests.support.web.web_users import new_token

FORMULA = '=SUM(1,"<b>映画")'


@pytest.fixture(scope="module")
def farm(module_farm):
    """Two deleted jobs: one that was measured and failed once, and one that was not measured."""
    farm = module_farm
    farm.start_server(announce="false")
    farm.env |= {"SQI_SERVER_URL": farm.url, "SQI_TOKEN": new_token(farm, "viewer")["token"]}
    with closing(PageReader(farm)) as reader:
        farm.empty_page = reader.words("/usage")
    template = job_template(python_step("pass"))
    with ScriptedWorkers(farm) as workers:
        worker = workers.join("node", vram_mb=[8000])
        job_ids = [farm.submit(template, project=FORMULA, owner="ann", retry_delay_seconds=0)]
        for outcome, run_s in ((Outcome.FAILED, 900), (Outcome.SUCCEEDED, 2700)):
            usage = AttemptUsage(run_seconds=run_s, cpu_seconds=2 * run_s, peak_memory_mb=1)
            attempt_id = worker.next(wire.Assign).attempt_id
            worker.link.send(wire.Finished(attempt_id, outcome, usage=usage))
        farm.wait_for_job(job_ids[0])
        job_ids.append(farm.submit(template, owner="bob"))
        worker.finish_next()
    for job_id in job_ids:
        farm.api.delete(f"/jobs/{job_id}").raise_for_status()
    return farm


def test_command_prints_a_table_json_and_csv(farm):
    table = farm.sqi("usage", "--by", "Project", "--by", "owners,", "queue")
    heading, ann, bob, total = (line.split() for line in table.stdout.splitlines())
    assert heading[:3] == ["PROJECT", "OWNER", "QUEUE"]
    assert ann == [FORMULA, "ann", "default", "2.00", "4.00", "50.0%", "1.00", "25.0%", "2"]
    assert (bob[:4], total[0]) == (["(none)", "bob", "default", "unknown"], "total")
    assert "were not measured" in table.stderr

    ann, bob = json.loads(farm.sqi("usage", "--since", "1h", "--json").stdout)
    assert list(ann.items())[:3] == [("project", FORMULA), ("owner", "ann"), ("cpu_seconds", 7200)]
    assert (bob["project"], bob["cpu_seconds"]) == (None, None)

    rows = list(csv.DictReader(io.StringIO(farm.sqi("usage", "--csv").stdout)))
    assert [it["project"] for it in rows] == [f"'{FORMULA}", ""]
    assert [it["cpu_seconds"] for it in rows] == ["7200.0", ""]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--json", "--csv"], 2, "only one of --json and --csv"),
        (["--by", "user"], 2, "choose among project, owner, queue, worker, day"),
        (["--since", "7"], 2, "such as 1h or 7d"),
        (["30d"], 2, "--since 7d"),
        (["--since", "all", "--until", "2001-01-01"], 0, "No usage from the start to the end of"),
    ],
)
def test_command_says_what_is_wrong(farm, arguments, status, message):
    result = farm.sqi("usage", *arguments, expect=status)
    assert not result.stdout
    assert message in result.stderr


def test_client_takes_times_of_every_kind_and_agrees_with_the_api(farm):
    with Client(farm.url, farm.env["SQI_TOKEN"]) as client:
        for since in (timedelta(hours=1), date(2020, 1, 1), datetime(2020, 1, 1, 9, tzinfo=UTC)):
            report = client.usage(since=since, by="worker")
            assert [(it.worker, it.attempts) for it in report.items] == [("node", 3)]
        assert farm.api.get("/usage.csv").text == client.usage().to_csv()
        with pytest.raises(InputError, match="in the future"):
            client.usage(since=date(2999, 1, 1))
    assert farm.get("/usage", by=["day", "owner"])["by"] == ["day", "owner"]


def test_page_shows_the_figures_and_downloads_them(farm):
    assert "No usage in this time" in farm.empty_page
    with closing(PageReader(farm, farm.env["SQI_TOKEN"])) as reader:
        path = "/usage?by=project&since=1h"
        assert "Core-hours used 2.00" in reader.words(path, "totals")
        assert f"{FORMULA} 2.00 4.00 50.0% 1.00 25.0% (none) unknown" in reader.words(path, "usage")
        assert 'href="/usage.csv?by=project&amp;since=1h"' in reader.part(path, "usage")
        assert "is no time" in reader.words("/usage?since=soon", "refusal")
        download = reader.client.get("/usage.csv?by=project&since=1h")
    assert download.headers["content-disposition"].startswith("attachment")
    assert download.text == "\ufeff" + farm.api.get("/usage.csv?by=project").text


def test_server_rolls_old_usage_up(farm):
    farm.sql(
        "INSERT INTO usage_totals VALUES "
        "(0, '2002-02-02', 300, 1, 'old', 'ann', 'default', 'gone', 1, 0, 5, 10, 0, 0, 0)"
    )
    farm.server.kill()
    farm.server.wait()
    farm.start_server(announce="false")
    levels = "SELECT level FROM usage_totals WHERE day = '2002-02-02' ORDER BY level"
    wait_until(lambda: [level for (level,) in farm.sql(levels)] == [2, 3, 4], "the roll-up")
    [row] = farm.get("/usage", since="2002-02-02", until="2002-02-02")["items"]
    assert (row["project"], row["cpu_seconds"]) == ("old", 5)
