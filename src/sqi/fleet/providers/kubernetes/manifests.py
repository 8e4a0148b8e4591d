"""The Job and the Secret of a launch."""

import copy
import math
import re
from collections.abc import Mapping

from sqi.documents.values import seconds_in
from sqi.fleet.providers.base import WorkerSize
from sqi.fleet.providers.kubernetes.pod_template import WORKER_ANNOTATION, Manifest, PodTemplate
from sqi.fleet.providers.programs import TOKEN_VARIABLE

FLEET_LABEL = "sqi-farm/fleet"
KEEP_FINISHED_S = 3600  # the controller removes a finished Job at once, if it is running

_TIME_LIMIT = "SQI_WORKER_TIME_LIMIT"
_VISIBLE_GPUS = "NVIDIA_VISIBLE_DEVICES"
_GPU_RESOURCE = re.compile(r"[^/]+/gpu(\.shared)?|nvidia\.com/mig-.+|gpu\.intel\.com/(i915|xe)")


def fleet_label(prefix_or_name: str) -> str:
    return prefix_or_name.rpartition("-")[0]


def make_job(
    template: PodTemplate, size: WorkerSize, name: str, variables: Mapping[str, str]
) -> Manifest:
    spec = copy.deepcopy(template.spec)
    spec |= {"restartPolicy": "Never", "enableServiceLinks": False}
    spec.setdefault("automountServiceAccountToken", False)
    worker = spec["containers"][template.worker_index]
    if not worker.get("command") and not worker.get("args"):
        worker["command"] = ["sqi-worker", "start"]
    worker["terminationMessagePolicy"] = "FallbackToLogsOnError"
    _set_size(worker, size)
    _set_variables(worker, name, _within_deadline(variables, spec.get("activeDeadlineSeconds")))
    for container in spec["containers"] + spec.get("initContainers", []):
        _hide_other_gpus(container)
    labels = template.labels | {FLEET_LABEL: fleet_label(name)}
    annotations = template.annotations | {WORKER_ANNOTATION: worker["name"]}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": KEEP_FINISHED_S,
            "template": {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec},
        },
    }


def make_secret(name: str, job_uid: str, join_token: str) -> Manifest:
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job_uid}
    labels = {FLEET_LABEL: fleet_label(name)}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": labels, "ownerReferences": [owner]},
        "immutable": True,
        "stringData": {"join-token": join_token},
    }


def _set_size(worker: Manifest, size: WorkerSize) -> None:
    amounts = {}
    if size.cpus:
        amounts["cpu"] = str(size.cpus)
    if size.memory_mb:
        amounts["memory"] = f"{size.memory_mb}Mi"
    if size.gpus:
        amounts[next(iter(_gpu_limits(worker)), "nvidia.com/gpu")] = str(size.gpus)
    for key in ("requests", "limits") if amounts else ():
        worker.setdefault("resources", {}).setdefault(key, {}).update(amounts)


def _gpu_limits(container: Manifest) -> dict[str, str]:
    limits = container.get("resources", {}).get("limits", {})
    return {name: str(count) for name, count in limits.items() if _GPU_RESOURCE.fullmatch(name)}


def _within_deadline(variables: Mapping[str, str], deadline_s: int | None) -> Mapping[str, str]:
    if deadline_s and deadline_s < (seconds_in(variables.get(_TIME_LIMIT, "")) or math.inf):
        return {**variables, _TIME_LIMIT: f"{deadline_s}s"}
    return variables


def _set_variables(worker: Manifest, name: str, variables: Mapping[str, str]) -> None:
    """Ours come first, so that the template's can refer to them."""
    # Kubernetes expands $(NAME) in a value, and reads $$ as $.
    ours = [{"name": key, "value": it.replace("$", "$$")} for key, it in variables.items()]
    theirs = [
        it for it in worker.get("env", []) if it.get("name") not in (*variables, TOKEN_VARIABLE)
    ]
    token = {
        "name": TOKEN_VARIABLE,
        "valueFrom": {"secretKeyRef": {"name": name, "key": "join-token"}},
    }
    worker["env"] = [*ours, *theirs, token]


def _hide_other_gpus(container: Manifest) -> None:
    """NVIDIA's runtime shows those that this variable names, and many images set it to `all`.

    For a container that has asked for GPUs, the device plugin sets it.
    """
    container["env"] = [it for it in container.get("env", []) if it.get("name") != _VISIBLE_GPUS]
    has_claims = container.get("resources", {}).get("claims")
    if not has_claims and set(_gpu_limits(container).values()) <= {"0"}:
        container["env"].append({"name": _VISIBLE_GPUS, "value": "void"})
