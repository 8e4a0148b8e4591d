"""What the Farm, Workers and Settings pages say, and `sqi` with them."""

import json
import re
from contextlib import closing

import pytest

from sqi.model.states import Outcome
from sqi.protocol import link as wire
from tests.support.farm import (
    job_template,
    kill_tree,
    python_step,
    wait_until,
)
from tests.support.scripted_workers import ScriptedWorkers
from tests.support.web.page_reader import PageReader, reasons_by_button, words_of
from tests.support.web.web_users import new_token

QUEUES, POOLS, TOKENS = "/settings/queues", "/settings/pools", "/settings/tokens"
ONE_CPU = {"amount.worker.vcpu": 1}


@pytest.fixture
def pages(farm):
    with closing(PageReader(farm)) as reader:
        yield reader


@pytest.fixture
def workers(farm):
    with ScriptedWorkers(farm) as scripted:
        yield scripted


def submit(farm, name="Test", *, frames="1", amounts=ONE_CPU, tag=None, **query):
    needs = {f"attr.worker.tag.{tag}": ["true"]} if tag else None
    step = python_step("pass", frames=frames, amounts=amounts, attributes=needs)
    return farm.submit(job_template(step, name=name), **query)


def wait_for_words(pages, path, words, element_id="main"):
    """Sums over the farm are reused for a moment."""
    wait_until(lambda: words in pages.words(path, element_id), f"{words!r} on {path}")


def test_the_latest_failures_come_first_and_a_cut_list_says_so(farm, pages, workers):
    worker = workers.join("oak", cpu_count=8)
    names = {submit(farm, f"shot{n}", max_attempts=1): f"shot{n}" for n in range(7)}
    assigned = {names[it.job_id]: it for it in [worker.next(wire.Assign) for _ in names]}
    for name in sorted(assigned, reverse=True):
        worker.finish(assigned[name], Outcome.FAILED)
    for _ in range(10):
        submit(farm, tag="absent")

    wait_for_words(pages, "/", "and 2 more", "waiting-jobs")
    failing = pages.words("/", "failing-jobs")
    assert re.findall(r"shot(\d)", failing) == ["0", "1", "2", "3", "4"]
    assert failing.endswith("and 2 more")


def test_the_running_jobs_link_to_a_list_of_just_those(farm, pages, workers):
    worker = workers.join("oak", cpu_count=1)
    submit(farm, "overtaken", frames="1-2")
    first = worker.next(wire.Assign)
    submit(farm, "urgent", priority=90)
    worker.finish(first, Outcome.SUCCEEDED)
    worker.next(wire.Assign)

    wait_for_words(pages, "/", "overtaken", "waiting-jobs")
    link = re.search(r'href="([^"]*)"><span class="muted">Tasks running', pages.part("/", "main"))
    listed = pages.words(link[1], "jobs")
    assert "urgent" in listed
    assert "overtaken" not in listed


def test_a_disabled_worker_is_busy_until_its_tasks_end(farm, pages, workers):
    worker = workers.join("oak")
    submit(farm, frames="1-2")
    worker.next(wire.Assign)
    path = f"/workers/{worker.id[:8]}"

    assert pages.answer(path, do="enable") == ("neutral", "Worker oak was not disabled.")
    assert pages.answer(path, do="disable") == (
        "done",
        "Worker oak is disabled; it finishes the 2 tasks that it runs.",
    )
    assert pages.answer(path, do="disable")[0] == "neutral"
    assert reasons_by_button(pages.part(path, "actions")) == {
        "Disable": "It is disabled already.",
        "Enable": "",
        "Evict": "",
        "Release": "It is not in quarantine.",
    }
    wait_for_words(pages, "/", "Workers busy 1 of 1 2 of 4 vCPUs · 1 disabled")
    assert "No worker is online" not in pages.words("/")
    assert "finishing on 1 worker" in pages.words("/", "no-takers")
    assert "2 tasks is lost" in farm.sqi("workers", "revoke", "oak").stderr


