"""Commands that act on the jobs which filters find."""

import json
import os

import pytest
from click.testing import CliRunner

from sqi.cli.user import questions
from sqi.cli.user.main import sqi as command
from sqi.errors import InputError
from tests.support.farm import job_template, python_step

COMMANDS = [
    ["cancel"],
    ["retry"],
    ["pause"],
    ["resume"],
    ["priority", "80"],
    ["edit", "--priority", "80"],
    ["resubmit"],
    ["requeue", "--frames", "1"],
    ["skip", "--frames", "1"],
]
FILTERS = ["--owner", "--project", "--queue", "--search"]


def submit(farm, frames="1-3", **query):
    return farm.submit(job_template(python_step("pass", frames=frames)), **query)


def field_of(farm, name, *job_ids):
    return [farm.get(f"/jobs/{it}")[name] for it in job_ids]


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_no_slip_selects_every_job(words):
    slips = {
        (): "Name a job",
        ("--status", ""): "is not one of",
        ("3f9a", "--owner", "ann"): "not both",
        **{(flag, value): f"{flag} is empty" for flag in FILTERS for value in ("", " ")},
        ("--status", "failed", "--project", ""): "--project is empty",
    }
    for slip, message in slips.items():
        result = CliRunner().invoke(command, [words[0], *slip, "--yes", *words[1:]])
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


def test_it_lists_the_matches_and_acts_only_after_a_yes(farm, sqi):
    ended, first, second = (submit(farm, project="Moth") for _ in range(3))
    other = submit(farm, project="wasp")
    sqi("cancel", ended)

    unasked = sqi("pause", "--project", "moth", expect=2).stderr
    assert "Leaving out 1 matching job: paused or ended" in unasked
    assert "Pause these 2 jobs?" in unasked
    assert "--yes" in unasked
    assert [it[:8] in unasked for it in (ended, first, second, other)] == [False, True, True, False]
    for answer in ("n\n", "\n", "yesterday\n"):
        sqi("pause", "--project", "moth", stdin=answer, expect=1)
    assert field_of(farm, "status", first, second) == ["pending", "pending"]

    sqi("pause", "--project", "moth", stdin=" Y\n")
    assert field_of(farm, "status", first, second, other) == ["paused", "paused", "pending"]
    sqi("priority", "--status", "Paused", "--yes", 80)
    assert field_of(farm, "priority", first, second, other) == [80, 80, 50]
    assert sqi("resume", "--queue", "default", "-y").stdout.count("Resumed") == 2
    assert sqi("retry", "--project", "moth", "-y").stdout.count("Retrying") == 1
    assert "No job matches" in sqi("cancel", "--search", "beetle").stderr


def test_it_acts_on_every_page_and_only_on_what_it_listed(farm, sqi, monkeypatch):
    monkeypatch.setattr("sqi.client.transport.MAX_PAGE_ITEMS", 2)
    deleted, *listed = (submit(farm, project="moth") for _ in range(5))
    late = []

    def while_it_asks(question):
        late.append(submit(farm, project="moth"))
        farm.api.delete(f"/jobs/{deleted}")

    monkeypatch.setattr("sqi.cli.user.selection.confirm", while_it_asks)
    assert deleted[:8] in sqi("cancel", "--project", "moth", expect=1).stderr
    assert field_of(farm, "status", *listed, *late) == 4 * ["canceled"] + ["pending"]


def test_one_refusal_does_not_stop_the_rest(farm, sqi):
    older, short, newer = submit(farm, "1-9"), submit(farm, "1-3"), submit(farm, "1-9")
    result = sqi("skip", "--search", "test", "--frames", "8-9", "--yes", expect=1)
    assert short[:8] in result.stderr
    counts = field_of(farm, "task_counts", older, short, newer)
    assert [it["skipped"] for it in counts] == [2, 0, 2]
    sqi("skip", short, "--frames", "8-9", expect=2)
    assert "?" not in sqi("skip", "--search", "test", "--frames", "x", expect=2).stderr


def test_project_and_queue_set_on_named_jobs_and_select_otherwise(farm, sqi):
    sqi("queues", "set", "rush")
    first, second = submit(farm), submit(farm)
    sqi("edit", first, "--project", "moth")
    assert "--set-project" in sqi("edit", "--project", "moth", "--yes", expect=2).stderr
    sqi("edit", first, "--project", "a", "--set-project", "b", expect=2)

    changes = ("--priority", 80, "--set-project", "wasp", "--set-queue", "rush")
    asked = sqi("edit", "--project", "moth", *changes, stdin="y\n").stderr
    assert "Edit this job: set queue to rush; set priority to 80; set project to wasp?" in asked
    assert field_of(farm, "project", first, second) == ["wasp", None]
    assert field_of(farm, "priority", first, second) == [80, 50]

    (copy,) = json.loads(sqi("resubmit", "--queue", "rush", "--yes", "--json").stdout)
    assert copy["project"] == "wasp"
    assert "queue: rush -> default" in sqi("edit", first, "--queue", "default").stdout


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot poll a pipe")
def test_a_silent_pipe_is_no_answer(monkeypatch):
    monkeypatch.setattr(questions, "PIPED_ANSWER_TIMEOUT_S", 0)
    reader, writer = os.pipe()
    with open(reader) as stdin, open(writer, "w"):
        monkeypatch.setattr("sys.stdin", stdin)
        with pytest.raises(InputError, match="--yes"):
            questions.confirm("Cancel this job?")
