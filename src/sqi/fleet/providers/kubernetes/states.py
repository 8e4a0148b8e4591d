"""What a Job, its Pod and their events say of a launch.

The structures name only the fields that are read, so that decoding skips the rest of a listing.
"""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from msgspec import Struct, field

from sqi.fleet.providers.base import Launch, LaunchState
from sqi.fleet.providers.kubernetes.pod_template import WORKER_ANNOTATION
from sqi.fleet.providers.programs import as_words

# The Secret follows its Job within one call of `start`, and the kubelet then tries again.
CONFIGURATION_WAIT = timedelta(seconds=60)
# A volume may have to be made first, or be taken from another node.
SET_UP_WAIT = timedelta(minutes=5)
# A Pod that outlives its grace period by this much is on a node that has gone silent.
DELETION_WAIT = timedelta(minutes=5)

_HOPELESS = {
    "CrashLoopBackOff",
    "ErrImageNeverPull",
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
}
_BEING_SET_UP = {"ContainerCreating", "PodInitializing"}
_REFUSAL = re.compile(r"is forbidden|is invalid|denied (the )?request")
_PASSING_REFUSAL = re.compile(r"exceeded quota|status unknown for quota")

Item = TypeVar("Item")
Verdict = tuple[LaunchState, str]


class _Part(Struct, frozen=True, rename="camel", gc=False):
    pass


