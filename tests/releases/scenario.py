"""What the recorder does with a release. Whatever a new release stores or sends belongs here."""

import json
import re
import signal

from PIL import Image

from tests.releases.recordings import SERVER_URL, WORKER, ending_of
from tests.releases.tap import tapped
from tests.support.farm import job_template, kill_tree, wait_until

FOR_EVER_S = 2**31 - 1
SUBMISSION_TYPE = {"Content-Type": "application/vnd.sqi.submission+json"}
FRAMES = {"taskParameterDefinitions": [{"name": "Frame", "type": "INT", "range": "1-2"}]}
ONE_CPU = {"amounts": [{"name": "amount.worker.vcpu", "min": 1}]}
# The log keeps this line, so it must not name the folder.
PREVIEW = "echo sqi_preview: /proc/self/cwd/beauty.png"
PRESET_VALUES = {"SceneFile": "/dev/null", "Frames": "1-3", "ChunkSize": "2", "WriteNode": "Out"}
EVERY_OPTION = {
    "farm_id": "default",
    "queue_id": "lighting",
    "owner": "layout",
    "project": "Ünïcode",
    "priority": 70,
    "max_attempts": 4,
    "retry_delay_seconds": 0,
    "failure_limit": 9,
}


def step(script, name="Work", **more):
    action = {"command": "sh", "args": ["-c", script]}
    return {"name": name, "script": {"actions": {"onRun": action}}, **more}


def environment(variable):
    definition = {"name": variable.title(), "variables": {variable: variable.lower()}}
    template = {"specificationVersion": "environment-2023-09", "environment": definition}
    return {"template": json.dumps(template), "source": f"{variable.lower()}.json"}


UNLICENSED = step('[ -e "$MARKS/tried" ] || { touch "$MARKS/tried"; echo no licence; exit 1; }')
SHOT = job_template(
    step("echo {{Param.Shot}} {{Param.Plate}} $STUDIO $SHOW"),
    name="Shot {{Param.Shot}}",
    parameterDefinitions=[
        {"name": "Shot", "type": "INT", "default": 1},
        {"name": "Plate", "type": "PATH", "default": "/plates/a.exr"},
    ],
)


def worker_config(farm):
    """Settings under which a worker says nothing of the machine that records."""
    found = farm.spawn("detection", "sqi-worker", "capabilities", "--json")
    assert found.wait() == 0
    installed = json.loads(farm.output("detection"))["installs"]
    shell = {"tag": "shell", "checks": [{"path_glob": "/bin/sh"}]}
    hardware = {"cpu_count": 4, "ram_mb": 8000, "scratch_mb": 1000, "arch": "x86_64"}
    gpu = {"gpu_count": 1, "gpu_vendor": "nvidia", "gpu_model": "T4", "gpu_vram_mb": 16000}
    return {
        "worker": {
            "compute_location": "basement",
            "capability_tags": ["studio=true", "os_version=1"],
            "attributes": {"attr.custom.department": ["fx"]},
            "amounts": {"amount.custom.dongle": 1},
        },
        "capabilities": {"detect": [shell], "disable": sorted({*installed, "nuke"})},
        "hardware": hardware | gpu | {"os_id": "linux"},
    }


def stop(process):
    process.terminate()
    process.wait()


