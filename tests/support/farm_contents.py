"""What a farm holds, as its API tells it, in a form that can be kept and compared."""


def read_contents(farm):
    """Everything by id, without the fields that depend on the moment or on who is connected."""
    jobs = {job["id"]: _read_job(farm, job["id"]) for job in farm.get("/jobs", limit=1000)["items"]}
    return {
        "jobs": jobs,
        "pools": _by_id(farm.get("/usage-pools"), "name max_concurrent counted_per created_at"),
        "tokens": _by_id(farm.get("/tokens"), "name role created_at"),
        "workers": _by_id(farm.get("/workers"), "name"),
    }


def read_reports(farm, job_id):
    outputs = farm.get(f"/jobs/{job_id}/outputs", limit=1000)["items"]
    return {"outputs": outputs, "warnings": farm.get(f"/jobs/{job_id}")["warnings"]}


def read_steering(farm, job_id):
    """What options, edits and skips have left on a job."""
    job = farm.get(f"/jobs/{job_id}")
    options = "timeout_seconds stall_timeout_seconds scout hold max_workers exclude only"
    return _pick(job, f"{options} depends_on_frames awaits_approval revision parameters") | {
        "links": [step["depends_on_frames"] for step in job["steps"]],
        "history": _by_id(farm.get(f"/jobs/{job_id}/history"), "at actor action detail"),
        "tasks": {
            task["id"]: [task["is_skipped"], _by_id(farm.attempts(task["id"]), "parameters")]
            for task in farm.tasks(job_id)
        },
    }


def read_measurements(farm, job_id):
    figures = "cpu_seconds peak_memory_mb peak_gpu_memory_mb is_out_of_memory"
    job = _pick(farm.get(f"/jobs/{job_id}"), "tasks_per_worker")
    totals = farm.get("/usage", since="2020-01-01", by="project,owner,queue,worker")["items"]
    [row] = [it for it in totals if it["project"] == "measured"]
    return job | {
        "attempts": _by_id(farm.get(f"/jobs/{job_id}/attempts"), figures),
        "usage": row,
    }


def _read_job(farm, job_id):
    job = _pick(farm.get(f"/jobs/{job_id}"), "name status owner priority created_at")
    job["tasks"] = _by_id(farm.tasks(job_id), "name status parameters")
    for task_id, task in job["tasks"].items():
        fields = "outcome exit_code worker_id started_at ended_at"
        task["attempts"] = _by_id(farm.attempts(task_id), fields)
        task["log"] = farm.log(task_id)
    return job


def _by_id(answer, fields):
    items = answer["items"] if isinstance(answer, dict) else answer
    return {str(item["id"]): _pick(item, fields) for item in items}


def _pick(item, fields):
    return {name: item[name] for name in fields.split()}
