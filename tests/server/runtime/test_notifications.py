"""Notifications from the command to the listener."""

import json

import pytest

from tests.support.farm import job_template, kill_tree, python_step, wait_until
from tests.support.listeners import http_listener, mail_server

STUCK = python_step("pass", attributes={"attr.worker.tag.absent": ["true"]})


@pytest.mark.slow
def test_messages_pass_a_dead_address_and_outlast_a_crash(idle_farm):
    farm = idle_farm
    with mail_server() as mail, http_listener() as dead, http_listener() as hook:
        settings = {"log_level": "debug", "notify_unmatched_after": "1s", "webhook_events": "all"}
        settings |= {"webhook_url": f"http://{hook.place}", "webhook_secret": "s"}
        farm.start_server(**settings)
        dead.may_answer.clear()
        proxy = {"Host": "farm.example", "X-Forwarded-Proto": "https"}
        wanted = {"url": f"json://hush:hush@{dead.place}/hush", "name": "chat"}
        farm.api.post("/notifications", json=wanted, headers=proxy).raise_for_status()
        assert farm.api.post("/notifications", json=wanted).status_code == 409
        url = f"mailto://{mail.place}?from=hush@studio.example&to=ana@studio.example"
        farm.sqi("notify", "add", "-", "--owner", "ana", "--on", "failed,unmatched", stdin=url)
        farm.start_worker()

        broken = python_step("raise SystemExit(3)")
        job_id = farm.submit(job_template(broken, name="Shot"), owner="ana", max_attempts=1)
        [lone] = wait_until(lambda: mail.got, "a mail")
        assert lone["Subject"] == "Job failed: Shot"
        assert f"{farm.url}/jobs/{job_id}" in lone.get_content()
        for _ in range(25):
            farm.submit(job_template(STUCK), owner="ana")
        [digest] = wait_until(lambda: mail.got[1:], "a digest")
        assert digest["Subject"] == "25 jobs waiting with no worker that fits"
        assert "absent" in digest.get_content()
        wait_until(lambda: len(hook.got) == 26, "the webhook's calls")
        assert {it["type"] for it in hook.got} == {"job.ended", "job.unmatched"}

        kill_tree(farm.server)
        dead.status = 500
        dead.may_answer.set()
        farm.start_server(**settings)
        wait_until(lambda: farm.get("/notifications")[0]["problem"] == "it answered 500", "a try")
        shown = farm.sqi("notify", "test", "chat", expect=1).stderr
        assert "it answered 500" in shown
        dead.status = 200
        [late] = wait_until(lambda: dead.got, "what was owed")
        assert late["title"] == "1 job failed, 25 jobs waiting with no worker that fits"
        assert f"https://farm.example/jobs/{job_id}" in late["message"]
        assert len(mail.got) == 2

        shown += farm.sqi("notify", "list").stdout + farm.sqi("notify", "remove", "chat").stdout
        assert [it["service"] for it in farm.get("/notifications")] == ["E-Mail"]
        shown += json.dumps(farm.get("/history")) + farm.output("server")
        assert "removed notification address" in shown
        assert "hush" not in shown
