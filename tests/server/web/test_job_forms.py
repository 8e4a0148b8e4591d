"""A job's options in the forms that submit, edit and resubmit it."""

import re
from contextlib import closing

import pytest

from sqi.model.job_options import OPTIONS, JobOptions
from tests.support.farm import job_template, python_step
from tests.support.web.form_products import product_with
from tests.support.web.page_reader import PageReader, fields_of, part_of, words_of
from tests.support.web.tabs import submit_waiting

PARAMETERS = [
    {"name": "Frames", "type": "STRING", "default": "1-3"},
    {"name": "Samples", "type": "INT", "default": 4, "maxValue": 64},
    {"name": "Look", "type": "STRING", "default": "day"},
    {"name": "Out", "type": "PATH", "dataFlow": "OUT"},
]
STEP = python_step("print({{Param.Samples}})", frames="{{Param.Frames}}")


@pytest.fixture(scope="module")
def farm(module_farm):
    """It has no worker, so its jobs change only when a test says so."""
    module_farm.start_server()
    return module_farm


@pytest.fixture
def web(farm):
    with closing(PageReader(farm)) as reader:
        yield reader


@pytest.fixture
def job_id(farm):
    template = job_template(STEP, parameterDefinitions=PARAMETERS)
    options = {"project": "ads", "timeout_seconds": 3601, "only": ["Ann's PC", "gpu-*"]}
    return farm.submit(template, **options, **{"param.Samples": 8, "param.Out": "/renders"})


def form_at(web, path):
    return fields_of(web.part(path, "job-form"))


def made_job(farm, response):
    assert response.status_code == 303, words_of(response.text)
    return farm.get(response.headers["location"])


def test_each_option_has_a_field_and_comes_back_from_it_unchanged(farm, web):
    cache, render = (submit_waiting(farm, name) for name in ("Cache", "Render"))
    typed_and_meant = {
        "depends_on": (f" {farm.url}/jobs/{cache}?step=0 ", (cache,)),
        "depends_on_frames": (f"{render[:8].upper()}  -1 1,", (f"{render} -1 1",)),
        "priority": (" 61", 61),
        "project": ("big ads", "big ads"),
        "max_attempts": ("2", 2),
        "retry_delay_seconds": ("1 min", 60),
        "failure_limit": ("0", 0),
        "timeout_seconds": ("1h 30m", 5400),
        "stall_timeout_seconds": ("0", 0),
        "scout": ("3", 3),
        "hold": ("yes", True),
        "max_workers": ("4", 4),
        "tasks_per_worker": (" Auto", "auto"),
        "exclude": ("old-* node7; node7", ("old-*", "node7")),
        "only": ('"Ann\'s PC", gpu-?', ("Ann's PC", "gpu-?")),
    }
    assert typed_and_meant.keys() == {it.name for it in OPTIONS}
    typed = {name: text for name, (text, _) in typed_and_meant.items()}
    meant = JobOptions(**{name: value for name, (_, value) in typed_and_meant.items()})
    with product_with(farm, steps=[python_step("pass", frames="1-3")]):
        form = form_at(web, "/submit?product=form")
        assert typed.keys() <= form.keys()
        job = made_job(farm, web.client.post("/submit", data=form | typed | {"paused": "yes"}))
        assert (JobOptions.from_fields(job), job["status"]) == (meant, "paused")
        # Without its record of what it showed, the form sets every field.
        shown = form_at(web, f"/jobs/{job['id']}/edit")
        fields = {name: text for name, text in shown.items() if not name.startswith("was.")}
        edited = web.client.post(f"/jobs/{submit_waiting(farm, 'Plain')}/edit", data=fields)
        assert JobOptions.from_fields(made_job(farm, edited)) == meant
    summary = web.words(f"/jobs/{job['id']}", "summary")
    for text in ("Time limit 1h 30m", "Most workers 4", "Ann's PC, gpu-?", "Render (offsets -1 1)"):
        assert text in summary


