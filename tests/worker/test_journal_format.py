import pytest

from sqi.errors import InputError
from sqi.worker.journal import Journal


def test_a_newer_format_is_refused_untouched(tmp_path):
    journal = Journal(tmp_path)
    files = {
        tmp_path / "attempts" / "a.journal": '\n{"format": 2, "result": "new"}\n{"torn',
        journal.log_path("a"): "output",
        journal.log_path("without-journal"): "output",
    }
    for path, text in files.items():
        path.write_text(text)
    with pytest.raises(InputError, match=r"a\.journal was written by a newer sqi-worker"):
        journal.recover()
    assert {path: path.read_text() for path in files} == files
