import msgspec
import pytest

from sqi.capabilities.real_host import RealHost
from sqi.documents import DocumentError
from sqi.worker.config import WorkerConfig, load_worker_config
from sqi.worker.profile import profile_from_scan, scan_worker
from tests.support.programs import PROJECT_DIR

EXAMPLE = PROJECT_DIR / "config/sqi-worker.example.yaml"


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "w.yaml").write_text(text, encoding="utf-8")
        return load_worker_config(tmp_path / "w.yaml", flags)

    return load


def test_example_file_gives_the_profile_that_it_describes(monkeypatch):
    monkeypatch.setenv("STUDIO_PACKAGES", "usd-24 denoiser-2.10")
    config = load_worker_config(EXAMPLE, {})
    profile = profile_from_scan(config, scan_worker(config, RealHost()))
    assert (profile.name, profile.compute_location) == ("render-01", "studio-a")
    assert profile.attributes == {"attr.custom.department": ("lighting", "fx")}
    assert profile.amounts == {"amount.custom.dongle": 1}
    values = {key: profile.tags[key].value for key in ("maya", "highram", "denoiser-2.10")}
    assert values == {"maya": "true", "highram": "", "denoiser-2.10": "true"}


def test_every_setting_is_documented_and_in_the_example():
    manual = (PROJECT_DIR / "docs/reference/worker-configuration.md").read_text(encoding="utf-8")
    for section in msgspec.structs.fields(WorkerConfig):
        for key in section.type.__struct_fields__:
            assert f"`{section.name}.{key}`" in manual
            assert f"{key}:" in EXAMPLE.read_text(encoding="utf-8")


def test_working_folder_is_searched_before_home(tmp_path, private_home, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, name in ((private_home / ".sqi", "home"), (tmp_path / "config", "here")):
        folder.mkdir()
        (folder / "sqi-worker.yaml").write_text(f"worker: {{name: {name}}}")
        assert load_worker_config(None, {}).worker.name == name


def test_environment_replaces_the_file_and_flags_the_environment(load, monkeypatch):
    monkeypatch.setenv("SQI_WORKER_CAPABILITY_TAGS", " GPU , Maya = TRUE ,,")
    monkeypatch.setenv("SQI_WORKER_CAPABILITIES_DISABLE", "nuke, maya")
    monkeypatch.setenv("SQI_WORKER_CAPABILITIES_DETECT", "[{tag: t, checks: [exe: t]}]")
    monkeypatch.setenv("SQI_WORKER_AMOUNTS", "{amount.custom.seats: 2}")
    monkeypatch.setenv("SQI_WORKER_NAME", "env")
    config = load("worker: {name: file, capability_tags: [old]}", name="flag")
    assert config.worker.capability_tags == ("GPU", "Maya = TRUE")
    assert (config.worker.name, config.worker.amounts) == ("flag", {"amount.custom.seats": 2})
    assert config.capabilities.disable == ("nuke", "maya")
    assert [detector.tag for detector in config.capabilities.detect] == ["t"]


@pytest.mark.parametrize(
    ("typed", "entries"),
    [
        ("[22.10, true, on, 010, null, v=1:10]", ("22.10", "true", "on", "010", "null", "v=1:10")),
        ("gpu, maya=true", ("gpu", "maya=true")),
        ("[{maya: true}, {os_version: 8.10}]", ("maya=true", "os_version=8.10")),
        ("{maya: true, nuke: }", ("maya=true", "nuke=")),
        ("['pools=a,b', '']", ("pools=a,b",)),
        ("", ()),
    ],
)
def test_tags_are_the_text_that_was_typed(load, typed, entries):
    assert load(f"worker:\n  capability_tags: {typed}").worker.capability_tags == entries


def detector(*lines):
    return "capabilities:\n  detect:\n    - " + "\n      ".join(lines)


def check(*lines):
    return detector("tag: tool", "checks:", "- " + lines[0], *(f"  {line}" for line in lines[1:]))


@pytest.mark.parametrize(
    ("text", "line", "parts"),
    [
        (detector("checks: [exe: x]"), 3, ["capabilities.detect[0]", "no tag", "tag: mytool"]),
        (detector("tag: ''", "checks: [exe: x]"), 3, ["no tag"]),
        (detector("tag: tool"), 3, ["detector 'tool'", "no checks", "- exe: tool"]),
        (detector("tag: tool", "checks: []"), 4, ["detector 'tool'", "no checks"]),
        (detector("tag: tool", "cheks: []"), 4, ["detector 'tool'", "did you mean 'checks'"]),
        (detector("tag: tool", "tag: other"), 4, ["'tag' is repeated"]),
        (check("os: linux"), 5, ["detector 'tool', check 1", "exactly one of exe, path_glob"]),
        (check("exe: x", "env: X"), 6, ["detector 'tool'", "sets exe and env", "exactly one"]),
        (check("exe: x", "os: macos"), 6, ["detector 'tool'", "'macos'", "darwin"]),
        (check("exe:"), 5, ["detector 'tool'", "exe names nothing"]),
        (check("glob: /x"), 5, ["detector 'tool'", "did you mean 'path_glob'"]),
        (check("path_glob: /opt/[a"), 5, ["detector 'tool'", "never closed"]),
        (check("env: {matches: x}"), 5, ["detector 'tool'", "the variable's name"]),
        (check("env: {name: X, matches: '('}"), 5, ["detector 'tool'", "env.matches", "RE2"]),
        (check("exe: x") + "\n      version: {from: '(?<=a)b'}", 6, ["'tool', version.from"]),
        (check("exe: x") + '\n      version: {from: "\\b(1)"}', 6, ["single quotes"]),
        ("capabilities:\n  detect:\n    tag: x", 3, ["- tag: NAME"]),
        ("wroker:\n  name: x", 1, ["did you mean 'worker'"]),
        ("worker:\ncapability_tags: [gpu]", 2, ["indented under 'worker:'"]),
        ("worker:\n  capability_tags:\n    -gpu\n    -big", 3, ["starts with '- '"]),
        ("worker:\n  capability_tags:\n    - a=1\n      - b", 3, ["indented alike"]),
        ("worker:\n  server_url: farm:8080", 2, ["http://HOST:PORT"]),
        ("worker:\n  log_level: loud", 2, ["debug, info, warning, error"]),
        ("worker:\n  attributes: {pool: [a]}", 2, ["attr.custom.name"]),
        ("worker:\n  amounts: {amount.custom.x: -1}", 2, ["0 or more"]),
        ("worker:\n  amounts: {amount.custom.x: nan}", 2, ["not a number"]),
    ],
)
def test_faults_give_file_line_and_fix(load, tmp_path, text, line, parts):
    with pytest.raises(DocumentError) as raised:
        load(text)
    assert str(raised.value).startswith(f"{tmp_path / 'w.yaml'}:{line}: ")
    for part in parts:
        assert part in str(raised.value)


def test_worker_joins_the_farm_that_the_client_is_pointed_at(monkeypatch):
    monkeypatch.setenv("SQI_SERVER_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("SQI_TOKEN", "secret")
    worker = load_worker_config(None, {}).worker
    assert (worker.server_url, worker.join_token) == ("http://127.0.0.1:1", "secret")
    elsewhere = load_worker_config(None, {"server_url": "http://127.0.0.1:2"}).worker
    assert (elsewhere.server_url, elsewhere.join_token) == ("http://127.0.0.1:2", "")