def test_an_edit_saves_only_what_was_changed_and_unsets_what_was_emptied(farm, web, job_id):
    path = f"/jobs/{job_id}/edit"
    form = form_at(web, path)
    assert (form["param.Samples"], form["timeout_seconds"]) == ("8", "1h 1s")
    assert web.answer(path, **form) == ("neutral", "Nothing has changed: the job has these values.")

    meanwhile = {"priority": 90, "name": "Theirs", "parameters": {"Look": "night"}}
    farm.api.patch(f"/jobs/{job_id}", json=meanwhile).raise_for_status()
    changes = {"param.Samples": "16", "timeout_seconds": "", "project": " ", "add_frames": "0,8"}
    job = made_job(farm, web.client.post(path, data=form | changes))
    assert (job["priority"], job["name"], job["only"]) == (90, "Theirs", ["Ann's PC", "gpu-*"])
    assert (job["parameters"]["Look"], job["parameters"]["Samples"]) == ("night", "16")
    assert (job["timeout_seconds"], job["project"], job["task_counts"]["total"]) == (None, None, 5)
    assert web.words(f"/jobs/{job_id}", "grid-0").split()[1::2] == ["0", "1", "2", "3", "8"]
    assert "edited" in web.words(f"/jobs/{job_id}", "history")


@pytest.mark.parametrize("action", ["edit", "resubmit"])
@pytest.mark.parametrize(
    ("name", "value", "at", "advice"),
    [
        ("param.Samples", "65", "param.Samples", "64"),
        ("param.Out", "renders", "param.Out", "not a full path"),
        ("add_frames", "abc", "add_frames", "no frame or range"),
        ("name", " ", "name", "Write a name"),
        ("name", "x" * 600, "name", "keep to"),
        ("queue", "gone", "queue", "no longer exists"),
        ("timeout_seconds", "30", "timeout_seconds", "with its unit"),
        ("priority", "high", "priority", "whole number"),
        ("tasks_per_worker", "0", "tasks_per_worker", "from 1 to 256, or auto"),
        ("hold", "yes", "scout", "how many frames"),
        ("depends_on", "ffffffffff", "depends_on", "No job's id starts"),
        ("depends_on_frames", "3f9a 7b2c", "depends_on_frames", "put commas"),
    ],
)
def test_a_bad_value_is_refused_whole_at_its_field(
    farm, web, job_id, action, name, value, at, advice
):
    path = f"/jobs/{job_id}/{action}"
    errors = web.errors(path, **form_at(web, path) | {"max_workers": "2", name: value})
    assert list(errors) == [at]
    assert advice in errors[at]
    assert farm.get(f"/jobs/{job_id}")["max_workers"] is None


def test_a_cycle_is_refused_at_its_field(farm, web, job_id):
    later = submit_waiting(farm, "Later", depends_on=job_id)
    path = f"/jobs/{job_id}/edit"
    for name in ("depends_on", "depends_on_frames"):
        assert list(web.errors(path, **form_at(web, path) | {name: later[:8]})) == [name]


def test_resubmitting_makes_one_copy_of_what_the_form_shows(farm, web, job_id):
    path = f"/jobs/{job_id}/resubmit"
    assert web.client.get(f"/jobs/{job_id[:8]}/resubmit").headers["location"] == path
    form = form_at(web, path) | {"param.Frames": "5-6", "project": "", "paused": "yes"}
    farm.api.patch(f"/jobs/{job_id}", json={"priority": 90}).raise_for_status()
    copy, again = (made_job(farm, web.client.post(path, data=form)) for _ in range(2))
    assert job_id != copy["id"] == again["id"]
    assert (copy["priority"], copy["project"], copy["status"]) == (50, None, "paused")
    assert copy["parameters"] == {"Frames": "5-6", "Samples": "8", "Look": "day", "Out": "/renders"}

    form["param.Look"] = "night"
    told = part_of(web.client.post(path, data=form), "problems")
    assert "has already made the job" in words_of(told)
    assert made_job(farm, web.client.post(path, data=form | fields_of(told)))["id"] != copy["id"]