def test_a_workers_own_trouble_shows_wherever_the_worker_does(farm, pages, workers):
    workers.join("elm")
    worker = workers.join("oak", problem="the disk is full")

    wait_for_words(pages, "/", "oak The disk is full. ! unhealthy", "troubled-workers")
    wait_for_words(pages, "/workers?status=in+trouble", "oak ! unhealthy The disk is full")
    assert "elm" not in pages.words("/workers?status=in+trouble")
    assert re.match("oak ! unhealthy .* the disk is full", pages.words("/workers/oak"))
    listed = farm.sqi("workers", "--status", "unhealthy")
    assert [row.split()[1:3] for row in listed.stdout.splitlines()[1:]] == [["oak", "unhealthy"]]
    assert "oak takes no work: the disk is full" in listed.stderr
    assert re.search("Problem +the disk is full", farm.sqi("workers", "oak").stdout)
    pages.answer(f"/workers/{worker.id}", do="disable")
    assert pages.answer(f"/workers/{worker.id}", do="enable") == (
        "warning",
        "Worker oak is enabled, but it is unhealthy.",
    )


def test_a_quarantine_heads_the_page_and_links_to_its_task(farm, pages, workers):
    bad = workers.join("bad")
    submit(farm, frames="1-3", retry_delay_seconds=0)
    failed = [bad.next(wire.Assign) for _ in range(3)]
    good = workers.join("good", cpu_count=1)
    for assigned in failed:
        bad.finish(assigned, Outcome.FAILED, "no licence")
    last = [good.finish_next() for _ in failed][-1]

    page = pages.part(f"/workers/{bad.id}", "main")
    assert words_of(page).startswith("bad ! quarantined")
    assert f'<a href="/tasks/{last.task_id}">The last one</a>: no licence' in page
    assert pages.answer(f"/workers/{bad.id}", do="release")[0] == "done"
    assert pages.answer(f"/workers/{bad.id}", do="release")[0] == "neutral"


def test_a_link_that_leads_to_another_build_is_a_change_with_its_target(farm, pages, tmp_path):
    link = tmp_path / "hfs20.5"
    version = {"from": r"hfs(?P<v>\d+\.\d+)"}
    detector = {"tag": "tool", "checks": [{"path_glob": str(link)}], "version": version}
    for build in ("20.5.445", "20.5.278"):
        if farm.workers:
            kill_tree(farm.workers.pop("worker"))
            farm.wait_for_worker("worker", "offline")
            link.unlink()
        (tmp_path / f"hfs{build}").mkdir()
        link.symlink_to(tmp_path / f"hfs{build}")
        farm.start_worker(config=json.dumps({"capabilities": {"detect": [detector]}}))

    assert "gained tool 20.5.278; lost tool 20.5.445" in pages.words("/workers/worker", "changes")
    assert f"{link} → {link}.278" in pages.words("/workers/worker", "tags")


def test_a_pool_names_who_holds_its_seats_before_it_is_deleted(farm, pages, workers):
    assert pages.answer(POOLS, name="Arnold", seats=3) == ("done", "Usage pool Arnold is added.")
    worker = workers.join("oak")
    seat = ONE_CPU | {"amount.worker.usagepool.arnold": 1}
    job_id = submit(farm, "forest", frames="1-2", amounts=seat, owner="ann")
    submit(farm, "river", frames="1-5", amounts=seat, owner="bob")

    (pool,) = farm.get("/usage-pools")
    assert pool["holders"][0] == {
        "job_id": job_id,
        "job_name": "forest",
        "owner": "ann",
        "seats": 2,
        "task_count": 2,
        "workers": {worker.id: "oak"},
    }
    shown = pages.words("/settings", f"pool-{pool['id']}")
    assert "3 in use · 1 job waiting" in shown
    assert "forest ann 2 seats on oak river bob 1 seat on oak" in shown
    rows = [row.split() for row in farm.sqi("pools").stdout.splitlines()]
    assert ["Arnold", "2", job_id[:8], "forest", "ann", "oak"] in rows

    asked = pages.question(POOLS, id=pool["id"], do="delete")
    assert "3 seats in use" in asked
    assert "Tasks of 1 job need it" in asked
    assert "forest of ann holds 2 seats on oak" in asked
    pages.answer(POOLS, id=pool["id"], seats=1, per="host")
    assert [it["seats"] for it in farm.get("/usage-pools")[0]["holders"]] == [1, 1]
    assert "river of bob holds 1 seat" in farm.sqi("pools", "remove", "arnold").stderr
    assert "has been deleted" in pages.answer(POOLS, id=pool["id"], do="delete")[1]


