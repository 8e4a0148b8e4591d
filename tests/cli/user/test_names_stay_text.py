"""What one person names cannot drive another's terminal."""

import re

import pytest

from tests.support.farm import job_template, python_step
from tests.support.terminal import on_a_terminal

MARKUP = "[/b][red]"
# Templates refuse control characters in names, but not a mark that reverses the text.
NAME = f"\u202e{MARKUP}"
ESCAPES = f"\x1b]0;x\x07\x9b2J{NAME}"


@pytest.mark.own_server
def test_no_listing_passes_on_an_escape_sequence_or_reads_markup(farm):
    config = '{"worker": {"capability_tags": ["mark=\\e]0;x\\a[/b][red]"]}}'
    worker = farm.start_worker(MARKUP.replace("/", ""), config=config)
    step = python_step("pass", NAME, attributes={"attr.worker.tag.absent": ["true"]})
    parameters = [{"name": "Note", "type": "STRING"}]
    template = job_template(step, name=NAME, parameterDefinitions=parameters)
    job_id = farm.submit(template, project=NAME, **{"param.Note": ESCAPES})
    pool = {"name": "seats", "max_concurrent": 1, "server_hint": ESCAPES}
    assert farm.api.post("/usage-pools", json=pool).is_success
    assert farm.api.post("/tokens", json={"role": "viewer", "name": ESCAPES}).is_success
    for command in [
        "jobs",
        f"job {job_id}",
        f"tasks {job_id}",
        f"why {job_id}",
        "demand",
        "workers",
        f"workers {worker['id']}",
        "pools",
        "tokens list",
    ]:
        screen = re.sub(r"\x1b\[\d+m", "", on_a_terminal(farm, *command.split()))
        assert not re.search("[\x1b\x07\x9b\u202e]", screen), command
        assert "[red]" in screen or command == "demand", (command, screen)
