"""One method for each thing that a user can ask of a farm."""

import re
import ssl
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self
from urllib.parse import urlencode

from sqi.client.catalog import Catalog, Queues
from sqi.client.endpoint import find_endpoint
from sqi.client.logs import LogEvent, LogReader
from sqi.client.lookup import CANDIDATES_SHOWN, pick
from sqi.client.polling import PollInterval
from sqi.client.template import Template
from sqi.client.transport import Query, Transport, encode, segment
from sqi.connect import pinning
from sqi.errors import InputError, UnavailableError
from sqi.model.job_options import JobOptions, JobPatch
from sqi.model.states import WorkerStatus
from sqi.protocol import catalog
from sqi.protocol.api import (
    LONGEST_NAME,
    SUBMISSION_TYPE,
    Attempt,
    Attempts,
    Demand,
    Explanation,
    Job,
    JobDetail,
    JobRetried,
    NewToken,
    Output,
    Page,
    Principal,
    RequeuePreview,
    RequeueRequest,
    SignInLink,
    Task,
    Token,
    Version,
    Worker,
    WorkerChanged,
    WorkerDetail,
)
from sqi.protocol.joining import FarmAddress

Parameters = Mapping[str, str | int | float | Path]


class Client:
    """A connection to a farm. Every failure is an `SqiError`.

    What is not given comes from SQI_SERVER_URL, SQI_TOKEN and SQI_SERVER_PIN, then from
    `sqi login`, then from this user's own server. `url` may list several servers of one farm,
    separated by commas.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        pin: str | None = None,
        timeout_s: float = 60,
    ) -> None:
        api = self._api = Transport(find_endpoint(url, token, pin), timeout_s)
        self.farms = Catalog(api, "/farms", "farm", catalog.FarmRequest, catalog.Farm)
        self.queues = Queues(api, self.farms)
        self.usage_pools = Catalog(
            api, "/usage-pools", "usage pool", catalog.UsagePoolRequest, catalog.UsagePool
        )
        self.storage_locations = Catalog(
            api,
            "/storage-locations",
            "storage location",
            catalog.StorageLocationRequest,
            catalog.StorageLocation,
        )
        self.compute_locations = Catalog(
            api,
            "/compute-locations",
            "compute location",
            catalog.ComputeLocationRequest,
            catalog.ComputeLocation,
        )
        self.products = Catalog(
            api, "/products", "product", catalog.ProductRequest, catalog.Product
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._api.close()

    @property
    def url(self) -> str:
        """The server in use, if several were given."""
        return self._api.url

    @contextmanager
    def riding_out_outages(
        self, patience_s: float = 600, on_outage: Callable[[UnavailableError], None] | None = None
    ) -> Iterator[None]:
        """Within the block, reads and submissions wait for a server that is away."""
        before = self._api.outage_timeout_s, self._api.on_outage
        self._api.outage_timeout_s, self._api.on_outage = patience_s, on_outage
        try:
            yield
        finally:
            self._api.outage_timeout_s, self._api.on_outage = before

    def whoami(self) -> Principal:
        return self._api.get("/auth/me", Principal)

    def server_version(self) -> str:
        return self._api.get("/version", Version).version

    def sign_in_link(self, job_id: str | None = None) -> str:
        """Signs one browser in with this token, within 15 minutes, and shows the farm or a job."""
        path = self._api.decode(self._api.send("POST", "/auth/links"), SignInLink).path
        link = self.url + path
        return f"{link}&{urlencode({'next': f'/jobs/{segment(job_id)}'})}" if job_id else link

    def address(self) -> FarmAddress:
        """The URL and the pin to give to other machines."""
        told, endpoint = self._api.get("/address", FarmAddress), self._api.endpoint
        if endpoint.is_local_server:
            return told
        # Not the URL that the server tells, because a proxy may stand in between.
        return FarmAddress(",".join(endpoint.urls), endpoint.pin or told.pin)

    def authority_certificate(self) -> str:
        """The certificate that the farm's pin names, in PEM."""
        pin = self._api.get("/address", FarmAddress).pin  # over a connection that is verified
        if not (pin and pinning.uses_tls(self.url)):
            raise InputError(
                f"the server at {self.url} does not use TLS, so it has no certificate."
            )
        certificates = pinning.fetch_certificates(self.url)
        return ssl.DER_cert_to_PEM_cert(pinning.choose_pinned(self.url, pin, *certificates))

    # Jobs

    def submit(
        self,
        template: Template,
        parameters: Parameters | None = None,
        *,
        name: str | None = None,
        farm: str | None = None,
        queue: str | None = None,
        priority: int | None = None,
        owner: str | None = None,
        project: str | None = None,
        depends_on: Iterable[str] = (),
        max_attempts: int | None = None,
        retry_delay_seconds: int | None = None,
        failure_limit: int | None = None,
        fail_on: Iterable[str] = (),
        retry_on: Iterable[str] = (),
        idempotency_key: str | None = None,
    ) -> JobDetail:
        """Makes one job, however often the request has to be sent. So do calls that share a key.

        `farm` and `queue` are names or ids.
        """
        key = str(uuid.uuid4()) if idempotency_key is None else idempotency_key
        if not re.fullmatch(r"[!-~]+", key) or len(key) > LONGEST_NAME:
            raise InputError(
                f"the idempotency key {key!r} is not valid. Use 1 to {LONGEST_NAME} ASCII "
                "letters, digits or punctuation marks."
            )
        options = JobOptions.from_fields(
            {
                "depends_on": _texts(depends_on),
                "priority": priority,
                "project": project,
                "max_attempts": max_attempts,
                "retry_delay_seconds": retry_delay_seconds,
                "failure_limit": failure_limit,
            }
        )
        is_paused = any(file.is_paused for file in template.value_files)
        query: Query = {
            "name": name,
            "farm_id": farm,
            "queue_id": queue,
            "owner": owner,
            "fail_on": _texts(fail_on),
            "retry_on": _texts(retry_on),
            "paused": "true" if is_paused else None,
            **options.given_fields(),
        }
        body = _submission(template, parameters)
        answer = self._api.post_once("/jobs", query, body, SUBMISSION_TYPE, key)
        return self._api.decode(answer, JobDetail)

    def check(
        self,
        template: Template,
        parameters: Parameters | None = None,
        *,
        farm: str | None = None,
        queue: str | None = None,
    ) -> Explanation:
        """How the farm's workers fit each step. Nothing is stored."""
        query, body = {"farm_id": farm, "queue_id": queue}, _submission(template, parameters)
        answer = self._api.send("POST", "/jobs/check", query, body, SUBMISSION_TYPE)
        return self._api.decode(answer, Explanation)

    def jobs(
        self,
        *,
        status: str | None = None,
        owner: str | None = None,
        project: str | None = None,
        search: str | None = None,
        queue_id: str | None = None,
        limit: int | None = None,
    ) -> Iterator[Job]:
        """Newest first."""
        query = {
            "status": status,
            "owner": owner,
            "project": project,
            "search": search,
            "queue_id": queue_id,
        }
        seen = set()
        for job in self._api.items("/jobs", Page[Job], {**query, "sort_dir": "desc"}, limit=limit):
            if job.id not in seen:  # a new job pushes the last of one page onto the next
                seen.add(job.id)
                yield job

    def job(self, job_id: str) -> JobDetail:
        return self._api.get(f"/jobs/{segment(job_id)}", JobDetail)

    def find_job(self, id_prefix: str) -> JobDetail:
        query = {"id_prefix": id_prefix.strip().lower()}
        jobs = list(self._api.items("/jobs", Page[Job], query, limit=CANDIDATES_SHOWN + 1))
        return self.job(pick("job", id_prefix, jobs, by_name=False).id)

    def why(self, job_id: str) -> Explanation:
        return self._api.get(f"/jobs/{segment(job_id)}/why", Explanation)

    def outputs(self, job_id: str, *, limit: int | None = None) -> Iterator[Output]:
        """The files that its tasks have announced, in order of step, task and frame."""
        return self._api.items(f"/jobs/{segment(job_id)}/outputs", Page[Output], limit=limit)

    def demand(self) -> Demand:
        return self._api.get("/demand", Demand)

    def watch(self, job_id: str) -> Iterator[JobDetail]:
        """The job again and again, at least once a second, until it has ended."""
        interval = PollInterval()
        while not (job := self.job(job_id)).status.is_terminal:
            yield job
            interval.pause()
        yield job

    def wait(self, job_id: str, timeout_s: float | None = None) -> JobDetail:
        """The job once it has ended, well or not. Raises TimeoutError if it takes too long."""
        started = time.monotonic()
        for job in self.watch(job_id):
            is_late = timeout_s is not None and time.monotonic() - started >= timeout_s
            if is_late and not job.status.is_terminal:
                raise TimeoutError(f"job {job_id} is still {job.status} after {timeout_s} s")
        return job

    def cancel_job(self, job_id: str) -> None:
        self._api.send("POST", f"/jobs/{segment(job_id)}/cancel")

    def retry_job(self, job_id: str) -> int:
        """Queue the failed and canceled tasks again, and return how many they are."""
        answer = self._api.send("POST", f"/jobs/{segment(job_id)}/retry")
        return self._api.decode(answer, JobRetried).retried

    def requeue_job(self, job_id: str, frames: str, *, step: str | None = None) -> int:
        """Run the tasks of frames such as "12,40-45" again, and the steps that depend on them.

        Returns how many tasks were queued.
        """
        body = encode(RequeueRequest(frames=frames, step=step))
        answer = self._api.send("POST", f"/jobs/{segment(job_id)}/requeue", body=body)
        return self._api.decode(answer, JobRetried).retried

    def preview_requeue(
        self, job_id: str, frames: str, *, step: str | None = None
    ) -> RequeuePreview:
        """What `requeue_job` would run again just now. Nothing is changed."""
        body = encode(RequeueRequest(frames=frames, step=step))
        answer = self._api.send("POST", f"/jobs/{segment(job_id)}/requeue/preview", body=body)
        return self._api.decode(answer, RequeuePreview)

    def pause_job(self, job_id: str) -> JobDetail:
        """Start no more of its tasks. Those that run go on."""
        return self._patch_job(job_id, JobPatch(paused=True))

    def resume_job(self, job_id: str) -> JobDetail:
        return self._patch_job(job_id, JobPatch(paused=False))

    def set_job_priority(self, job_id: str, priority: int) -> JobDetail:
        return self._patch_job(job_id, JobPatch(options={"priority": priority}))

    def _patch_job(self, job_id: str, patch: JobPatch) -> JobDetail:
        answer = self._api.send("PATCH", f"/jobs/{segment(job_id)}", body=encode(patch.to_fields()))
        return self._api.decode(answer, JobDetail)

    def delete_job(self, job_id: str) -> None:
        self._api.send("DELETE", f"/jobs/{segment(job_id)}")

    # Tasks

    def tasks(
        self, job_id: str, *, status: str | None = None, limit: int | None = None
    ) -> Iterator[Task]:
        """In order of step, then of index."""
        path = f"/jobs/{segment(job_id)}/tasks"
        return self._api.items(path, Page[Task], {"status": status}, limit=limit)

    def task(self, task_id: str) -> Task:
        return self._api.get(f"/tasks/{segment(task_id)}", Task)

    def find_task(self, short_id: str) -> Task:
        """The task `<job>.<step>.<index>`, where the job may be the start of an id."""
        parts = re.fullmatch(r"([^.]+)(\.[0-9]+\.[0-9]+)", short_id.strip())
        if parts is None:
            raise InputError(
                f"{short_id!r} is not a task id. Write <job>.<step>.<index>, such as 3f9a.0.12; "
                "`sqi tasks JOB` lists them."
            )
        return self.task(self.find_job(parts[1]).id + parts[2])

    def attempts(self, task_id: str) -> list[Attempt]:
        return self._api.get(f"/tasks/{segment(task_id)}/attempts", Attempts).items

    def cancel_task(self, task_id: str) -> None:
        self._api.send("POST", f"/tasks/{segment(task_id)}/cancel")

    def retry_task(self, task_id: str) -> None:
        self._api.send("POST", f"/tasks/{segment(task_id)}/retry")

    def logs(
        self,
        job_or_task_id: str,
        *,
        follow: bool = False,
        on_idle: Callable[[], None] | None = None,
    ) -> Iterator[LogEvent]:
        """The lines of every attempt so far or, with `follow`, until the job or task has ended.

        `on_idle` is called each time that the server has nothing new.
        """
        reader = LogReader(self._api, job_or_task_id, follow=follow)
        interval = PollInterval()
        while True:
            had_changes = False
            for event in reader.poll():
                had_changes = True
                yield event
            if reader.is_done:
                return
            if on_idle and not had_changes:
                on_idle()
            interval.pause(had_changes=had_changes)

    # Workers

    def workers(self, *, status: str | None = None) -> Iterator[Worker]:
        return self._api.items("/workers", Page[Worker], {"status": status})

    def worker(self, worker_id: str) -> WorkerDetail:
        return self._api.get(f"/workers/{segment(worker_id)}", WorkerDetail)

    def find_worker(self, name_or_id_prefix: str) -> WorkerDetail:
        return self.worker(pick("worker", name_or_id_prefix, list(self.workers())).id)

    def disable_worker(self, worker_id: str) -> WorkerStatus:
        """Give it no more tasks. Those that it runs go on."""
        return self._change_worker(worker_id, "disable")

    def enable_worker(self, worker_id: str) -> WorkerStatus:
        return self._change_worker(worker_id, "enable")

    def release_worker(self, worker_id: str) -> WorkerStatus:
        """End its quarantines."""
        return self._change_worker(worker_id, "release")

    def revoke_worker(self, worker_id: str) -> None:
        """Void its credential. Its link closes, and its tasks go to other workers."""
        self._api.send("POST", f"/workers/{segment(worker_id)}/revoke")

    def remove_worker(self, worker_id: str) -> None:
        self._api.send("DELETE", f"/workers/{segment(worker_id)}")

    def _change_worker(self, worker_id: str, action: str) -> WorkerStatus:
        answer = self._api.send("POST", f"/workers/{segment(worker_id)}/{action}")
        return self._api.decode(answer, WorkerChanged).status

    # Tokens

    def create_token(
        self, role: str, *, name: str = "", expires_in_seconds: int | None = None
    ) -> NewToken:
        name = name.encode(errors="replace").decode()
        request = {"role": role, "name": name, "expires_in_seconds": expires_in_seconds}
        answer = self._api.send("POST", "/tokens", body=encode(request))
        return self._api.decode(answer, NewToken)

    def tokens(self) -> list[Token]:
        return self._api.get("/tokens", list[Token])

    def find_token(self, name_or_id_prefix: str) -> Token:
        return pick("token", name_or_id_prefix, self.tokens())

    def revoke_token(self, token_id: str) -> None:
        self._api.send("DELETE", f"/tokens/{segment(token_id)}")


def _texts(texts: Iterable[str]) -> list[str]:
    """A bare string is one text, and not one for each of its letters."""
    return [texts] if isinstance(texts, str) else list(texts)


def _submission(template: Template, parameters: Parameters | None) -> bytes:
    body = template.submission_body(parameters or {})
    for file in (body, *body.environments):  # a file's name need not be valid text
        file.source = file.source.encode(errors="replace").decode()
    return encode(body)
