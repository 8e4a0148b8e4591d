"""Signing in to the web page, and out again."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.farm import job_template, kill_tree, python_step, wait_until
from tests.support.web.web_users import (
    csrf_of,
    is_sent_to_sign_in,
    new_token,
    sign_in,
    text_of,
    web_client,
)


@pytest.fixture(scope="module")
def farm(module_farm):
    farm = module_farm
    farm.start_server()
    return farm


@pytest.fixture
def browser(farm):
    with web_client(farm) as client:
        yield client


def new_link(farm, token):
    with farm.client(token) as client:
        return client.post("/auth/links").json()["path"]


def cookie_of(response):
    """The cookie as a header, and its attributes."""
    cookie, *attributes = response.headers["set-cookie"].split("; ")
    return {"Cookie": cookie}, {it.lower() for it in attributes}


def let_time_pass(farm, seconds):
    farm.sql(f"UPDATE sign_ins SET expires_at = expires_at - {seconds}")


def test_the_cookie_is_hidden_from_scripts_and_is_no_token(farm, browser):
    cookie, attributes = cookie_of(sign_in(browser, farm.admin_token))
    assert attributes == {"httponly", "samesite=lax", "path=/", f"max-age={30 * 86400}"}
    assert browser.get("/").status_code == 200
    assert browser.get("/", auth=("proxy", "password")).status_code == 200
    assert browser.get("/api/v1/jobs").status_code == 401
    assert browser.post("/api/v1/auth/links").status_code == 401
    assert browser.get("/metrics").status_code == 401

    name, secret = cookie["Cookie"].split("=")
    assert farm.admin_token not in secret
    bearer = {"Authorization": f"Bearer {secret}"}
    assert browser.get("/api/v1/jobs", headers=bearer).status_code == 401
    assert browser.get("/sign-in", params={"code": secret}).status_code == 401
    code = new_link(farm, farm.admin_token).partition("=")[2]
    for other in (code, farm.admin_token):
        assert is_sent_to_sign_in(browser.get("/", headers={"Cookie": f"{name}={other}"}))
    rows = farm.sql("SELECT * FROM sign_ins")
    assert rows
    files = farm.server_dir.glob("*.db*")
    stored = repr(rows).encode() + b"".join(path.read_bytes() for path in files)
    assert secret.encode() not in stored
    assert code.encode() not in stored


def test_behind_a_proxy_that_ends_tls_the_cookie_is_secure(farm, browser):
    browser.headers["X-Forwarded-Proto"] = "https"
    assert "secure" in cookie_of(sign_in(browser, farm.admin_token))[1]


def test_a_token_that_cannot_sign_in_is_told_why(farm, browser):
    join_token = new_token(farm, "worker")["token"]
    for token, status, cause in [("sqi_x", 401, "does not know"), (join_token, 403, "role worker")]:
        response = browser.post("/sign-in", data={"token": token})
        assert response.status_code == status
        assert cause in text_of(response)
        assert token not in response.text
        assert not browser.cookies
    with farm.client(join_token) as client:
        assert client.post("/auth/links").status_code == 403


def test_a_link_admits_one_of_those_who_race_for_it(farm):
    def follow(link):
        with web_client(farm) as client:
            return client.get(link).status_code, client.get("/").status_code

    with ThreadPoolExecutor(6) as pool:
        answers = sorted(pool.map(follow, [new_link(farm, farm.admin_token)] * 6))
    assert answers == [(303, 200), *[(401, 303)] * 5]


def test_links_and_sign_ins_expire(farm, browser):
    early, late = new_link(farm, farm.admin_token), new_link(farm, farm.admin_token)
    let_time_pass(farm, 14 * 60)
    assert browser.get(early).status_code == 303
    let_time_pass(farm, 60)
    assert "<code>sqi ui</code> makes another" in browser.get(late).text
    let_time_pass(farm, 29 * 86400)
    assert browser.get("/").status_code == 200
    let_time_pass(farm, 86400)
    assert is_sent_to_sign_in(browser.get("/"))


def test_a_revoked_token_takes_its_links_and_sign_ins_along(farm, browser):
    token = new_token(farm, "viewer")
    link = new_link(farm, token["token"])
    sign_in(browser, token["token"])
    farm.api.delete(f"/tokens/{token['id']}").raise_for_status()
    assert is_sent_to_sign_in(browser.get("/"))
    assert "revoked" in text_of(browser.get("/sign-in"))
    assert "revoked" in text_of(browser.get(link))


def test_a_sign_in_does_not_outlast_its_token(farm, browser):
    sign_in(browser, new_token(farm, "viewer", expires_in_seconds=3)["token"])
    wait_until(lambda: is_sent_to_sign_in(browser.get("/")), "the token to expire")


def test_signing_out_or_in_again_voids_the_cookie_of_that_browser_alone(farm, browser):
    with web_client(farm) as other:
        sign_in(other, farm.admin_token)
        first, _ = cookie_of(sign_in(browser, farm.admin_token))
        second, _ = cookie_of(sign_in(browser, farm.admin_token))
        assert is_sent_to_sign_in(browser.post("/sign-out", data={"csrf": csrf_of(browser)}))
        assert not browser.cookies
        for copy in (first, second):
            assert is_sent_to_sign_in(browser.get("/", headers=copy))
        assert other.get("/").status_code == 200


def test_signing_in_leads_back_to_the_page_and_never_off_the_site(farm, browser):
    wanted = "/jobs?q=a+b&status=failed"
    assert browser.get(wanted).next_request.url.params["next"] == wanted
    away = ["//a.invalid", "https://a.invalid", "/\\a.invalid", "/\t/a.invalid", " //a.invalid"]
    away += ["///a.invalid", "a.invalid", "javascript:1", "/\r\nX-Header: 1", ""]
    for target, expected in {wanted: wanted, **dict.fromkeys(away, "/")}.items():
        by_form = browser.post("/sign-in", data={"token": farm.admin_token, "next": target})
        code = new_link(farm, farm.admin_token).partition("=")[2]
        by_link = browser.get("/sign-in", params={"code": code, "next": target})
        assert by_form.headers["location"] == by_link.headers["location"] == expected


def test_sqi_ui_opens_and_prints_a_link_with_the_callers_role(farm, browser, tmp_path):
    job_id = farm.submit(job_template(python_step("pass"), name="Lighting"))
    opened, program = tmp_path / "opened", tmp_path / "browser"
    program.write_text(
        f"#!{sys.executable}\nimport sys\nopen({str(opened)!r}, 'w').write(sys.argv[1])"
    )
    program.chmod(0o755)
    token = new_token(farm, "viewer")["token"]
    env = {"SQI_SERVER_URL": farm.url, "SQI_TOKEN": token, "BROWSER": str(program)}

    link = farm.sqi("ui", "--no-browser", env=env).stdout.strip()
    assert not opened.exists()
    assert browser.get(link).headers["location"] == "/"
    assert browser.post("/settings/tokens", data={"csrf": csrf_of(browser)}).status_code == 403

    link = farm.sqi("ui", job_id[:6], env=env).stdout.strip()
    assert opened.read_text() == link
    assert browser.get(link).headers["location"] == f"/jobs/{job_id}"

    if sys.platform == "linux":
        no_desktop = dict.fromkeys(("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"), "")
        assert "No browser" in farm.sqi("ui", env=env | no_desktop).stderr


def test_the_printed_link_gives_a_secure_sign_in_that_survives_a_crash(idle_farm):
    farm = idle_farm
    farm.start_server("--tls")
    wait_until(lambda: "/sign-in?code=" in farm.output("server"), "the link")
    (link,) = (word for word in farm.output("server").split() if "/sign-in?code=" in word)
    with web_client(farm) as browser:
        assert "secure" in cookie_of(browser.get(link))[1]
        form = {"csrf": csrf_of(browser), "role": "viewer"}
        kill_tree(farm.server)
        farm.start_server("--tls", announce="false")
        for origin, status in [(farm.url, 200), (farm.url.replace("https:", "http:"), 403)]:
            response = browser.post("/settings/tokens", data=form, headers={"Origin": origin})
            assert response.status_code == status
        assert browser.get(link).status_code == 401
    assert farm.output("server").count("/sign-in?code=") == 1
