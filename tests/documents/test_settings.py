from datetime import timedelta
from pathlib import Path
from typing import Annotated

import msgspec
import pytest

from sqi.documents import DocumentError
from sqi.documents.settings import load_settings


class Settings(msgspec.Struct, frozen=True):
    label: str = "default"
    attempts: Annotated[int, msgspec.Meta(ge=1)] = 3
    verbose: bool = False
    log_dir: Path | None = None
    timeout: timedelta = timedelta(seconds=90)


@pytest.fixture
def load(tmp_path):
    def load(text="", environ=None, **flags):
        file = tmp_path / "s.yaml"
        file.write_text(text)
        return load_settings(
            Settings, file=file, env_prefix="X_", environ=environ or {}, flags=flags
        )

    return load


def test_each_layer_wins_over_the_one_before(load):
    assert load("# nothing\n") == load("label:\n") == Settings()
    assert load("label: 22.10", {"X_LABEL": ""}, label=None).label == "22.10"
    assert load("label: file", {"X_LABEL": "env"}).label == "env"
    assert load("label: file", {"X_LABEL": "env"}, label="flag").label == "flag"


def test_values_take_their_fields_type(load, private_home):
    loaded = load("verbose: yes\nlog_dir: ~/logs", {"X_ATTEMPTS": "010"}, timeout=timedelta(days=9))
    assert loaded == Settings("default", 10, True, private_home / "logs", timedelta(days=9))


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        *[("0s", 0), ("0", 0), ("500ms", 0.5), ("1.5m", 90), ("1h30m", 5400), ("30d", 2_592_000)],
        *[("1H30M", 5400), ("30 Min", 1800), ("2 hours 5 secs", 7205), ("\"'20m'\"", 1200)],
    ],
)
def test_durations(load, typed, seconds):
    assert load(f"timeout: {typed}").timeout.total_seconds() == seconds


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("timout: 5s", "unknown key 'timout'; did you mean 'timeout'?"),
        ("timeout: 90", "'90' is not a duration"),
        ("timeout: 6M", "'6M' is not a duration"),  # minutes or months
        ("timeout: 2 months", "'2 months' is not a duration"),
        ("timeout: -5s", "'-5s' is not a duration"),
        ("timeout: 99999999999d", "too long"),
        ("attempts: 0", "attempts: 0 is out of range; write a whole number >= 1"),
        ("attempts: 1.5", "not a whole number"),
        ("verbose: maybe", "write true or false"),
        ("log_dir: [a]", "must be a single value"),
    ],
)
def test_bad_values_name_file_line_and_fix(load, line, message):
    with pytest.raises(DocumentError, match=r"s\.yaml:2: ") as raised:
        load(f"label: x\n{line}")
    assert message in str(raised.value)


def test_bad_variable_is_named(load):
    with pytest.raises(DocumentError, match=r"^X_ATTEMPTS: attempts: 'many'"):
        load(environ={"X_ATTEMPTS": "many"})


def test_fault_in_the_file_is_reported_even_when_overridden(load):
    with pytest.raises(DocumentError, match="out of range"):
        load("attempts: 0", attempts=2)


def test_a_misspelt_variable_gives_a_warning(load, caplog):
    environ = {"X_ATEMPTS": "9", "X_ZZZ": "secret", "X_LABEL": "a", "X_EMPTY": "", "OTHER": "1"}
    assert load(environ=environ) == Settings(label="a")
    assert caplog.messages == [
        "X_ATEMPTS is not a setting and is ignored; did you mean X_ATTEMPTS?",
        "X_ZZZ is not a setting and is ignored; correct its name, or unset it",
    ]


def test_the_clients_address_is_no_misspelt_server_setting(caplog):
    environ = {"SQI_SERVER_URL": "http://farm:8080"}
    load_settings(Settings, file=None, env_prefix="SQI_SERVER_", environ=environ, flags={})
    assert caplog.messages == []
