"""What a worker keeps in its data directory, and what it passes on to tasks."""

import os
import subprocess
import sys

import pytest

from sqi.errors import InputError
from sqi.model.states import Outcome
from sqi.protocol.api import Enrollment
from sqi.protocol.link import Finished
from sqi.worker.execution.task_environment import inherited_variables
from sqi.worker.identity import Identity
from sqi.worker.journal import Journal
from sqi.worker.servers import retry_pause_s

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def test_journal_recovers_results_and_unfinished_attempts(tmp_path):
    journal = Journal(tmp_path)
    result = Finished("ended.1", Outcome.FAILED, 3, "exit code 3")
    for attempt_id in ("ended.1", "../running", "torn", "acknowledged"):
        journal.record_start(attempt_id)
        journal.add_note(attempt_id, "output")
    journal.record_result(result)
    journal.forget("acknowledged")
    journal.close()
    with (tmp_path / "attempts" / "1.journal").open("ab") as file:
        file.write(b'\n{"format":2,"attempt_id":"torn","result":{"type":"Fini')
    journal.add_note("stray", "output")

    assert Journal(tmp_path).recover() == {"ended.1": result, "../running": None, "torn": None}
    assert len(list((tmp_path / "attempts").iterdir())) == 4


@posix_only
def test_identity_is_private_and_survives_a_restart(tmp_path):
    enrollment = Enrollment(worker_id="w", credential="secret")
    Identity(tmp_path).replace(enrollment)
    assert Identity(tmp_path).enrollment == enrollment
    assert (tmp_path / "identity.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("content", "advice"), [('{"format": 2}', "Upgrade"), ("{", "Delete it")])
def test_unreadable_identity_is_refused_with_advice(tmp_path, content, advice):
    (tmp_path / "identity.json").write_text(content)
    with pytest.raises(InputError, match=advice):
        Identity(tmp_path)


def test_backoff_starts_short_and_is_capped_and_jittered():
    assert retry_pause_s(1) <= 0.2
    late = {retry_pause_s(10_000) for _ in range(20)}
    assert len(late) > 1
    assert all(2.5 <= wait_s <= 5 for wait_s in late)


def test_tasks_inherit_everything_but_our_secrets(tmp_path, monkeypatch):
    secrets = ["SQI_TOKEN", "SQI_API_KEY", "SQI_WORKER_JOIN_TOKEN", "SQI_SERVER_DATABASE"]
    others = ["SQI_SERVER_URL", "STUDIO_ROOT"]
    for name in secrets + others:
        monkeypatch.setenv(name, "value")
    assert inherited_variables(tmp_path).keys() & {*secrets, *others} == set(others)


def test_own_interpreter_comes_last_on_the_path_but_before_the_store(tmp_path, monkeypatch):
    own = os.path.dirname(sys.executable)
    store = "\\Users\\a\\AppData\\Local\\Microsoft\\WindowsApps"
    for before, after in ((["a"], ["a", own]), (["a", store, "b"], ["a", own, store, "b"])):
        monkeypatch.setenv("PATH", os.pathsep.join(before))
        folders = inherited_variables(tmp_path)["PATH"].split(os.pathsep)
        assert [folder for folder in folders if folder != str(tmp_path)] == after


@posix_only
@pytest.mark.process
def test_python_resolves_where_the_interpreter_has_another_name(tmp_path, monkeypatch):
    interpreter = tmp_path / "it's here" / "python3"
    interpreter.parent.mkdir()
    interpreter.symlink_to(os.path.realpath(sys.executable))
    monkeypatch.setattr(sys, "executable", str(interpreter))
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    command = ["python", "-c", "import sys; print(sys.executable)"]
    output = subprocess.check_output(command, env=inherited_variables(tmp_path / "bin"), text=True)
    assert output == f"{interpreter}\n"


@pytest.mark.process
def test_agent_does_not_load_openjd():
    code = "import sys, sqi.worker.agent; print([m for m in sys.modules if 'openjd' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