def test_deleting_a_pool_warns_of_jobs_that_need_it_only_later(farm, pages):
    pool = farm.api.post("/usage-pools", json={"name": "Nuke", "max_concurrent": 1}).json()
    assert "No job needs it" in pages.question(POOLS, id=pool["id"], do="delete")
    seat = {"amount.usagepool.nuke": 1}
    submit(farm, amounts=seat, depends_on=submit(farm, tag="absent"))
    pages.answer("/jobs", job=submit(farm, amounts=seat), do="pause")
    assert "Tasks of 2 jobs need it" in pages.question(POOLS, id=pool["id"], do="delete")


def test_a_queues_notices_say_what_happened(farm, pages, workers):
    pages.answer(QUEUES, name="night", cap=2)
    queue = {"id": next(it["id"] for it in farm.get("/queues")["items"] if it["name"] == "night")}
    workers.join("oak", queue_id="night")
    job_id = submit(farm, tag="absent", queue_id=queue["id"])

    assert pages.answer(QUEUES, **queue, cap=2)[0] == "neutral"
    assert pages.answer(QUEUES, **queue, do="pause") == ("done", "Queue night is paused.")
    assert pages.answer(QUEUES, **queue, do="pause")[0] == "neutral"
    assert pages.answer(QUEUES, **queue, cap=7) == ("done", "Queue night is saved.")
    assert pages.answer(QUEUES, **queue, do="resume")[1].endswith("with a cap of 7 tasks.")
    assert farm.get(f"/queues/{queue['id']}")["max_concurrent_tasks"] == 7
    assert "while it has 1 job under way" in pages.answer(QUEUES, **queue, do="delete")[1]

    farm.api.post(f"/jobs/{job_id}/cancel").raise_for_status()
    asked = pages.question(QUEUES, **queue, do="delete")
    for told in (asked, farm.sqi("queues", "remove", "night").stderr):
        assert "1 ended job of queue night will stay, but can run again only in" in told
        assert "1 worker that can serve only queue night" in told


def test_errors_stand_at_their_fields_in_plain_words(farm, pages):
    errors = pages.errors(POOLS, name="Nuke Render", seats="0", per="site")
    assert list(errors) == ["name", "seats", "per"]
    assert "as in nuke-render" in errors["name"]
    assert errors["seats"] == "Write 1 or more."
    assert pages.errors(QUEUES, name=" ", priority="high", cap="-1") == {
        "name": "Write a name.",
        "priority": "Write a whole number.",
        "cap": "Write 0 or more.",
    }
    assert "choose another name" in pages.errors(QUEUES, name="DEFAULT")["name"]
    assert list(pages.errors(QUEUES, name="night", farm="gone")) == ["farm"]
    assert "36,500 or less" in pages.errors(TOKENS, role="viewer", days="99999")["days"]
    assert list(pages.errors(TOKENS, role="viewer", name="x" * 999)) == ["name"]

    refused = farm.sqi("pools", "set", "Nuke Render", "--seats", "1", expect=2).stderr
    assert "as in nuke-render" in refused
    for path in ("/farms", "/usage-pools", "/compute-locations", "/products"):
        answer = farm.api.post(path, json={"name": " ", "max_concurrent": 1, "template": ""})
        assert answer.status_code == 400
        assert "pattern" not in answer.text