class Reference(_Part, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""


class Annotations(_Part, frozen=True):
    worker: str = field(default="", name=WORKER_ANNOTATION)


class Metadata(_Part, frozen=True):
    name: str
    uid: str
    deletion_timestamp: datetime | None = None  # for a Pod, the end of its grace period
    owner_references: tuple[Reference, ...] = ()
    annotations: Annotations = Annotations()


class Remark(_Part, frozen=True):
    reason: str = ""
    message: str = ""

    @property
    def words(self) -> str:
        return ": ".join(filter(None, (self.reason, self.message)))


class Condition(Remark, frozen=True):
    type: str = ""
    status: str = ""


class Exit(Remark, frozen=True):
    exit_code: int = 0


class ContainerState(_Part, frozen=True):
    waiting: Remark | None = None
    running: _Part | None = None
    terminated: Exit | None = None


class Container(_Part, frozen=True):
    name: str = ""
    state: ContainerState = ContainerState()


class Status(Remark, frozen=True):
    conditions: tuple[Condition, ...] = ()
    phase: str = ""
    start_time: datetime | None = None
    container_statuses: tuple[Container, ...] = ()
    init_container_statuses: tuple[Container, ...] = ()

    def condition(self, *types: str, status: str = "True") -> Condition | None:
        return next(
            (it for it in self.conditions if it.type in types and it.status == status), None
        )


class Resource(_Part, frozen=True):
    """A Job or a Pod."""

    metadata: Metadata
    status: Status = Status()

    @property
    def owner(self) -> Reference:
        return next((it for it in self.metadata.owner_references if it.kind == "Job"), Reference())

    @property
    def worker(self) -> ContainerState:
        name = self.metadata.annotations.worker
        states = (it.state for it in self.status.container_statuses if it.name == name)
        return next(states, ContainerState())


class Event(Remark, frozen=True):
    involved_object: Reference = Reference()
    last_timestamp: datetime | None = None


class Listing(Struct, Generic[Item]):
    items: list[Item]


def needs_events(jobs: Iterable[Resource], pods: Iterable[Resource]) -> bool:
    """Only events say why a Job has no Pod, or why a Pod's volumes and network take so long."""
    without_pods = {it.metadata.uid for it in jobs if not it.status.conditions}
    for pod in pods:
        without_pods.discard(pod.owner.uid)
        if (waiting := pod.worker.waiting) and waiting.reason in _BEING_SET_UP:
            return True
    return bool(without_pods)


def read_launches(
    jobs: Iterable[Resource], pods: Iterable[Resource], events: Iterable[Event], now: datetime
) -> list[Launch]:
    """The Pods must have been listed before the Jobs, so that one without a Job has lost it."""
    in_order = sorted(events, key=lambda it: it.last_timestamp or now)
    warnings = {it.involved_object.uid: it for it in in_order}
    pods_by_job = {it.owner.uid: it for it in pods}
    launches = []
    for job in jobs:
        name, uid = job.metadata.name, job.metadata.uid
        if pod := pods_by_job.pop(uid, None):
            state, words = _judge_pod(pod, warnings.get(pod.metadata.uid), now)
        else:
            state, words = _judge_job(job, warnings.get(uid))
        launches.append(Launch(name, state, uid, words and as_words(words)))
    for pod in pods_by_job.values():
        if _holds_machine(pod, now):
            launches.append(Launch(pod.owner.name, LaunchState.STOPPING, pod.owner.uid))
    return launches


def _judge_job(job: Resource, warning: Event | None) -> Verdict:
    status = job.status
    if job.metadata.deletion_timestamp or status.condition("Complete", "SuccessCriteriaMet"):
        return LaunchState.ENDED, ""
    # A Pod that fails by itself stays, so this one was taken away. That is no fault of the fleet.
    if status.condition("Failed", "FailureTarget"):
        return LaunchState.ENDED, "its Pod was deleted"
    if suspension := status.condition("Suspended"):
        return LaunchState.PENDING, suspension.words
    if warning is None:
        return LaunchState.PENDING, ""
    is_refused = _REFUSAL.search(warning.message) and not _PASSING_REFUSAL.search(warning.message)
    return LaunchState.FAILED if is_refused else LaunchState.PENDING, warning.words


def _holds_machine(pod: Resource, now: datetime) -> bool:
    due_at = pod.metadata.deletion_timestamp
    is_overdue = due_at is not None and now - due_at > DELETION_WAIT
    return not is_overdue and pod.status.phase not in ("Succeeded", "Failed")


def _judge_pod(pod: Resource, warning: Event | None, now: datetime) -> Verdict:
    status, worker = pod.status, pod.worker
    disruption = status.condition("DisruptionTarget")
    if pod.metadata.deletion_timestamp:
        state = LaunchState.STOPPING if _holds_machine(pod, now) else LaunchState.ENDED
        return state, disruption.words if disruption else ""
    if worker.terminated or status.phase in ("Succeeded", "Failed"):
        return (LaunchState.ENDED, disruption.words) if disruption else _judge_end(pod)
    if worker.running:
        return LaunchState.RUNNING, ""
    if unscheduled := status.condition("PodScheduled", status="False"):
        return LaunchState.PENDING, unscheduled.words
    return _judge_start(pod, warning, now)


def _judge_end(pod: Resource) -> Verdict:
    """By the worker's container, since another may keep the Pod running."""
    status = pod.status
    if status.reason:  # the kubelet's own doing: it refused the Pod, or ended it
        is_time_limit = status.reason == "DeadlineExceeded" and _has_run(pod.worker)
        return LaunchState.ENDED if is_time_limit else LaunchState.FAILED, status.words
    if end := pod.worker.terminated:
        return (
            (LaunchState.FAILED, _describe_exit(end)) if end.exit_code else (LaunchState.ENDED, "")
        )
    for container in status.init_container_statuses:
        if (end := container.state.terminated) and end.exit_code:
            return LaunchState.FAILED, f"container {container.name}: {_describe_exit(end)}"
    if status.phase == "Succeeded":
        return LaunchState.ENDED, ""
    return LaunchState.FAILED, status.message or "its Pod has failed"


def _has_run(worker: ContainerState) -> bool:
    end = worker.terminated
    return bool(worker.running or (end and end.reason != "ContainerStatusUnknown"))


def _describe_exit(end: Exit) -> str:
    return f"{end.reason or 'Error'}, exit code {end.exit_code}: {end.message}".removesuffix(": ")


def _judge_start(pod: Resource, warning: Event | None, now: datetime) -> Verdict:
    status = pod.status
    accepted_at = status.start_time or now
    containers = (*status.init_container_statuses, *status.container_statuses)
    waits = [it.state.waiting for it in containers if it.state.waiting]
    for wait in waits:
        if wait.reason.endswith("Error") or wait.reason in _HOPELESS:
            has_failed = wait.reason in _HOPELESS or now - accepted_at > CONFIGURATION_WAIT
            return LaunchState.FAILED if has_failed else LaunchState.PENDING, wait.words
    if warning:
        has_failed = (warning.last_timestamp or accepted_at) - accepted_at > SET_UP_WAIT
        return LaunchState.FAILED if has_failed else LaunchState.PENDING, warning.words
    return LaunchState.PENDING, waits[0].words if waits else ""
