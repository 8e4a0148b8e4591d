from tests.support.farm import job_template, python_step, wait_until


def test_patterns_fail_a_false_success_and_defer_a_task_without_a_licence(farm):
    farm.start_worker()

    half_rendered = python_step("print('CUDA error: out of memory')")
    job_id = farm.submit(job_template(half_rendered), fail_on=["^Fatal", "CUDA error"])
    task_id = farm.tasks(job_id)[0]["id"]
    attempt = first_ended_attempt(farm, task_id)
    assert (attempt["outcome"], attempt["exit_code"]) == ("failed", 0)
    assert "CUDA error: out of memory" in attempt["message"]

    patterns = {"name": "Patterns", "variables": {"SQI_RETRY_ON": "unused\n[Nn]o licence"}}
    unlicensed = python_step("print('No licence is free'); raise SystemExit(3)")
    job_id = farm.submit(job_template(unlicensed, jobEnvironments=[patterns]))
    task_id = farm.tasks(job_id)[0]["id"]
    attempt = first_ended_attempt(farm, task_id)
    assert attempt["outcome"] == "deferred"
    assert "No licence is free" in attempt["message"]
    assert farm.tasks(job_id)[0]["status"] != "failed"


def first_ended_attempt(farm, task_id):
    def ended():
        return [attempt for attempt in farm.attempts(task_id) if attempt["outcome"]]

    return wait_until(ended, "an attempt to end")[0]
