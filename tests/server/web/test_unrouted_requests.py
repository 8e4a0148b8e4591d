import asyncio

import httpx
import pytest
from starlette.requests import Request

from sqi.errors import UnauthenticatedError
from sqi.server.app import create_app
from sqi.server.web.rendering import SECURITY_HEADERS, _answer_failure


@pytest.fixture(scope="module")
def ask():
    transport = httpx.ASGITransport(create_app())

    async def send(method, path, accept):
        async with httpx.AsyncClient(transport=transport, base_url="http://farm") as client:
            return await client.request(method, path, headers={"Accept": accept})

    return lambda *request: asyncio.run(send(*request))


@pytest.mark.parametrize(
    ("method", "path", "status"), [("GET", "/nowhere", 404), ("PUT", "/sign-in", 405)]
)
def test_a_browser_gets_a_page_and_a_program_a_problem(ask, method, path, status):
    for accept, kind in [("text/html,*/*", "text/html"), ("*/*", "application/problem+json")]:
        response = ask(method, path, accept)
        assert response.status_code == status
        assert response.headers["content-type"].startswith(kind)
        assert {key: response.headers[key] for key in SECURITY_HEADERS} == SECURITY_HEADERS
        assert ("allow" in response.headers) == (status == 405)


def test_the_api_answers_a_browser_with_a_problem(ask):
    assert ask("GET", "/api/v1/nowhere", "text/html").json()["status"] == 404


@pytest.mark.parametrize(("header", "status"), [(b"Basic YTpi", 303), (b"bearer x", 401)])
def test_a_proxys_own_credentials_still_lead_to_signing_in(header, status):
    scope = {"type": "http", "method": "GET", "path": "/", "query_string": b""}
    request = Request(scope | {"headers": [(b"authorization", header)]})
    assert _answer_failure(request, UnauthenticatedError("no token")).status_code == status
