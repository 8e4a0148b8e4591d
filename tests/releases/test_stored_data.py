"""What a release stored opens whole, its work goes on, and its submissions can be repeated."""

import base64
import json
import sys
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode

import pytest

from tests.releases import recordings
from tests.releases.losses import losses
from tests.releases.recordings import DATABASES, RELEASES, RELEASES_DIR, SERVER_SETTINGS
from tests.support.farm import Farm, wait_until

pytestmark = [
    pytest.mark.farm,
    pytest.mark.skipif(sys.platform == "win32", reason="the stored jobs run sh"),
]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(
            (release, database),
            id=f"{release}-{database}",
            marks=[
                pytest.mark.xdist_group(f"{release}-{database}"),
                *([pytest.mark.slow] if database == "postgresql" else []),
            ],
        )
        for release in RELEASES
        for database in DATABASES
    ],
)
def upgraded(request, tmp_path_factory):
    """This version's server on a release's data, and its answers before any test changes them."""
    release, database = request.param
    url = request.getfixturevalue("postgres").create_database() if database != "sqlite" else ""
    recorded = recordings.read(release, database)
    with (
        recordings.webhook_receiver(204) as (webhook, calls),
        Farm(tmp_path_factory.mktemp("farm")) as farm,
    ):
        recordings.unpack(RELEASES_DIR / release / f"{database}.tar.xz", farm, url)
        farm.start_server(**SERVER_SETTINGS | webhook)
        answers = {path: recordings.answer_to(farm, path) for path in recorded["answers"]}
        yield SimpleNamespace(farm=farm, recorded=recorded, answers=answers, calls=calls)


def test_every_answer_of_the_api_is_as_it_was(upgraded):
    assert losses(upgraded.recorded["answers"], upgraded.answers) == []


def test_tokens_keep_their_rights_and_void_ones_stay_void(upgraded):
    recorded = upgraded.recorded["callers"]
    assert losses(recorded, {it: recordings.identify(upgraded.farm, it) for it in recorded}) == []


def test_a_browser_stays_signed_in(upgraded):
    headers = upgraded.recorded["submissions"]["Form"]["headers"]
    request = {"method": "GET", "target": "/jobs", "headers": headers, "body": ""}
    page = recordings.send(upgraded.farm, request)
    assert page.status_code == 200
    assert "Every option" in page.text


def test_owed_webhook_calls_are_made(upgraded):
    owed = upgraded.recorded["webhook calls"]
    wait_until(lambda: len(upgraded.calls) >= len(owed), "the owed calls")
    assert losses(owed, dict(upgraded.calls)) == []


def test_a_repeated_request_gives_the_same_job(upgraded):
    submissions = upgraded.recorded["submissions"]
    found = {}
    for name, request in submissions.items():
        response = recordings.send(upgraded.farm, request)
        found[name] = response.text if response.is_error else recordings.job_id_in(response)
    assert found == {name: request["job_id"] for name, request in submissions.items()}


def variations(request):
    """The request with each one of its values changed, and that value's name."""
    path, _, query = request["target"].partition("?")
    for name, fields in changed_fields(dict(parse_qsl(query))):
        yield name, request | {"target": f"{path}?{urlencode(fields)}"}
    body = base64.b64decode(request["body"]).decode()
    is_form = path == "/submit"
    for name, fields in changed_fields(
        dict(parse_qsl(body, True)) if is_form else json.loads(body)
    ):
        text = urlencode(fields) if is_form else json.dumps(fields)
        yield name, request | {"body": base64.b64encode(text.encode())}


def changed_fields(fields):
    for name, value in fields.items():
        if name in ("csrf", "key", "product", "source"):
            continue  # these are no part of what is asked for
        if isinstance(value, dict):
            yield from ((key, fields | {name: it}) for key, it in changed_fields(value))
        elif isinstance(value, list):
            yield name, fields | {name: []}
        elif name == "template":
            yield name, fields | {name: value.replace("echo", "printf")}
        else:
            yield name, fields | {name: value + (1 if isinstance(value, int) else "1")}


@pytest.mark.parametrize("job_name", ["Every option", "Shot 20", "Product", "Form"])
def test_a_request_that_differs_in_any_value_is_refused(upgraded, job_name):
    request = upgraded.recorded["submissions"][job_name]
    refusals = {}
    for name, changed in variations(request):
        response = recordings.send(upgraded.farm, changed)
        refusals[name] = response.status_code, request["job_id"] in response.text
    assert "name" in refusals
    assert refusals == dict.fromkeys(refusals, (422, True))


@pytest.mark.parametrize("source", ["file", "preset", "product", "built-in-product"])
def test_a_repeated_command_gives_the_same_job(upgraded, source):
    """It finds the farm and its token in the login that the release stored."""
    farm, command = upgraded.farm, upgraded.recorded["commands"][source]
    [login] = (farm.root / "home").rglob("login.json")
    login.write_text(login.read_text().replace(recordings.SERVER_URL, farm.url))
    home = {"HOME": str(farm.root / "home"), "XDG_DATA_HOME": str(login.parents[1])}
    assert farm.sqi(*command["arguments"], env=home).stdout.strip() == command["job_id"]


def test_unfinished_work_ends_as_it_does_under_the_release(upgraded):
    assert losses(upgraded.recorded["endings"], recordings.finish_work(upgraded.farm)) == []


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize("release", RELEASES)
def test_the_certificate_authority_and_so_the_pin_stay(request, idle_farm, release, database):
    url = request.getfixturevalue("postgres").create_database() if database != "sqlite" else ""
    recordings.unpack(RELEASES_DIR / release / f"{database}.tar.xz", idle_farm, url)
    idle_farm.start_server("--tls")
    authority = (idle_farm.server_dir / "ca.pem").read_text()
    assert authority == recordings.read(release, database)["authority"]
