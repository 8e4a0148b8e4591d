"""The client's methods that change jobs."""

from collections.abc import Iterable
from typing import Unpack

from sqi.client.job_inputs import (
    SCENE_TIMEOUT_S,
    OptionValues,
    Parameters,
    option_fields,
    texts,
    with_absolute_paths,
)
from sqi.client.jobs import JobCalls
from sqi.client.submitting import checked_key
from sqi.client.transport import encode, segment
from sqi.model.job_options import JobPatch
from sqi.protocol.api import (
    FramesSkipped,
    JobDetail,
    JobRetried,
    RequeuePreview,
    RequeueRequest,
    SkipRequest,
)


class SteeringCalls(JobCalls):
    def edit_job(
        self,
        job_id: str,
        parameters: Parameters | None = None,
        *,
        name: str | None = None,
        queue: str | None = None,
        add_frames: str | None = None,
        unset: Iterable[str] = (),
        **options: Unpack[OptionValues],
    ) -> JobDetail:
        """Change what is given, all or nothing. Tasks that run go on with their old values.

        `queue` is a name or an id in the job's farm. `unset` names options that go back to their
        defaults.
        """
        patch = self._patch_of(job_id, parameters, name, queue, add_frames, unset, options)
        return self._patch_job(job_id, patch)

    def resubmit_job(
        self,
        job_id: str,
        parameters: Parameters | None = None,
        *,
        name: str | None = None,
        queue: str | None = None,
        add_frames: str | None = None,
        unset: Iterable[str] = (),
        paused: bool = False,
        idempotency_key: str | None = None,
        **options: Unpack[OptionValues],
    ) -> JobDetail:
        """A new job like this one, with the changes that `edit_job` takes."""
        key = checked_key(idempotency_key)
        patch = self._patch_of(job_id, parameters, name, queue, add_frames, unset, options)
        body = encode({**patch.to_fields(), "paused": paused})
        path = f"/jobs/{segment(job_id)}/resubmit"
        answer = self._api.post_once(
            path, {}, body, "application/json", key, timeout_s=SCENE_TIMEOUT_S
        )
        return self._api.decode(answer, JobDetail)

    def cancel_job(self, job_id: str) -> None:
        self._api.send("POST", f"/jobs/{segment(job_id)}/cancel")

    def retry_job(self, job_id: str) -> int:
        """Queue the failed and canceled tasks again, and return how many they are."""
        answer = self._api.send("POST", f"/jobs/{segment(job_id)}/retry")
        return self._api.decode(answer, JobRetried).retried

    def requeue_job(self, job_id: str, frames: str, *, step: str | None = None) -> int:
        """Run the tasks of frames such as "12,40-45" again, and those that depend on them.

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

    def skip_frames(self, job_id: str, frames: str, *, step: str | None = None) -> int:
        """Give up frames such as "12,40-45". They stop if they run, and count as done.

        Returns how many were skipped, counted in each step. Those that are done do not count.
        """
        body = encode(SkipRequest(frames=frames, step=step))
        answer = self._api.send("POST", f"/jobs/{segment(job_id)}/skip", body=body)
        return self._api.decode(answer, FramesSkipped).skipped

    def pause_job(self, job_id: str) -> JobDetail:
        """Start no more of its tasks. Those that run go on."""
        return self._patch_job(job_id, JobPatch(paused=True))

    def resume_job(self, job_id: str) -> JobDetail:
        """This also approves a job that holds after its scout frames."""
        return self._patch_job(job_id, JobPatch(paused=False))

    def set_job_priority(self, job_id: str, priority: int) -> JobDetail:
        return self._patch_job(job_id, JobPatch(options={"priority": priority}))

    def _patch_of(
        self,
        job_id: str,
        parameters: Parameters | None,
        name: str | None,
        queue: str | None,
        add_frames: str | None,
        unset: Iterable[str],
        options: OptionValues,
    ) -> JobPatch:
        values = with_absolute_paths(self.job_parameters(job_id), parameters) if parameters else {}
        return JobPatch(
            options=option_fields(options),
            unset=tuple(texts(unset)),
            name=name,
            queue_id=queue,
            parameters=values,
            add_frames=add_frames,
        )

    def _patch_job(self, job_id: str, patch: JobPatch) -> JobDetail:
        timeout_s = SCENE_TIMEOUT_S if patch.parameters or patch.add_frames else None
        body = encode(patch.to_fields())
        answer = self._api.send("PATCH", f"/jobs/{segment(job_id)}", body=body, timeout_s=timeout_s)
        return self._api.decode(answer, JobDetail)

    def delete_job(self, job_id: str) -> None:
        self._api.send("DELETE", f"/jobs/{segment(job_id)}")
