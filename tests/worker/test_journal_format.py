import sys
from pathlib import Path

import msgspec
import pytest

from sqi.errors import InputError
from sqi.model.states import Outcome
from sqi.protocol.link import Finished
from sqi.worker.journal import Journal


def test_a_newer_format_is_refused_untouched(tmp_path):
    journal = Journal(tmp_path)
    files = {
        tmp_path / "attempts" / "a.journal": '\n{"format": 3, "result": "new"}\n{"torn',
        Path(journal.log_path("a")): "output",
        Path(journal.log_path("without-journal")): "output",
    }
    for path, text in files.items():
        path.write_text(text)
    with pytest.raises(InputError, match=r"a\.journal was written by a newer sqi-worker"):
        journal.recover()
    assert {path: path.read_text() for path in files} == files


def test_the_first_format_is_taken_over_and_its_files_go_only_once_they_are_copied(tmp_path):
    journal = Journal(tmp_path)
    ended = Finished("a-1", Outcome.FAILED, 3)
    result = msgspec.json.encode(ended).decode()
    started = '\n{"result":null,"format":1}'
    (journal.folder / "a-1.journal").write_text(f'{started}\n{{"result":{result},"format":1}}')
    (journal.folder / "a-2.journal").write_text(started)
    (journal.folder / "a%2F3.journal").touch()
    expected = {"a-1": ended, "a-2": None, "a/3": None}
    assert journal.recover() == journal.recover() == expected
    journal.record_start("a-4")
    journal.close()
    assert [it.name for it in journal.folder.iterdir()] == ["1.journal"]
    assert Journal(tmp_path).recover() == expected | {"a-4": None}


def test_the_file_stays_short_and_keeps_what_is_not_forgotten(tmp_path):
    journal = Journal(tmp_path)
    journal.record_start("long")
    journal.record_start("next", "long")
    for number in range(600):
        journal.record_result(Finished(f"a-{number}", Outcome.FAILED, message="x" * 4000))
        journal.forget(f"a-{number}")
    journal.close()
    [path] = journal.folder.iterdir()
    assert path.stat().st_size < 1.1 * 2**20
    assert list(journal.recover().items()) == [("long", None), ("next", None)]
    assert journal.follows_id_of("next") == "long"


def test_a_crash_within_any_write_loses_only_that_entry(tmp_path):
    journal = Journal(tmp_path)
    result = Finished("a", Outcome.SUCCEEDED, 0, "é")
    journal.record_start("a")
    journal.record_result(result)
    journal.record_start("b", "a")
    journal.forget("a")
    journal.close()
    [path] = journal.folder.iterdir()
    content, states = path.read_bytes(), []
    for size in range(len(content) + 1):
        path.write_bytes(content[:size])
        if (state := Journal(tmp_path).recover()) not in states[-1:]:
            states.append(state)
    assert states == [{}, {"a": None}, {"a": result}, {"a": result, "b": None}, {"b": None}]


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be deleted")
def test_a_deleted_file_is_written_again_with_the_next_result(tmp_path):
    journal = Journal(tmp_path)
    journal.record_start("a")
    journal.record_start("b")
    (journal.folder / "1.journal").unlink()
    journal.record_result(result := Finished("a", Outcome.SUCCEEDED, 0))
    journal.close()
    assert Journal(tmp_path).recover() == {"a": result, "b": None}
