import os
import shutil
import time

import pytest
from click.testing import CliRunner

from sqi.cli.worker.main import cli
from sqi.errors import InputError
from sqi.worker.desk import Desk, Pause
from sqi.worker.desk.mailbox import Mailbox


def run(data_dir, *arguments):
    arguments = [*arguments, "--data-dir", str(data_dir)]
    return CliRunner().invoke(cli, arguments, catch_exceptions=False).output


def test_a_pause_outlasts_a_restart_until_it_is_resumed(tmp_path):
    assert Desk(tmp_path).pause() is None
    run(tmp_path, "pause", "--finish", "--for", "1h")
    assert "paused until `sqi-worker resume`" in run(tmp_path, "pause")
    desk = Desk(tmp_path)
    assert desk.pause() == Pause(None, lets_finish=False)
    assert "no longer paused" in run(tmp_path, "resume")
    assert desk.pause() is None
    assert "was not paused" in run(tmp_path, "resume")


def test_a_pause_runs_out(tmp_path, monkeypatch):
    desk = Desk(tmp_path)
    run(tmp_path, "pause", "--finish", "--for", "2h")
    assert desk.pause() == (pytest.approx(time.time() + 7200, abs=60), True)
    later = time.time() + 7201
    monkeypatch.setattr(time, "time", lambda: later)
    assert desk.pause() is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pause"], "no worker uses"),
        (["resume"], "no worker uses"),
        (["pause", "--for", "lunch"], "--for: 'lunch' is not a duration"),
        (["pause", "--for", "0"], "no time at all"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path, *arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text", [b"\xff", b"[" * 10**5, b'{"until":1e300,"lets_finish":true}'])
def test_nonsense_is_no_pause(tmp_path, text):
    desk = Desk(tmp_path)
    Mailbox(tmp_path).pause_file.write_bytes(text)
    assert desk.pause() is None
    run(tmp_path, "pause")
    assert desk.pause()


def test_links_and_pipes_are_not_read(tmp_path):
    mailbox = Mailbox(tmp_path)
    mailbox.prepare()
    mailbox.write_report("real", 5)
    assert [report.seconds for report in mailbox.read_reports()] == [5]
    (mailbox.reports / "link").symlink_to((mailbox.reports / "real").rename(tmp_path / "real"))
    os.mkfifo(mailbox.reports / "pipe")
    assert mailbox.read_reports() == []


def test_a_deleted_mailbox_is_made_again(tmp_path):
    desk = Desk(tmp_path)
    shutil.rmtree(tmp_path / "desk")
    assert desk.pause() is None
    run(tmp_path, "pause")
    assert desk.pause()
