"""A farm with something on every page, which changes only when the test says so."""

import json

from PIL import Image

from tests.support.farm import TERMINAL, job_template, python_step, wait_until
from tests.support.gates import waiting_for
from tests.support.web.tabs import submit_waiting

_WORKER_CONFIG = "{hardware: {cpu_count: 1}, capabilities: {disable: [blender, maya]}}"
_FRAME = "{{Task.Param.Frame}}"
_NO_WORKER = {"attr.worker.tag.absent": ["true"]}
_QUICK_STEP = python_step("pass", frames="1-2")
_PARAMETERS = [
    {"name": "Frames", "type": "STRING", "default": "1"},
    {"name": "Scene", "type": "PATH", "maxLength": 200},
    {"name": "Samples", "type": "INT", "default": 4, "minValue": 1, "maxValue": 64},
    {"name": "Gain", "type": "FLOAT", "default": 1.5, "maxValue": 10},
    {"name": "Quality", "type": "STRING", "allowedValues": ["draft", "final"]},
    {"name": "Note", "type": "STRING", "default": "", "maxLength": 40,
     "userInterface": {"control": "MULTILINE_EDIT"}},
    {"name": "Denoise", "type": "STRING", "allowedValues": ["true", "false"], "default": "false",
     "userInterface": {"control": "CHECK_BOX"}},
]  # fmt: skip
_WITH_DEFAULTS = [it for it in _PARAMETERS[1:] if "default" in it]


def prepare(farm):
    """Start the farm, and give it a product with a field of each sort."""
    farm.start_server()
    farm.start_worker("shot-node", config=_WORKER_CONFIG)
    step = python_step("pass", frames="{{Param.Frames}}", attributes=_NO_WORKER)
    template = json.dumps(job_template(step, parameterDefinitions=_PARAMETERS))
    product = {"name": "sampler", "format": "json", "template": template}
    farm.api.post("/products", json=product).raise_for_status()