def test_commands_for_other_machines_name_a_proxy_that_ends_tls(pages):
    pages.client.headers.update({"Host": "farm.example", "X-Forwarded-Proto": "https"})
    told = pages.words("/settings", "add-worker")
    assert "--server https://farm.example --join-token" in told
    assert "its own machine only" not in told


@pytest.mark.own_server
def test_every_token_is_listed_as_what_it_is(farm, pages):
    made = pages.answer(TOKENS, role="viewer", name="ann", days=7)[1]
    assert f"sqi login {farm.url}" in made
    new_token(farm, "viewer", name="brief", expires_in_seconds=1)
    for number in range(50):
        new_token(farm, "viewer", name=f"seat{number}")

    first_page = pages.words("/settings", "tokens")
    assert first_page.count("you are signed in with this") == 1
    assert "50 of 54" in first_page
    assert "ends in 7 days" in pages.words("/settings?page=2", "tokens")
    wait_for_words(pages, "/settings?q=BRIEF", "brief ⊘ expired", "tokens")

    with closing(PageReader(farm, re.search(r"sqi_\S+", made)[0])) as viewer:
        page = viewer.part("/settings", "main")
    assert "Only an admin can do this" in words_of(page)
    assert [it for it, why in reasons_by_button(page).items() if not why] == ["Copy"]


@pytest.mark.own_server
def test_the_last_admin_token_is_not_revoked_unawares(farm, pages):
    own_id = farm.get("/auth/me")["subject"]
    row = pages.part("/settings", f"token-{own_id}")
    assert "only admin token" in reasons_by_button(row)["Revoke"]
    assert pages.answer(TOKENS, id=own_id)[0] == "problem"
    assert "active (yours)" in farm.sqi("tokens", "list").stdout

    spare = new_token(farm, "admin", name="spare", expires_in_seconds=3600)
    asked = pages.question(TOKENS, id=own_id)
    assert "your own token" in asked
    assert "The last other admin token ends on" in asked
    assert pages.answer(TOKENS, id=spare["id"]) == ("done", "The token of spare is revoked.")
    assert pages.answer(TOKENS, id=spare["id"])[0] == "neutral"

    assert "restart of sqi-server" in farm.sqi("tokens", "revoke", own_id).stderr
    assert farm.api.get("/tokens").status_code == 401
    farm.server.terminate()
    farm.server.wait()
    farm.start_server()
    assert farm.get("/auth/me")["roles"] == ["admin"]


def test_a_workstation_is_lent_and_evicted_from_its_page(farm, pages):
    farm.start_worker("desk")
    path = f"/workers/{farm.worker('desk')['id']}"
    assert "'Moonday'" in pages.answer(f"{path}/lending", schedule="Moonday")[1]
    terms = {"schedule": "Sat; Mon-Fri 19-8", "idle_after_seconds": "90m", "on_return": "finish"}
    said = "Sat; Mon-Fri 19-8; after 1h30m idle; tasks finish"
    assert said in pages.answer(f"{path}/lending", **terms)[1]
    assert said in pages.words(path, "terms")
    assert pages.answer(f"{path}/lending", schedule="")[1] == "Worker desk renders: at any time."
    assert pages.answer(path, do="evict")[1] == "Worker desk is disabled."


def test_a_worker_of_another_version_is_marked(farm, pages, workers):
    workers.join("oak")
    assert "unlike the server" in pages.words("/workers")
    listed = farm.sqi("workers")
    assert "(differs)" in listed.stdout
    assert "unlike oak" in listed.stderr
    assert "too old" in farm.sqi("workers", "set", "oak", "--schedule=Sat", expect=1).stderr
