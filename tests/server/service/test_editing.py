"""Edits, resubmissions and skips, as far as the template and the routes decide them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from sqi.protocol.api import SUBMISSION_TYPE
from tests.support.farm import job_template, python_step
from tests.support.web.web_users import new_token

SAYS_LOOK = "import sys; print('look', '{{Param.Look}}'); sys.exit('{{Param.Look}}' == 'bad')"


def shot(frames="{{Param.Frames}}", *more_steps, code=SAYS_LOOK, **step):
    defaults = {"Frames": "1-3", "Look": "day", "Tag": "a", "First": 1, "Last": 3}
    definitions = [
        {"name": name, "type": "INT" if isinstance(it, int) else "STRING", "default": it}
        for name, it in defaults.items()
    ]
    out = {"name": "Out", "type": "PATH", "dataFlow": "OUT", "default": ""}
    return job_template(
        python_step(code, "Render", frames=frames, **step),
        *more_steps,
        name="Shot {{Param.Look}}",
        parameterDefinitions=[*definitions, out],
    )


def environment(name, default):
    return json.dumps(
        {
            "specificationVersion": "environment-2023-09",
            "parameterDefinitions": [{"name": name, "type": "STRING", "default": default}],
            "environment": {"name": name, "variables": {name: f"{{{{Param.{name}}}}}"}},
        }
    )


def answer(response, status):
    assert response.status_code == status, response.text
    return response.json()["detail"] if status >= 400 else response.json()


def edit(farm, job_id, status=200, **body):
    return answer(farm.api.patch(f"/jobs/{job_id}", json=body), status)


def resubmit(farm, job_id, status=201, key=None, **body):
    headers = {"Idempotency-Key": key} if key else {}
    path = f"/jobs/{job_id}/resubmit"
    return answer(farm.api.post(path, json=body or None, headers=headers), status)


def frames_of(farm, job_id):
    return sorted(int(it["parameters"]["Frame"]) for it in farm.tasks(job_id) if it["parameters"])


def new_queue(farm, name, *environments):
    body = {"name": name, "farm_id": "default"}
    body["environments"] = [{"template": it} for it in environments]
    return answer(farm.api.post("/queues", json=body), 201)["id"]


def test_each_attempt_shows_the_values_that_it_ran_with(farm):
    job_id = farm.submit(shot("1"), max_attempts=1, **{"param.Look": "bad"})
    farm.start_worker()
    farm.wait_for_job(job_id, "failed")
    edit(farm, job_id, parameters={"Look": "dusk"})
    edit(farm, job_id, parameters={"Look": "night"})
    farm.api.post(f"/jobs/{job_id}/retry").raise_for_status()
    farm.wait_for_job(job_id)
    edit(farm, job_id, add_frames="2")
    farm.wait_for_job(job_id)
    edit(farm, job_id, parameters={"Look": "dawn"})
    tasks = [it["id"] for it in farm.tasks(job_id)]
    ran = [(it["revision"], it["parameters"]["Look"]) for id in tasks for it in farm.attempts(id)]
    assert ran == [(0, "bad"), (2, "night"), (3, "night")]
    assert all("look night" in farm.log(it) for it in tasks)


def test_a_change_that_cannot_apply_is_refused_whole(farm):
    links = [{"name": "Links", "variables": {"SQI_FRAME_DEPENDENCIES": "Render {{Param.First}}"}}]
    after = {"dependencies": [{"dependsOn": "Render"}], "stepEnvironments": links}
    job_id = farm.submit(shot("1-3", python_step("pass", "Comp", frames="1-3", **after)))
    before = farm.get(f"/jobs/{job_id}")
    for status, cause, change in [
        (422, "did you mean 'Look'", {"parameters": {"look": "x"}}),
        (422, "Last cannot be 'x'", {"parameters": {"Last": "x"}}),
        (422, "which frames step 'Comp' waits for", {"parameters": {"First": "2"}}),
        (422, "not a full path", {"parameters": {"Out": "renders"}}),
        (422, "add_frames: 'ten' is no frame", {"add_frames": "ten"}),
        (422, "add_frames: that is more than 1,000", {"add_frames": "7," * 1001}),
        (422, "add_frames: the job has more than", {"add_frames": "1-99999999999"}),
        (404, "did you mean 'default'", {"queue_id": "defualt"}),
        (400, "did you mean 'scout'", {"unset": ["scot"]}),
        (400, "also given a value", {"unset": ["priority"]}),
        (400, "name: it is empty", {"name": " "}),
        (400, "control character", {"name": "a\nb"}),
        (400, "keep to 128", {"name": "x" * 129}),
    ]:
        assert cause in edit(farm, job_id, status, priority=90, **change)
    assert farm.get(f"/jobs/{job_id}") == before


def test_edits_at_once_all_apply_and_a_repeat_changes_nothing(farm):
    job_id = farm.submit(shot())
    changes = [{"add_frames": str(it)} for it in range(4, 10)] + [{"parameters": {"Tag": "b"}}]
    with ThreadPoolExecutor(len(changes)) as pool:
        list(pool.map(lambda change: edit(farm, job_id, **change), changes))
    job = edit(farm, job_id, add_frames="2-9", parameters={"Tag": "b"}, queue_id="Default")
    assert (job["revision"], job["parameters"]["Frames"]) == (7, "1-9")
    assert frames_of(farm, job_id) == list(range(1, 10))


@pytest.mark.parametrize(
    ("frames", "more", "last"),
    [
        ("1-3", "5,4", "3"),
        ([1, 2, 3], "4-5", "3"),
        ("{{Param.First}}-{{Param.Last}}", "4-5", "5"),
        ("1-{{Param.Last}}", "9", "3"),
    ],
)
def test_added_frames_outlast_later_edits_and_reach_a_copy(farm, frames, more, last):
    job_id = farm.submit(shot(frames))
    edit(farm, job_id, add_frames=more)
    assert edit(farm, job_id, parameters={"Look": "night"})["parameters"]["Last"] == last
    expected = [1, 2, 3, 9] if more == "9" else [1, 2, 3, 4, 5]
    assert frames_of(farm, job_id) == frames_of(farm, resubmit(farm, job_id)["id"]) == expected


def test_frames_are_not_added_behind_the_back_of_a_step_that_goes_by_parameters(farm):
    movie = python_step("print({{Param.Last}})", "Movie")
    job_id = farm.submit(shot("1-{{Param.Last}}", movie))
    assert "step 'Movie' goes by Last" in edit(farm, job_id, 422, add_frames="9")
    assert "no step of the job has frames" in edit(
        farm, farm.submit(shot(None)), 422, add_frames="9"
    )


def test_requirements_and_a_name_from_the_template_follow_the_values(farm):
    job_id = farm.submit(shot(attributes={"attr.worker.tag.site": ["{{Param.Tag}}"]}))
    assert edit(farm, job_id, parameters={"Look": "night", "Tag": "oslo"})["name"] == "Shot night"
    assert "oslo" in json.dumps(farm.get(f"/jobs/{job_id}/why"))
    assert resubmit(farm, job_id, parameters={"Look": "dusk"})["name"] == "Shot dusk"
    edit(farm, job_id, name="Mine")
    assert edit(farm, job_id, parameters={"Look": "dawn"})["name"] == "Mine"
    assert resubmit(farm, job_id)["name"] == "Mine"


@pytest.mark.own_server
def test_a_move_takes_the_other_queues_environments_and_keeps_the_jobs_own(farm):
    first = new_queue(farm, "first", environment("Show", "moon"), environment("Old", "x"))
    new_queue(farm, "second", environment("Show", "mars"), environment("New", "y"))
    body = {"template": json.dumps(shot()), "environments": [{"template": environment("Own", "o")}]}
    headers = {"Content-Type": SUBMISSION_TYPE}
    made = farm.api.post("/jobs", json=body, headers=headers, params={"queue_id": first})
    job_id = answer(made, 201)["id"]

    def moved(queue, **values):
        found = edit(farm, job_id, queue_id=queue, parameters=values)["parameters"]
        return [found.get(it) for it in ("Show", "Old", "New", "Own")]

    assert moved("Second") == ["mars", None, "y", "o"]
    assert moved("first", Show="sun") == ["sun", "x", None, "o"]
    assert moved("second") == ["sun", None, "y", "o"]
    names = [it["name"] for it in farm.get(f"/jobs/{job_id}/parameters")]
    assert names[:4] == ["Show", "New", "Own", "Frames"]

    # As an earlier version stored them: patterns can be read off the plans, environments cannot.
    plain = farm.submit(shot("1"), fail_on="look night", max_attempts=1, queue_id=first)
    farm.sql("UPDATE job_contents SET inputs = 'null'")
    assert "earlier version" in edit(farm, job_id, 409, parameters={"Look": "night"})
    assert edit(farm, job_id, priority=9, action="pause")["priority"] == 9
    edit(farm, plain, parameters={"Look": "night"})
    farm.start_worker()
    assert "look night" in farm.wait_for_job(plain, "failed")["failure_summary"]["dominant_reason"]


def test_a_copy_belongs_to_its_caller_and_is_made_once_for_a_key(farm):
    needed = farm.submit(shot())
    job_id = farm.submit(shot(), priority=70, depends_on=needed, timeout_seconds=60)
    change = {"parameters": {"Frames": "7"}, "unset": ["timeout"], "paused": True}
    with farm.client(new_token(farm, "submitter", name="ann")["token"]) as ann:
        assert ann.patch(f"/jobs/{job_id}", json={"add_frames": "4"}).status_code == 403
        assert ann.post(f"/jobs/{job_id}/skip", json={"frames": "1"}).status_code == 403
        assert answer(ann.post(f"/jobs/{job_id}/resubmit"), 201)["owner"] == "ann"
    copy = resubmit(farm, job_id, key="once", **change)
    shown = [copy[it] for it in ("priority", "depends_on", "timeout_seconds", "status")]
    assert (shown, frames_of(farm, copy["id"])) == ([70, [needed], None, "paused"], [7])
    assert "another submission" in resubmit(farm, job_id, 422, key="once")

    farm.api.delete(f"/jobs/{needed}").raise_for_status()
    assert "--unset depends-on" in resubmit(farm, job_id, 422)
    assert resubmit(farm, job_id, unset=["depends-on"])["depends_on"] == []
    farm.api.delete(f"/jobs/{job_id}").raise_for_status()
    assert resubmit(farm, job_id, key="once", **change)["id"] == copy["id"]


def test_a_skip_names_frames_and_perhaps_a_step(farm):
    job_id = farm.submit(shot())

    def skip(status, **body):
        return answer(farm.api.post(f"/jobs/{job_id}/skip", json=body), status)

    assert "it has Render" in skip(422, frames="1", step="Comp")
    assert "it has Render" in skip(422, frames="1", step="")  # as from an unset shell variable
    assert "none are named" in skip(422, frames=" ")
    assert "name fewer" in skip(422, frames="1," * 5001)
    assert skip(422, frames="9").startswith("frames: ")
    assert [skip(200, frames="1 2", step="render")["skipped"] for _ in "12"] == [2, 0]
    again = farm.api.post(f"/jobs/{job_id}/requeue", json={"frames": "1", "step": "render"})
    assert answer(again, 200)["retried"] == 1
