"""What the pages of jobs and tasks say, and what they ask before they act."""

import re
from contextlib import ExitStack

import pytest
from PIL import Image

from tests.support.farm import job_template, kill_tree, python_step
from tests.support.gates import GatedTask
from tests.support.web.tabs import submit_waiting
from tests.support.web.web_users import new_token, text_of, web_client

AFTER_RENDER = [{"dependsOn": "Render"}]


@pytest.fixture(scope="module")
def farm(module_farm):
    module_farm.start_server()
    module_farm.start_worker(config="{hardware: {cpu_count: 2}}")
    return module_farm


@pytest.fixture
def visit(farm):
    with ExitStack() as stack:
        yield lambda token: stack.enter_context(web_client(farm, token))


@pytest.fixture
def web(farm, visit):
    return visit(farm.admin_token)


def words(response):
    return " ".join(text_of(response).split())


def tone_of(response):
    return re.search(r'id="notice" class="notice (\w+)', response.text)[1]


def buttons_of(response):
    """Each action's button, in order, with why it cannot be used."""
    found = re.findall(r'<button name="do"([^>]*)>([^<]*)', response.text)
    return {label: "".join(re.findall(r'title="([^"]*)', rest)) for rest, label in found}


def test_a_notice_counts_only_what_changed(farm, web):
    ids = [submit_waiting(farm, f"Shot {number}") for number in range(3)]

    def press(action, job_ids):
        response = web.post("/jobs", data={"do": action, "job": job_ids, "priority": 50})
        return tone_of(response), words(response)

    for action, job_ids, tone, text in [
        ("pause", [ids[0], ids[0]], "done", "1 job paused."),
        ("resume", ids, "done", "1 job resumed; 2 were not paused."),
        ("priority", ids, "neutral", "No job set to priority 50; 3 already were."),
        ("retry", ids, "neutral", "No job retried; 3 had no failed or canceled task."),
        ("cancel", ids[:1], "done", "1 job canceled."),
        ("pause", ids, "warning", "2 jobs paused; 1 could not be. job Shot 0 cannot be changed"),
        ("cancel", ids, "done", "2 jobs canceled; 1 already was."),
    ]:
        found_tone, found_text = press(action, job_ids)
        assert text in found_text
        assert found_tone == tone


def test_a_cancel_counts_the_jobs_that_end_with_their_prerequisite(farm, web):
    first = submit_waiting(farm, "Cache `v2`")
    ticked, _ = (submit_waiting(farm, name, depends_on=first) for name in ("Light", "Comp"))
    form = {"do": "cancel", "job": [first, ticked]}
    assert "Cache `v2`: 0 tasks" in words(web.post("/jobs", data=form | {"confirmed": "no"}))
    assert "2 jobs canceled, and with that 1 dependent job." in words(web.post("/jobs", data=form))


def test_cancel_first_names_the_jobs_their_running_tasks_and_their_dependents(farm, web):
    running = GatedTask(farm)
    later = submit_waiting(farm, "Encode", depends_on=running.job_id)
    form = {"do": "cancel", "job": running.job_id, "confirmed": "no"}
    asked = words(web.post("/jobs", data=form))
    assert "Cancel 2 jobs and stop 1 running task? Test: 1 task running, 0 waiting" in asked
    assert "Encode: 0 tasks running, 3 waiting; it is canceled because it depends on Test" in asked
    assert "Its run on worker is stopped" in words(web.post(f"/tasks/{running.id}", data=form))
    again = web.post(f"/tasks/{running.id}", data={"do": "retry", "confirmed": "no"})
    assert "1 running task will be stopped first" in words(again)
    assert running.outcomes == [None]

    web.post("/jobs", data=form | {"confirmed": "yes"}).raise_for_status()
    for text in (words(web.get(f"/jobs/{later}")), farm.sqi("job", later).stdout):
        assert f"because it depends on job Test ({running.job_id[:8]}), which was canceled" in text
    for path in ("/jobs", f"/tasks/{running.id}"):
        assert tone_of(web.post(path, data=form)) == "neutral"


def test_buttons_keep_their_places_and_say_why_they_cannot_be_used(farm, web, visit):
    job_id = submit_waiting(farm, "Fixed", owner="ann")
    job, task = f"/jobs/{job_id}", f"/tasks/{job_id}.0.0"

    def usable(client, path):
        return {label: not why for label, why in buttons_of(client.get(path)).items()}

    before = {path: usable(web, path) for path in (job, task)}
    assert (before[job]["Pause"], before[job]["Resume"]) == (True, False)
    assert before[task] == {"Run again": False, "Skip": True, "Cancel": True}
    for role, why, paths in [
        ("viewer", "Only a submitter can do this", [job, task, "/jobs"]),
        ("submitter", "Only they, a wrangler or an admin can change it", [job, task]),
    ]:
        client = visit(new_token(farm, role, name="bob")["token"])
        for page in map(client.get, paths):
            assert why in words(page)
            assert {why in it for it in buttons_of(page).values()} == {True}
    web.post("/jobs", data={"do": "cancel", "job": job_id})
    assert list(usable(web, job)) == list(before[job])
    assert list(usable(web, task).items()) == [
        ("Run again", True),
        ("Skip", True),
        ("Cancel", False),
    ]


