import re
from pathlib import Path

import pytest

from sqi.model.time_limits import stall_message, timeout_message
from sqi.server.service import reason_text
from sqi.server.web.controls import with_controls

ONLY, NEVER = "“Only these workers”", "“Never these workers”"


def test_no_wait_reason_or_timeout_sends_the_reader_to_a_terminal():
    lines = Path(reason_text.__file__).read_text().splitlines()
    told = [it for it in lines if re.search(r"`sqi (resume|retry|skip|requeue|edit|workers)", it)]
    for message in (*told, timeout_message(60, 1), stall_message(60)):
        assert "`sqi" not in with_controls(message)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("--only a and --exclude b", f"{ONLY} a and {NEVER} b"),
        ("ruled out by --exclude b, but would fit: b", f"ruled out by {NEVER} b, but would fit: b"),
        ("define it with `sqi pools set nuke --seats N`", "define it in Settings"),
        ("rsync --exclude x failed", "rsync --exclude x failed"),
    ],
)
def test_flags_become_fields_and_a_task_keeps_its_own_words(message, shown):
    assert with_controls(message) == shown