class BusyFarm:
    """A job whose frame 1 has succeeded, 2 has failed and 3 runs; two that wait for approval;
    and spare rows in Settings.
    """

    def __init__(self, farm, folder):
        self.farm, self._folder = farm, folder
        self._worker_path = f"/workers/{farm.worker('shot-node')['id']}"
        self._clear()
        self._queue = self._create("/queues", name="spare", max_concurrent_tasks=5)
        self._create("/usage-pools", name="spare", max_concurrent=2)
        self._create("/tokens", name="spare", role="viewer")
        self._held_ids = [self._submit_held() for _ in range(2)]
        self.job_id = farm.submit(self._template(), max_attempts=1)
        self._running_frame = 3
        self._wait_for_the_running_frame()

    def _clear(self):
        farm = self.farm
        farm.api.post(f"{self._worker_path}/enable").raise_for_status()
        farm.api.put(f"{self._worker_path}/lending", json={}).raise_for_status()
        for address in farm.get("/notifications"):
            farm.api.delete(f"/notifications/{address['id']}").raise_for_status()
        farm.api.put("/farms/default", json={"name": "default"}).raise_for_status()
        for job in self._items("/jobs"):
            if job["status"] not in TERMINAL:
                farm.api.post(f"/jobs/{job['id']}/cancel").raise_for_status()
            farm.api.delete(f"/jobs/{job['id']}").raise_for_status()
        for path in ("/queues", "/usage-pools", "/tokens"):
            for item in self._items(path):
                if item["name"].startswith(("extra", "spare", "typed")):
                    farm.api.delete(f"{path}/{item['id']}").raise_for_status()

    def _submit_held(self):
        job_id = self.farm.submit(job_template(_QUICK_STEP, name="plates"), scout=1, hold=True)
        wait_until(lambda: self.farm.get(f"/jobs/{job_id}")["awaits_approval"], "the scout")
        return job_id

    def next_held_job(self):
        """A job can be approved only once."""
        self._held_ids.reverse()
        return self.path_of("held job")

    def _template(self):
        for number in (1, 2):
            Image.new("RGB", (32, 18)).save(self._folder / f"shot.{number}.png")
        code = (
            "import pathlib, sys\n"
            "for n in range(200): print('shot line', n)\n"
            f"ran = pathlib.Path({str(self._folder / f'ran-{_FRAME}')!r})\n"
            f"if {_FRAME} < 3 and not ran.exists():\n"
            "    ran.touch()\n"
            f"    print('sqi_preview:', {str(self._folder / f'shot.{_FRAME}.png')!r})\n"
            f"    print('sqi_preview:', {str(self._folder / 'shot.2.png')!r})\n"
            f"    sys.exit({_FRAME} - 1)\n"
        ) + waiting_for(self._folder / f"end-{_FRAME}")
        return job_template(
            python_step(code, frames="1-40"), name="shot", parameterDefinitions=_WITH_DEFAULTS
        )

    def _create(self, path, **fields):
        return self.farm.api.post(path, json=fields).raise_for_status().json()

    def _items(self, path):
        answer = self.farm.get(path)
        items = answer["items"] if isinstance(answer, dict) else answer
        return [it for it in items if not it.get("revoked_at")]

    def _wait_for_the_running_frame(self):
        self.farm.wait_for_log(f"{self.job_id}.0.{self._running_frame - 1}", "shot line 199")

    def path_of(self, page_name):
        return {
            "farm": "/",
            "jobs": "/jobs?sort=priority",
            "job": f"/jobs/{self.job_id}",
            "held job": f"/jobs/{self._held_ids[0]}",
            "edit": f"/jobs/{self.job_id}/edit",
            "resubmit": f"/jobs/{self.job_id}/resubmit",
            "tasks": f"/jobs/{self.job_id}/tasks",
            "history": "/history",
            "usage": "/usage",
            "task": f"/tasks/{self.job_id}.0.2",
            "workers": "/workers",
            "worker": self._worker_path,
            "products": "/submit",
            "submit": "/submit?product=sampler",
            "settings": "/settings",
        }[page_name]

    def move_on(self):
        """A task ends and the next starts, rows come and change places, and saved values change."""
        farm, number = self.farm, self._running_frame
        (self._folder / f"end-{number}").touch()
        self._running_frame += 1
        submit_waiting(farm, f"shot {number}", priority=50)
        priority = 50 + number if number % 2 else 50 - number
        farm.api.patch(f"/jobs/{self.job_id}", json={"priority": priority}).raise_for_status()
        self._create("/queues", name=f"{'extra' if number % 2 else 'typed'}-{number}")
        changed = {"name": "spare", "priority": 100 + number, "max_concurrent_tasks": 100 + number}
        farm.api.put(f"/queues/{self._queue['id']}", json=changed).raise_for_status()
        self._wait_for_the_running_frame()

    def work(self):
        """What can be destroyed: results, tasks that are yet to end, queues, pools and tokens."""
        tasks = self.farm.tasks(self.job_id)
        live = (it for it in tasks if it["status"] not in ("failed", "canceled"))
        paths = ("/queues", "/usage-pools", "/tokens")
        return {(it["id"], it["status"] == "succeeded") for it in live} | {
            (path, it["id"]) for path in paths for it in self._items(path)
        }

    def state(self):
        """All that a button can change."""
        keys_by_path = {
            "/queues": (
                "name",
                "priority",
                "paused",
                "max_concurrent_tasks",
                "timeout_seconds",
                "max_priority",
            ),
            "/farms": ("timeout_seconds",),
            "/usage-pools": ("name", "max_concurrent", "counted_per"),
            "/workers": ("status", "lending_by_admin"),
        }
        return {
            "work": self.work(),
            "addresses": [it["id"] for it in self.farm.get("/notifications")],
            "entries of history": self.farm.get(f"/jobs/{self.job_id}/history")["total"],
            "jobs": {
                it["id"]: (it["priority"], it["status"] == "paused") for it in self._items("/jobs")
            },
            **{
                path: [[it[key] for key in keys] for it in self._items(path)]
                for path, keys in keys_by_path.items()
            },
        }