class Studio:
    """Gives a farm some of everything that it stores."""

    def __init__(self, farm, tap_url):
        self.farm = farm
        self.tap_url = tap_url
        self.api = farm.client(farm.admin_token)
        self.api.base_url = f"{tap_url}/api/v1"
        self.config = json.dumps(worker_config(farm))
        self.secrets = {}
        self.commands = {}

    def post(self, path, **body):
        response = self.farm.api.post(path, json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def submit(self, name, *steps, **query):
        return self.post_once(name, "/jobs", json=job_template(*steps, name=name), params=query)

    def post_once(self, name, path, headers=(), **request):
        key = {"Idempotency-Key": name.lower().replace(" ", "-")}
        response = self.api.post(path, headers={**dict(headers), **key}, **request)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def wait_for(self, job_id, status):
        wait_until(lambda: self.farm.get(f"/jobs/{job_id}")["status"] == status, status)

    def fill(self):
        """Leaves the server stopped, and the worker killed with one result unreported."""
        farm = self.farm
        self.set_up()
        self.run_workers()
        self.end_jobs()
        gated = step('echo waiting; until [ -e "$MARKS/gate" ]; do sleep 0.1; done; echo done')
        endless = step('echo waiting; [ "$UPGRADED" ] || sleep 600')
        for name, work in (("Unreported", gated), ("Interrupted", endless)):
            job_id = self.submit(name, work | {"hostRequirements": ONE_CPU}, retry_delay_seconds=0)
            farm.wait_for_log(farm.tasks(job_id)[0]["id"], "waiting")
        # These take a whole worker, and so must wait.
        self.queue_jobs()
        self.submit_with_options()
        self.submit_in_browser()
        self.submit_with_commands()
        # No setting makes a sign-in last longer than 30 days.
        farm.sql(f"UPDATE sign_ins SET expires_at = expires_at + {FOR_EVER_S}")
        stop(farm.server)
        (farm.root / "gate").touch()
        journals = list((farm.root / WORKER / "attempts").glob("*.journal"))
        wait_until(lambda: any(b"succeeded" in it.read_bytes() for it in journals), "the result")
        kill_tree(farm.workers[WORKER])

    def set_up(self):
        post = self.post
        retries = {"max_attempts": 2, "retry_delay_seconds": 0, "failure_limit": 7}
        annex = post("/farms", name="annex", description="Next door", **retries)
        post("/queues", name="overnight", farm_id=annex["id"], paused=True, priority=-3)
        lighting = {"description": "Lit shots", "priority": 5, "max_concurrent_tasks": 3}
        post("/queues", name="lighting", environments=[environment("STUDIO")], **lighting | retries)
        post("/usage-pools", name="nuke", max_concurrent=2, counted_per="host", server_hint="4101")
        post("/usage-pools", name="arnold", max_concurrent=5)
        post("/compute-locations", name="basement", description="Cold")
        roots = {"windows": "Z:\\proj", "basement": "/mnt/proj"}
        post("/storage-locations", name="proj", description="Projects", roots=roots)
        texts = {key: f"Its {key}" for key in ("title", "description", "readme", "category")}
        product = {"template": json.dumps(SHOT), "format": "json", "version": "2"}
        post("/products", name="studio/shot", **product | texts)
        tokens = {
            "viewer": post("/tokens", role="viewer", name="wall", expires_in_seconds=FOR_EVER_S),
            "submitter": post("/tokens", role="submitter", name="pipeline"),
            "worker": post("/tokens", role="worker", name="joining"),
            "expired": post("/tokens", role="viewer", name="expired", expires_in_seconds=1),
            "revoked": post("/tokens", role="admin", name="revoked"),
        }
        self.farm.api.delete(f"/tokens/{tokens['revoked']['id']}").raise_for_status()
        self.secrets = {name: token["token"] for name, token in tokens.items()}
        self.secrets["admin"] = self.farm.admin_token

    def run_workers(self):
        """One that ends up quarantined and disabled, and one that works and has changed."""
        farm = self.farm
        broken = farm.start_worker("render-02", config=self.config, env={"BROKEN": "yes"})
        job_id = self.submit("Moved", step('[ -z "$BROKEN" ]'), failure_limit=1)
        self.wait_for(job_id, "paused")
        self.post(f"/workers/{broken['id']}/disable")
        stop(farm.workers["render-02"])
        farm.start_worker(WORKER, config=self.config, tags="os_version=1")
        stop(farm.workers[WORKER])
        farm.wait_for_worker(WORKER, "offline")
        farm.start_worker(WORKER, config=self.config, env={"MARKS": str(farm.root)})
        farm.api.patch(f"/jobs/{job_id}", json={"action": "resume"}).raise_for_status()
        farm.wait_for_job(job_id)

    def end_jobs(self):
        farm, submit = self.farm, self.submit
        Image.new("RGB", (8, 8), "teal").save(farm.root / "beauty.png")
        seat = {"amounts": [{"name": "amount.worker.usagepool.nuke", "min": 1}]}
        render = step(f"{PREVIEW}; echo {{{{Task.Param.Frame}}}}", parameterSpace=FRAMES)
        encode = step("echo é", "Encode", dependencies=[{"dependsOn": "Work"}])
        self.completed_id = submit("Completed", render | {"hostRequirements": seat}, encode)
        farm.wait_for_job(self.completed_id)

        deleted_id = farm.submit(job_template(step("true"), name="Deleted"))
        farm.wait_for_job(deleted_id)
        farm.api.delete(f"/jobs/{deleted_id}").raise_for_status()

        farm.wait_for_job(submit("Deferred", UNLICENSED, retry_on="licence", retry_delay_seconds=0))

        failing = step("echo broken; exit 3")
        retries = {"max_attempts": 2, "retry_delay_seconds": 0}
        farm.wait_for_job(submit("Failed", failing, encode, **retries), "failed")
        self.wait_for(submit("Paused itself", failing, failure_limit=1, **retries), "paused")
        job_id = submit("Delayed", step('[ "$UPGRADED" ]'), retry_delay_seconds=FOR_EVER_S)
        wait_until(lambda: farm.tasks(job_id)[0]["retry_after"], "the task to await its retry")

    def queue_jobs(self):
        farm, submit = self.farm, self.submit
        render = step("echo frame {{Task.Param.Frame}}", parameterSpace=FRAMES)
        encode = step("echo é", "Encode", dependencies=[{"dependsOn": "Work"}])
        waiting_id = submit("Waiting", render, encode)
        submit("Blocked", step("echo unblocked"), depends_on=waiting_id)
        submit("Overnight", step("exit 4"), farm_id="annex")
        submit("Caught", step("echo Error: no camera"), fail_on="^Error", max_attempts=1)
        submit("Unlicensed", UNLICENSED, retry_on="licence", retry_delay_seconds=0, max_attempts=1)
        self.post(f"/jobs/{submit('Canceled', render)}/cancel")
        paused_id = submit("Paused", render)
        change = {"action": "pause", "priority": 20, "max_attempts": 6}
        farm.api.patch(f"/jobs/{paused_id}", json=change).raise_for_status()
        self.post(f"/tasks/{farm.tasks(paused_id)[0]['id']}/cancel")

    def submit_with_options(self):
        options = EVERY_OPTION | {"depends_on": [self.completed_id]}
        values = {"Shot": "10", "Plate": "Z:\\proj\\a.exr"}
        body = {"template": json.dumps(SHOT), "source": "shot.json", "parameters": values}
        body["environments"] = [environment("SHOW")]
        query = options | {"name": "Every option", "fail_on": ["^Fatal"], "retry_on": ["licence"]}
        self.post_once("Every option", "/jobs", SUBMISSION_TYPE, json=body, params=query)
        yaml = {"Content-Type": "application/x-yaml"}
        self.post_once("Bare", "/jobs", yaml, content=json.dumps(SHOT), params={"param.Shot": 20})
        request = options | {"name": "Product", "parameters": values}
        self.post_once("Product", "/products/studio/shot/jobs", json=request)
        request = {"name": "Preset", "parameters": PRESET_VALUES}
        self.post_once("Preset", "/products/nuke-write-render/jobs", json=request)

    def submit_in_browser(self):
        with self.farm.client() as browser:
            browser.base_url, browser.headers["Origin"] = self.tap_url, self.tap_url
            browser.post("/sign-in", data={"token": self.secrets["submitter"]})
            page = browser.get("/submit", params={"product": "nuke-write-render"}).text
            form = dict(re.findall(r'<input[^>]* name="([\w.]+)"[^>]* value="([^"]*)"', page))
            form |= {f"param.{name}": value for name, value in PRESET_VALUES.items()}
            response = browser.post("/submit", data=form | {"name": "Form", "queue": "default"})
            assert response.status_code == 303, response.text

    def submit_with_commands(self):
        farm = self.farm
        (farm.root / "shot.json").write_text(json.dumps(SHOT))
        (farm.root / "show.json").write_text(environment("SHOW")["template"])
        preset_values = [f"--param={name}={value}" for name, value in PRESET_VALUES.items()]
        options = "--queue=lighting --priority=60 --project=Film --max-attempts=2 --retry-delay=1m"
        sources = {
            "file": ["shot.json", "--environment=show.json", "--param=Shot=30", *options.split()],
            "preset": ["--preset=nuke-write-render", *preset_values],
            "product": ["--product=studio/shot", "--param=Shot=40"],
            "built-in-product": ["--product=nuke-write-render", *preset_values],
        }
        home = {"HOME": str(farm.root / "home")}
        farm.sqi("login", self.tap_url, stdin=self.secrets["submitter"], env=home)
        for name, source in sources.items():
            arguments = ["submit", *source, f"--name=From {name}", f"--idempotency-key={name}"]
            job_id = farm.sqi(*arguments, env=home).stdout.strip()
            self.commands[name] = {"arguments": arguments, "job_id": job_id}
        [login] = (farm.root / "home").rglob("login.json")
        login.write_text(login.read_text().replace(self.tap_url, SERVER_URL))


def hold_conversation(farm):
    """All that passes while a worker joins, ends a task, changes, stops a task and leaves."""
    Image.new("RGB", (8, 8), "teal").save(farm.root / "beauty.png")
    config = worker_config(farm)
    # The second piece of log is too large for the link.
    script = "echo openjd_progress: 50; sleep 1; printf '%40000s\\n' {{Param.Plate}}; sleep 1; "
    actions = {name: {"command": "echo", "args": [name]} for name in ("onEnter", "onExit")}
    whole = job_template(
        step(script + PREVIEW, hostRequirements=ONE_CPU),
        name="Whole",
        parameterDefinitions=[{"name": "Plate", "type": "PATH", "default": "Z:\\proj\\a.exr"}],
        jobEnvironments=[{"name": "Stage", "script": {"actions": actions}}],
    )
    endless = job_template(step("echo waiting; sleep 600", parameterSpace=FRAMES), name="Stopped")
    with tapped(farm) as (url, events), farm.client(farm.admin_token) as api:
        api.base_url = f"{url}/api/v1"

        def hear(kind):
            mark = f'"type": "{kind}"'
            start = len(events)
            wait_until(lambda: mark in json.dumps(events[start:]), kind)

        roots = {"windows": "Z:\\proj", "linux": "/mnt/proj"}
        api.post("/storage-locations", json={"name": "proj", "roots": roots}).raise_for_status()
        farm.start_worker(WORKER, config=json.dumps(config), url=url)
        patterns = {"fail_on": "^Fatal", "retry_on": "licence"}
        job_ids = [api.post("/jobs", json=whole, params=patterns).json()["id"]]
        farm.wait_for_job(job_ids[0])

        config["worker"]["capability_tags"].append("changed=true")
        (farm.root / f"{WORKER}.yaml").write_text(json.dumps(config))
        farm.workers[WORKER].send_signal(signal.SIGHUP)
        wait_until(lambda: "changed" in farm.worker(WORKER)["tags"], "the new tag")

        job_ids.append(api.post("/jobs", json=endless).json()["id"])
        hear("LogStored")
        api.post(f"/jobs/{job_ids[1]}/cancel").raise_for_status()
        hear("Heartbeat")
        stop(farm.workers[WORKER])
    worker = farm.worker(WORKER)
    facts = ("name", "version", "tags", "applications", "cpu_count", "ram_mb", "gpu", "arch")
    return {
        "events": events,
        "endings": {job_id: ending_of(farm, job_id)[1] for job_id in job_ids},
        "worker": {key: worker[key] for key in facts},
    }