def test_rendering_again_first_names_whole_chunks_and_later_steps(farm, web):
    frame = {"name": "Frame", "type": "CHUNK[INT]", "range": "1-20"}
    frame["chunks"] = {"defaultTaskCount": 10, "rangeConstraint": "CONTIGUOUS"}
    render = python_step("pass", "Render", parameterSpace={"taskParameterDefinitions": [frame]})
    encode = python_step("pass", "Encode", dependencies=AFTER_RENDER)
    job_id = farm.submit(job_template(render, encode, extensions=["TASK_CHUNKING"]))
    farm.wait_for_job(job_id)
    path = f"/jobs/{job_id}/requeue"
    asked = words(web.post(path, data={"frames": "3,14", "confirmed": "no"}))
    assert "Run 3 tasks again? 2 tasks of Render (frames 1-20) 1 task of Encode, since" in asked
    asked = words(web.post(f"/tasks/{job_id}.0.1", data={"do": "retry", "confirmed": "no"}))
    assert "Run 2 tasks again? 1 task of Render (frames 11-20)" in asked
    for frames, advice in [("abc", "is no frame or range"), ("99", "renders 99"), ("", "Tick the")]:
        refusal = web.post(path, data={"frames": frames, "confirmed": "no"})
        assert re.search(f'data-field="frames">.*{advice}', refusal.text)
    assert farm.get(f"/jobs/{job_id}")["status"] == "completed"


@pytest.mark.slow
def test_run_time_leaves_out_the_time_for_which_the_job_had_ended(idle_farm):
    farm = idle_farm
    farm.start_server()
    farm.start_worker()
    job_id = farm.submit(job_template(python_step("pass", frames="1")))
    farm.wait_for_job(job_id)
    kill_tree(farm.server)
    farm.sql("UPDATE jobs SET started_at = started_at - 7200, completed_at = completed_at - 7200")
    farm.start_server()
    with web_client(farm, farm.admin_token) as web:
        web.post(f"/jobs/{job_id}/requeue", data={"frames": "1"}).raise_for_status()
        farm.wait_for_job(job_id)
        assert re.search(r"Took (\d+ min )?[\d.]+ s", words(web.get(f"/jobs/{job_id}")))
    assert re.search(r"Run time:?\s+(\d+m )?\d+s", farm.sqi("job", job_id).stdout)


def test_causes_and_pictures_tell_what_is_so_now(farm, web, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "frame.png")
    trouble = tmp_path / "trouble"
    code = (
        f"if cause := open({str(trouble)!r}).read(): print('openjd_fail:', cause); exit(1)\n"
        f"print('sqi_preview: {tmp_path}/frame.png')"
    )

    def run_with(cause, frames, expect):
        trouble.write_text(cause)
        web.post(f"/jobs/{job_id}/requeue", data={"frames": frames}).raise_for_status()
        farm.wait_for_job(job_id, expect)
        return web.get(f"/jobs/{job_id}")

    trouble.write_text("no licence")
    job_id = farm.submit(job_template(python_step(code, "Render", frames="1-2")), max_attempts=1)
    farm.wait_for_job(job_id, "failed")
    page = run_with("", "1-2", "completed")
    assert "Earlier failures" in words(page)
    assert "failed tinted" not in page.text
    assert "outdated" not in page.text

    page = run_with("no texture", "2", "failed")
    assert re.search(
        r"no texture 1 attempt, on worker. Failed: 1 task of Render \(frame 2\).*"
        r"no licence 2 attempts, on worker. Holds no task up now",
        words(page),
    )
    assert re.findall(r'class="outdated"><a [^>]*href="/tasks/[^.]*\.0\.(\d)', page.text) == ["1"]
    [sequence] = web.get(f"/jobs/{job_id}/flip-book").json()["sequences"]
    assert [it["is_outdated"] for it in sequence["pictures"]] == [False, True]


def test_short_ids_lead_to_the_full_address(farm, web):
    job_id = submit_waiting(farm, "Short")
    for short, full in [
        (f"/jobs/{job_id[:8].upper()}?step=0", f"/jobs/{job_id}?step=0"),
        (f"/tasks/{job_id[:8]}.0.2", f"/tasks/{job_id}.0.2"),
    ]:
        assert web.get(short).headers["location"] == full
    ids = [submit_waiting(farm, "Many") for _ in range(17)]  # more than there are hex digits
    shared = next(it[0] for it in ids if sum(other[0] == it[0] for other in ids) > 1)
    assert "give more of it" in words(web.get(f"/jobs/{shared}"))


def test_queues_are_named_with_their_farm_and_never_by_a_raw_id(farm, web):
    farm_id = farm.api.post("/farms", json={"name": "paris"}).json()["id"]
    queue_id = farm.api.post("/queues", json={"name": "night", "farm_id": farm_id}).json()["id"]
    job_id = submit_waiting(farm, "Orphan", farm_id=farm_id, queue_id=queue_id)
    assert "paris/night" in words(web.get("/jobs"))
    farm.api.post(f"/jobs/{job_id}/cancel").raise_for_status()
    deleted = web.post("/settings/queues", data={"id": queue_id, "do": "delete"})
    assert "Queue paris/night is deleted" in words(deleted)
    for text in (words(web.get(f"/jobs/{job_id}")), farm.sqi("job", job_id).stdout):
        assert re.search(r"Queue:?\s+a deleted queue", text)
    assert "selected>A deleted queue" in web.get("/jobs", params={"queue": queue_id}).text
    again = web.post(f"/jobs/{job_id}/requeue", data={"frames": "1", "confirmed": "no"})
    assert "its queue has been deleted" in words(again)  # and no question comes first


def test_cut_lists_say_so(farm, web):
    before = [submit_waiting(farm, f"Cache {number}") for number in range(12)]
    steps = [python_step("pass", f"Step {number}") for number in range(26)]
    note = {"name": "Note", "type": "STRING", "default": "x" * 520}
    job_id = farm.submit(job_template(*steps, parameterDefinitions=[note]), depends_on=before)
    text = words(web.get(f"/jobs/{job_id}"))
    for part in ("and 2 more, which sqi job", "and 20 more characters", "25 of 26"):
        assert part in text
    assert not re.search(r"\d of \d", words(web.get("/settings?page=4")))
