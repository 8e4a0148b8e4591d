import pytest

from sqi.client import Client, InputError, UnavailableError
from sqi.client.endpoint import find_endpoint
from sqi.client.login import Login, save_login
from sqi.connect.local import DEFAULT_SERVER_URL, LocalServer, announce_local_server

LOCAL_URL = "http://127.0.0.1:4711"


@pytest.fixture
def local_server(tmp_path):
    (tmp_path / "admin-token").write_text("local-secret\n")
    announce_local_server(LocalServer(LOCAL_URL, str(tmp_path)))


def found(**arguments):
    endpoint = find_endpoint(**arguments)
    return ",".join(endpoint.urls), endpoint.token


def test_with_nothing_known_the_advice_is_to_start_a_server():
    with pytest.raises(UnavailableError, match="sqi-server serve"):
        find_endpoint()


def test_a_token_alone_means_the_default_address(monkeypatch):
    monkeypatch.setenv("SQI_TOKEN", " mine\n")
    assert found() == (DEFAULT_SERVER_URL, "mine")


@pytest.mark.usefixtures("local_server")
@pytest.mark.parametrize(
    ("url", "token", "expected"),
    [
        ("", "", (LOCAL_URL, "local-secret")),
        ("", "mine", (LOCAL_URL, "mine")),
        (LOCAL_URL + "/", "", (LOCAL_URL, "local-secret")),
        ("http://127.0.0.1:47110", "", ("http://127.0.0.1:47110", None)),
        (LOCAL_URL + "/other", "", (LOCAL_URL + "/other", None)),
        ("https://farm.example/sqi/", "mine", ("https://farm.example/sqi", "mine")),
    ],
)
def test_the_local_token_goes_only_to_the_local_server(monkeypatch, url, token, expected):
    monkeypatch.setenv("SQI_SERVER_URL", url)
    monkeypatch.setenv("SQI_TOKEN", token)
    assert found() == expected


def test_arguments_win_over_the_environment(monkeypatch):
    monkeypatch.setenv("SQI_SERVER_URL", "http://a.example")
    monkeypatch.setenv("SQI_TOKEN", "a")
    assert found(url="http://b.example", token="b") == ("http://b.example", "b")


@pytest.mark.parametrize(
    "url",
    [
        "farm:8080",
        "ftp://farm",
        "http://",
        "http://farm:eighty",
        "http://[::1",
        "http://a b",
        ",",
        "http://a,b",
    ],
)
def test_a_malformed_address_names_its_variable(monkeypatch, url):
    monkeypatch.setenv("SQI_SERVER_URL", url)
    with pytest.raises(InputError, match=r"SQI_SERVER_URL .* http://farm\.example:8080"):
        find_endpoint()


@pytest.mark.parametrize(
    ("url", "token"),
    [("http://me:hunter2@farm.example", None), ("http://farm.example", "“hunter2”")],
)
def test_refusals_do_not_quote_secrets(url, token):
    with pytest.raises(InputError) as refusal:
        find_endpoint(url, token)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.usefixtures("local_server")
def test_a_login_beats_the_local_server_and_serves_only_its_own_url(monkeypatch):
    url, pin, other_pin = "https://farm.example", "sha256:" + "a" * 64, "sha256:" + "b" * 64
    save_login(Login(url, "stored", pin))
    assert (*found(), find_endpoint().pin) == (url, "stored", pin)
    assert found(token="mine") == (url, "mine")
    assert found(url=LOCAL_URL) == (LOCAL_URL, "local-secret")
    for other in ("http://farm.example", f"{url}:8443", f"{url}.test", f"{url}/other"):
        assert (*found(url=other), find_endpoint(other).pin) == (other, None, "")
    monkeypatch.setenv("SQI_SERVER_PIN", ":".join(["BB"] * 32))
    assert find_endpoint().pin == other_pin
    assert find_endpoint(pin=pin).pin == pin


def test_a_login_serves_any_of_its_servers_and_no_list_with_a_stranger():
    save_login(Login("https://a,https://b", "stored"))
    assert found() == ("https://a,https://b", "stored")
    assert found(url=" https://b/ , https://b,") == ("https://b", "stored")
    assert found(url="https://b,https://c") == ("https://b,https://c", None)


def test_a_pin_is_never_ignored():
    with pytest.raises(InputError, match="is not a pin"):
        find_endpoint(LOCAL_URL, pin="sha256:abc")
    client = Client(LOCAL_URL, "secret", pin="a" * 64)
    with client, pytest.raises(InputError, match="plain HTTP"):
        client.whoami()
