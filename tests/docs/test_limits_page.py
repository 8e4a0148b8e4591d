"""docs/reference/limits.md gives the figures that the code enforces."""

import re
from pathlib import Path

import pytest

from sqi.documents import parsing, text
from sqi.errors import InputError
from sqi.fleet.settings import MAX_VARIABLES
from sqi.model import history, job_options, profile, worker_patterns
from sqi.model.files.manifest import MAX_CHUNK_BYTES
from sqi.model.fleets import names as fleet_names
from sqi.model.frames import frame_links, frame_runs, frames, scouts
from sqi.model.usage import query as usage_query
from sqi.protocol import api, files, link
from sqi.protocol.catalog import MAX_ALLOWED_SUBMITTERS
from sqi.protocol.fleets import MAX_LAUNCHES_PER_REPORT
from sqi.scheduler.editing import edits, reshaping
from sqi.scheduler.placement.paths import MAX_JOB_PATHS
from sqi.scheduler.state import Policy
from sqi.server.http import bodies
from sqi.server.security import auth
from sqi.server.service import scouting, template_reader, tokens
from sqi.server.service.results import log_search
from sqi.server.service.steering import skipping
from sqi.server.service.submitting.added_frames import MAX_ADDED_RANGES
from sqi.server.service.tasks import MAX_TASKS_TO_SORT
from sqi.server.web.pages.job_actions import MAX_MATCHING_JOBS
from sqi.store import write_ahead_log
from sqi.store.usage import roll_up
from sqi.templates import (
    building,
    confinement,
    decode,
    frame_dependencies,
    log_patterns,
    requirements,
    scope,
    tasks,
    version_ranges,
)
from sqi.worker.execution.runner.openjd_lines import PIECE_CHARS
from sqi.worker.previews import limits as previews
from tests.support.template_samples import job_document, prepared

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "limits.md"
UNITS = {"": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}

