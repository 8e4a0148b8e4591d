"""What each service is sent, and that no URL gets out."""

import asyncio
import io
import json
import logging
import re

import pytest
import requests
from msgspec.structs import replace

from sqi.errors import InputError
from sqi.model.notifications import Alert, JobFacts, Occasion
from sqi.server.runtime.notifications import sending
from tests.support.listeners import http_listener, mail_server

FARM = "https://my-farm.example"
NAME = (
    "sh_01 @everyone <!channel> <@12> <at>bo</at> <b>x</b> [a](http://evil.example) *b* _i_ "
    "=?utf-8?q?=0A?=\r\nBcc: evil"
)
ALERT = Alert(
    occasion=Occasion.FAILED,
    at=1.0,
    subject_id="6f1c",
    subject_name=NAME,
    cause=NAME,
    job=JobFacts(status="failed", owner=NAME, project=NAME, farm_id="f", queue_id="q"),
)
DISCORD = f"discord://1234567890/{'a' * 60}"


def send(url, alerts=(ALERT,)):
    return asyncio.run(sending.send(url, alerts, FARM))


@pytest.fixture
def unsent(monkeypatch):
    """The bodies of requests, none of which leaves."""
    bodies = []

    def keep(_session, request, **_options):
        bodies.append(json.loads(request.body))
        response = requests.Response()
        response.status_code, response._content = 200, b"ok"
        return response

    monkeypatch.setattr(requests.Session, "send", keep)
    return bodies


@pytest.mark.parametrize(
    "url",
    [
        "slack://T0AAA/B0AAA/KEY",
        "slack://T0AAA/B0AAA/KEY?format=markdown",
        DISCORD,
        f"{DISCORD}?format=markdown",
        "workflows://127.0.0.1:1/flow/signature",
        "json://127.0.0.1:1?format=markdown",
    ],
)
def test_a_name_stays_text_in_chats(unsent, url):
    assert send(url) == ""
    text = json.dumps(unsent, ensure_ascii=False)
    assert "sh_01" in text
    assert f"{FARM}/jobs/6f1c" in text
    assert not re.search(r"@every|<[!@ab]|\]\(http:|evil\.ex|\*b\*|_i_|\\[rn]Bcc|mention", text)


@pytest.mark.parametrize("form", ["text", "html"])
def test_a_name_stays_text_in_mail(form):
    with mail_server() as server:
        url = f"mailto://{server.place}?from=farm@studio.example&to=ana@studio.example"
        assert send(f"{url}&format={form}") == ""
    [mail] = server.got
    assert (mail["Bcc"], mail["To"]) == (None, "ana@studio.example")
    assert re.fullmatch(r"Job failed(: sh_01 .*Bcc: evil)?", mail["Subject"])
    body = mail.get_body(("html", "plain")).get_content()
    assert re.findall(r"https?://[\w.-]+", body) == [FARM] * (2 if form == "html" else 1)
    assert ("&lt;b&gt;x" if form == "html" else "<b>x</b>") in body


def test_a_digest_has_the_gravest_first_and_fits_the_service(unsent):
    completed = replace(ALERT, occasion=Occasion.COMPLETED, subject_id="good")
    assert send(DISCORD, [*[completed] * 500, ALERT]) == ""
    [content] = (it["content"] for it in unsent)
    assert content.startswith("1 job failed, 500 jobs completed")
    assert len(content) <= 2000
    assert f"{FARM}/jobs/6f1c" in content
    assert f"And {501 - content.count('/jobs/')} more" in content


@pytest.fixture
def log(caplog):
    """What the server would log. Pytest's own capture also hears loggers that do not propagate."""
    caplog.set_level(logging.DEBUG)
    handler = logging.StreamHandler(io.StringIO())
    logging.root.addHandler(handler)
    yield handler.stream
    logging.root.removeHandler(handler)


def test_a_failure_is_explained_without_the_url(log):
    with http_listener() as listener:
        listener.status = 404
        assert send(f"json://hush:hush@{listener.place}/hush") == "it answered 404"
    assert "hush" not in log.getvalue()


@pytest.mark.parametrize(
    "url",
    ["hush", "hush://x", "mailto://hush", "json://hush:99999", "json://a/hush x", "hush" * 600],
)
def test_a_malformed_url_is_refused_without_being_repeated(log, url):
    with pytest.raises(InputError, match=r"^url: ") as refusal:
        asyncio.run(sending.name_service(url))
    assert "hush" not in str(refusal.value) + log.getvalue()