def test_the_grid_pages_over_the_tasks_that_an_edit_has_left(farm, web):
    template = job_template(STEP, parameterDefinitions=PARAMETERS)
    job_id = farm.submit(template, **{"param.Frames": "1-1000", "param.Out": "/renders"})
    frames = {"parameters": {"Frames": "101-150,801-1000,2001-2010"}}
    farm.api.patch(f"/jobs/{job_id}", json=frames).raise_for_status()

    def ends(first):
        labels = web.words(f"/jobs/{job_id}?first={first}", "grid-0").split()[1::2]
        return labels[0], labels[-1], len(labels)

    assert ends(0) == ("101", "950", 200)
    assert 'first=950">Next' in web.part(f"/jobs/{job_id}", "frames")
    assert ends(950) == ("951", "2010", 60)
    assert "Previous Tasks 201\u2013260 of 260" in web.words(f"/jobs/{job_id}?first=950", "frames")


def test_added_frames_stand_on_the_sheet_where_they_belong(farm, web):
    job_id = farm.submit(job_template(python_step("pass", frames="101-699:2")))
    path = f"/jobs/{job_id}"
    farm.api.patch(path, json={"add_frames": "1-700"}).raise_for_status()

    def frames_at(query):
        return [int(it) for it in web.words(path + query, "grid-0").split()[1::2]]

    assert frames_at("") == list(range(1, 201))
    assert frames_at("?first=299") == list(range(601, 701))  # the task of frame 699
    spans = re.findall(r'title="(\d+) to (\d+)', web.part(path, "strip"))
    assert spans == [("1", "200"), ("201", "400"), ("401", "600"), ("601", "700")]


def test_all_that_match_are_counted_first_and_no_later_job_is_touched(farm, web):
    ids = [submit_waiting(farm, f"Bulk {number}", project="bulk") for number in range(53)]
    other = submit_waiting(farm, "Other")
    farm.api.post(f"/jobs/{ids[0]}/cancel").raise_for_status()
    form = fields_of(web.part("/jobs?project=BULK", "jobs")) | {"matching": "yes", "do": "pause"}
    asked = part_of(web.client.post("/jobs", data=form | {"confirmed": "no"}), "question")
    assert words_of(asked).startswith("Pause 52 jobs? Left alone: 1 job")

    late = submit_waiting(farm, "Late", project="bulk")
    assert web.answer("/jobs", **form | fields_of(asked)) == ("done", "52 jobs paused.")
    assert {farm.get(f"/jobs/{it}")["status"] for it in (late, other)} == {"pending"}
    assert web.question("/jobs", **form | {"do": "cancel"}).startswith("Cancel 53 jobs?")
    assert web.question("/jobs", **form | {"do": "retry"}).startswith("Retry 1 job?")
    assert web.answer("/jobs", **form | {"do": "priority", "priority": "50"})[0] == "neutral"


def test_limits_of_a_queue_and_a_farm_outlast_other_settings_and_show_on_jobs(farm, web):
    farm_id = farm.api.post("/farms", json={"name": "limited"}).json()["id"]
    queue_id = farm.api.post("/queues", json={"name": "night", "farm_id": farm_id}).json()["id"]
    limits = {"do": "limits", "timeout_seconds": "2h", "stall_timeout_seconds": "10 min"}
    assert web.answer("/settings/farms", id=farm_id, **limits) == ("done", "Farm limited is saved.")
    assert (
        web.answer("/settings/queues", id=queue_id, do="limits", timeout_seconds="1h")[0] == "done"
    )
    assert web.answer("/settings/queues", id=queue_id, priority="3")[0] == "done"
    job_id = submit_waiting(farm, "Limited", farm_id=farm_id, queue_id=queue_id)
    assert "Time limit 1h from the queue or farm Silence limit 10m" in web.words(f"/jobs/{job_id}")
