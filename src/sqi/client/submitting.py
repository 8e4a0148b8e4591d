"""The client's methods that take a template."""

import re
import uuid
from collections.abc import Callable, Iterable

from sqi.client.calls import Calls
from sqi.client.job_inputs import Parameters, texts
from sqi.client.template import Template
from sqi.client.transport import Query, encode
from sqi.errors import InputError
from sqi.model.job_options import JobOptions
from sqi.protocol.api import LONGEST_NAME, SUBMISSION_TYPE, Explanation, JobDetail


class SubmittingCalls(Calls):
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
        depends_on_frames: Iterable[str] = (),
        timeout_seconds: int | None = None,
        stall_timeout_seconds: int | None = None,
        scout: int | None = None,
        hold: bool = False,
        max_workers: int | None = None,
        tasks_per_worker: int | str | None = None,
        exclude: Iterable[str] = (),
        only: Iterable[str] = (),
        paused: bool = False,
        fail_on: Iterable[str] = (),
        retry_on: Iterable[str] = (),
        idempotency_key: str | None = None,
        upload: bool = False,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> JobDetail:
        """Makes one job, however often the request has to be sent. So do calls that share a key.

        `farm` and `queue` are names or ids. With `upload` the job's files travel with it, and
        `on_progress` gets the bytes done and their total, from several threads.
        """
        key = checked_key(idempotency_key)
        options = JobOptions.from_fields(
            {
                "depends_on": texts(depends_on),
                "priority": priority,
                "project": project,
                "max_attempts": max_attempts,
                "retry_delay_seconds": retry_delay_seconds,
                "failure_limit": failure_limit,
                "depends_on_frames": texts(depends_on_frames),
                "timeout_seconds": timeout_seconds,
                "stall_timeout_seconds": stall_timeout_seconds,
                "scout": scout,
                "hold": hold,
                "max_workers": max_workers,
                "tasks_per_worker": tasks_per_worker,
                "exclude": texts(exclude),
                "only": texts(only),
            }
        )
        is_paused = paused or any(file.is_paused for file in template.value_files)
        query: Query = {
            "name": name,
            "farm_id": farm,
            "queue_id": queue,
            "owner": owner,
            "fail_on": texts(fail_on),
            "retry_on": texts(retry_on),
            "paused": "true" if is_paused else None,
            **options.given_fields(),
        }
        sent = None
        if upload:
            from sqi.client.files.uploading import upload_files

            sent, parameters = upload_files(
                self._api,
                template,
                template.values_to_send(parameters or {}),
                options,
                check_job=lambda values: self.check(template, values, farm=farm, queue=queue),
                on_progress=on_progress or (lambda *_: None),
            )
            query = {**query, "snapshot_id": sent.snapshot_id}
        body = _submission(template, parameters)
        answer = self._api.post_once("/jobs", query, body, SUBMISSION_TYPE, key)
        job = self._api.decode(answer, JobDetail)
        job.upload = sent or job.upload
        return job

    def check(
        self,
        template: Template,
        parameters: Parameters | None = None,
        *,
        farm: str | None = None,
        queue: str | None = None,
        exclude: Iterable[str] = (),
        only: Iterable[str] = (),
    ) -> Explanation:
        """How the farm's workers fit each step. Nothing is stored."""
        query: Query = {
            "farm_id": farm,
            "queue_id": queue,
            "exclude": texts(exclude),
            "only": texts(only),
        }
        body = _submission(template, parameters)
        answer = self._api.send("POST", "/jobs/check", query, body, SUBMISSION_TYPE)
        return self._api.decode(answer, Explanation)


def checked_key(idempotency_key: str | None) -> str:
    """The caller's key, or a new one."""
    key = str(uuid.uuid4()) if idempotency_key is None else idempotency_key
    if not re.fullmatch(r"[!-~]+", key) or len(key) > LONGEST_NAME:
        raise InputError(
            f"the idempotency key {key!r} is not valid. Use 1 to {LONGEST_NAME} ASCII "
            "letters, digits or punctuation marks."
        )
    return key


def _submission(template: Template, parameters: Parameters | None) -> bytes:
    body = template.submission_body(parameters or {})
    for file in (body, *body.environments):  # a file's name need not be valid text
        file.source = file.source.encode(errors="replace").decode()
    return encode(body)