CONSTANTS = {
    "Size of a file": [text.MAX_FILE_BYTES],
    "Keys and values written in a file": [parsing.MAX_WRITTEN_VALUES],
    "Values that YAML aliases add": [parsing.MAX_ALIASED_VALUES, parsing.CHARACTERS_PER_VALUE],
    "Levels of nesting": [parsing.MAX_DEPTH],
    "Tasks in a job": [tasks.MAX_TASKS_PER_JOB],
    "Steps in a job": [decode.MAX_STEPS],
    "Dependencies in a job": [decode.MAX_DEPENDENCIES],
    "Size of a step": [building.MAX_STEP_PLAN_BYTES],
    "Size of a job's steps together": [building.MAX_JOB_PLAN_BYTES],
    "Memory to read a template": [confinement.MAX_MEMORY_BYTES],
    "Processor time to read a template": [
        confinement.BASE_CPU_S,
        confinement.BYTES_PER_EXTRA_CPU_S,
        confinement.VALUES_PER_EXTRA_CPU_S,
        confinement.MAX_CPU_S,
    ],
    "Attributes and amounts in a step": [requirements.MAX_REQUIREMENTS],
    "Values in an `anyOf` or `allOf`": [requirements.MAX_VALUES],
    "Characters in a requirement's name or value": [scope.MAX_TEXT_LENGTH],
    "Parts in a version range": [version_ranges.MAX_BOUNDS],
    "Log patterns of each kind in a step": [
        log_patterns.MAX_PATTERNS,
        log_patterns.MAX_PATTERN_LENGTH,
    ],
    "Edits of a job's parameters or frames": [edits.MAX_REVISIONS],
    "Parts of a step's tasks": [reshaping.MAX_PARTS],
    "Tasks of a job, with those that edits have replaced": [reshaping.MAX_TASKS_EVER],
    "Ranges in one `--add-frames`": [MAX_ADDED_RANGES],
    "Runs of evenly spaced frames that one edit or skip changes": [frame_runs.MAX_FRAME_RUNS],
    "Frames in one skip": [frames.MAX_FRAMES, skipping.LONGEST_FRAMES],
    "Jobs that one press on the Jobs page changes": [MAX_MATCHING_JOBS],
    "Scout frames in a step": [scouts.MAX_SCOUT],
    "Runs of scout tasks in a job": [scouts.MAX_SCOUT_RUNS],
    "Scout tasks that a job lists and predicts from": [scouting.MAX_SCOUTS_SHOWN],
    "`--tasks-per-worker`": [job_options.MAX_TASKS_PER_WORKER],
    "Names in `--only`, and in `--exclude`": [
        worker_patterns.MAX_PATTERNS,
        worker_patterns.MAX_WILDCARD_PATTERNS,
    ],
    "One such name": [worker_patterns.MAX_PATTERN_LENGTH, worker_patterns.MAX_WILDCARDS],
    "Steps in one `SQI_FRAME_DEPENDENCIES`": [frame_dependencies.MAX_FRAME_LINKS],
    "Jobs whose frames a job depends on": [frame_links.MAX_FRAME_JOBS],
    "Pairs of its steps and theirs, counting those with frames": [frame_links.MAX_FRAME_TIES],
    "Offset of a frame dependency": [frame_links.LARGEST_OFFSET],
    "Passes of such a step through its frames, for other parameters": [
        frame_links.MAX_RUNS_PER_FRAME
    ],
    "Age of an entry of [history](../guide/history.md)": [history.KEPT_DAYS],
    "Entries by people, and as many by the farm": [history.KEPT_PER_SUBJECT, history.KEPT_PER_KIND],
    "Characters in an entry's detail": [history.MAX_DETAIL_CHARS],
    "Rows of [usage](../guide/usage.md) that name workers, of each of two kinds": [
        roll_up.MOST_ROWS_WITH_WORKERS
    ],
    "Rows in a usage report": [usage_query.MOST_ROWS],
    "Characters in its `since` or `until`": [usage_query.LONGEST_TEXT],
    "Size of a posted template": [bodies.MAX_TEMPLATE_BYTES],
    "Size of a manifest, or of an attempt's list of outputs": [files.MAX_MANIFEST_BYTES],
    "A pack of chunks": [files.MAX_PACK_BYTES, files.MAX_HASHES, MAX_CHUNK_BYTES],
    "Size of any other request body": [bodies.MAX_JSON_BYTES],
    "Size of a requeue's body": [bodies.MAX_REQUEUE_BYTES],
    "Items in the lists and objects of a JSON body, together": [bodies.MAX_JSON_ITEMS],
    "Frames in one [requeue](../guide/jobs.md#rendering-frames-again)": [frames.MAX_FRAMES],
    "`task_ids` in one requeue": [api.MAX_TASK_IDS],
    "Separate runs of tasks that one requeue's frames lead to": [frames.MAX_TASK_RUNS],
    "Jobs that a job depends on": [job_options.MAX_LIST_ITEMS],
    "Templates that the server reads at a time": [
        template_reader.READS_AT_ONCE,
        template_reader.READS_PER_TOKEN,
    ],
    "Templates of one token that wait to be read": [template_reader.MAX_WAITING_READS],
    "Characters in an owner's or project's name": [api.LONGEST_NAME],
    "Items on a page": [api.MAX_PAGE_ITEMS],
    "Tasks that can be sorted": [MAX_TASKS_TO_SORT],
    "Different unknown tokens from one address in a minute": [auth.MAX_GUESSES_PER_MINUTE],
    "Tags, attributes and amounts of a worker": [profile.MAX_CAPABILITIES],
    "Characters in a worker's name, tag or value": [profile.MAX_TEXT_LENGTH],
    "Absolute paths in a job's parameters that decide which workers get it": [MAX_JOB_PATHS],
    "Characters in the problem that a worker reports": [link.MAX_PROBLEM_CHARS],
    "Names that a queue allows": [MAX_ALLOWED_SUBMITTERS],
    "[Fleets](../admin/scaling.md) of a farm": [fleet_names.MAX_FLEETS],
    "A fleet's `max_workers`": [fleet_names.MAX_FLEET_WORKERS],
    "Variables in a fleet's `env`": [MAX_VARIABLES],
    "Launches that a fleet starts or gives up in one round": [MAX_LAUNCHES_PER_REPORT],
    "Life of a token that ends": [tokens.LONGEST_LIFETIME_DAYS],
    "Pauses of a deferred step with no success": [Policy().max_backoffs],
    "A line that sets a variable with `openjd_env`": [PIECE_CHARS],
    "Text of a log search on the web page": [log_search.LONGEST_SEARCH_CHARS],
    "Size of a message from a worker": [link.MAX_WORKER_FRAME_BYTES],
    "Size of a message to a worker": [link.MAX_SERVER_FRAME_BYTES],
    "Size of one upload of log text": [link.MAX_LOG_UPLOAD_BYTES],
    "Size of an attempt's log": [link.MAX_LOG_BYTES],
    "Images that an attempt announces": [link.MAX_PREVIEWS],
    "Size of an announced image": [previews.MAX_IMAGE_BYTES],
    "Pixels in an announced image": [previews.MAX_IMAGE_PIXELS],
    "Memory to decode an image": [previews.MAX_MEMORY_BYTES],
    "Time to decode an image": [previews.MAX_IMAGE_S],
    "Time that a task's result waits for previews": [previews.MAX_DELAY_S],
    "Longest side of a preview": [previews.LONGEST_SIDE_PIXELS],
    "Size of a preview": [link.MAX_PREVIEW_BYTES],
    "Write-ahead log, normally": [write_ahead_log.TRIM_AT_BYTES],
    "Write-ahead log, while another program holds a transaction open": [
        write_ahead_log.REFUSE_AT_BYTES
    ],
}


def with_task_parameters(*value_lists):
    definitions = [
        {"name": f"P{position}", "type": "INT", "range": values}
        for position, values in enumerate(value_lists)
    ]
    return job_document({"parameterSpace": {"taskParameterDefinitions": definitions}})


# OpenJD sets these, so they are tried and not looked up.
DOCUMENT_OF_SIZE = {
    "Items in a task parameter's list": lambda size: with_task_parameters(list(range(size))),
    "Task parameters in a step": lambda size: with_task_parameters(*[[1]] * size),
    "Characters in a job's name": lambda size: job_document(name="n" * size),
    "Characters in a step's name": lambda size: job_document({"name": "n" * size}),
}


def figures_by_row():
    rows = re.findall(r"^\| (.+?) \| (.+?) \| .+ \|$", PAGE.read_text(encoding="utf-8"), re.M)
    found = {what: re.findall(r"\b(\d[\d,]*)(?: ([KMG]iB))?", limit) for what, limit in rows}
    return {
        what: [int(digits.replace(",", "")) * UNITS[unit] for digits, unit in figures]
        for what, figures in found.items()
        if figures
    }


def test_every_figure_equals_its_constant():
    ours = {what: row for what, row in figures_by_row().items() if what not in DOCUMENT_OF_SIZE}
    assert ours == CONSTANTS


@pytest.mark.parametrize("what", DOCUMENT_OF_SIZE)
def test_openjds_figures_are_where_refusal_starts(what):
    declared = ({}, {"extensions": ["FEATURE_BUNDLE_1"]})
    for size, extensions in zip(figures_by_row()[what], declared, strict=False):
        prepared(DOCUMENT_OF_SIZE[what](size) | extensions)
        with pytest.raises(InputError):
            prepared(DOCUMENT_OF_SIZE[what](size + 1) | extensions)
