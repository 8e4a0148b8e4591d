"""One Job for each launch, found again by its label."""

import hashlib
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple
from http import HTTPStatus

from sqi.fleet.providers.base import Launch, ProviderError, WorkerSize
from sqi.fleet.providers.kubernetes.api import Api, RefusalError, Request
from sqi.fleet.providers.kubernetes.manifests import (
    FLEET_LABEL,
    fleet_label,
    make_job,
    make_secret,
)
from sqi.fleet.providers.kubernetes.pod_template import PodTemplate
from sqi.fleet.providers.kubernetes.states import (
    Event,
    Listing,
    Resource,
    needs_events,
    read_launches,
)
from sqi.fleet.providers.programs import as_words
from sqi.model.fleets.names import launch_number

_JOBS = "/apis/batch/v1/namespaces/{namespace}/jobs"
_PODS = "/api/v1/namespaces/{namespace}/pods"
_SECRETS = "/api/v1/namespaces/{namespace}/secrets"
_EVENTS = "/api/v1/namespaces/{namespace}/events"
# The scheduler's warnings are many, and the Pod itself repeats the latest.
_WARNINGS = {"fieldSelector": "type=Warning,reason!=FailedScheduling"}
_STRICT = {"fieldValidation": "Strict"}  # or a misspelt key of the template would be dropped


class KubernetesProvider:
    title = "Kubernetes"
    timeout_s = 30.0

    def __init__(
        self, template: PodTemplate, size: WorkerSize, *, namespace: str, context: str
    ) -> None:
        self._template, self._size = template, size
        self._api = Api(namespace, context)
        settings = json.dumps([namespace, context, astuple(template)], sort_keys=True)
        self.fingerprint = hashlib.sha256(settings.encode()).hexdigest()

    def list_launches(self, prefix: str) -> list[Launch]:
        deadline = time.monotonic() + self.timeout_s
        answer = self._api.send(Request("GET", _PODS, _labelled(prefix)), deadline)
        pods = answer.read(Listing[Resource]).items
        jobs = self._list_jobs(_labelled(prefix), deadline)
        events = []
        if needs_events(jobs, pods):
            request = Request("GET", _EVENTS, _WARNINGS)
            events = self._api.send(request, deadline).read(Listing[Event]).items
        launches = read_launches(jobs, pods, events, answer.at)
        # A copy that somebody has made of a Job has its label too.
        return [it for it in launches if launch_number(prefix, it.name)]

    def start(self, name: str, variables: Mapping[str, str], join_token: str) -> None:
        """The Job comes first, so that there is never a Secret without an owner."""
        deadline = time.monotonic() + self.timeout_s
        job = make_job(self._template, self._size, name, variables)
        answer = self._api.send(Request("POST", _JOBS, _STRICT, job), deadline)
        uid = answer.read(Resource).metadata.uid
        try:
            secret = make_secret(name, uid, join_token)
            self._api.send(Request("POST", _SECRETS, {}, secret), deadline)
        except ProviderError as error:
            with suppress(ProviderError):  # it will be listed as failed, and be removed then
                self._delete_job(name, uid, deadline)
            raise ProviderError(as_words(str(error), join_token)) from None

    def stop(self, launch: Launch) -> None:
        deadline = time.monotonic() + self.timeout_s
        if launch.id:
            self._delete_job(launch.name, launch.id, deadline)
            return
        query = _labelled(launch.name) | {"fieldSelector": f"metadata.name={launch.name}"}
        for job in self._list_jobs(query, deadline):
            self._delete_job(launch.name, job.metadata.uid, deadline)

    def _list_jobs(self, query: dict[str, str], deadline: float) -> list[Resource]:
        return self._api.send(Request("GET", _JOBS, query), deadline).read(Listing[Resource]).items

    def _delete_job(self, name: str, uid: str, deadline: float) -> None:
        # Unless told, the API leaves a Job's Pod running and its Secret behind.
        options = {"propagationPolicy": "Background", "preconditions": {"uid": uid}}
        try:
            self._api.send(Request("DELETE", f"{_JOBS}/{name}", {}, options), deadline)
        except RefusalError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise


def _labelled(prefix_or_name: str) -> dict[str, str]:
    return {"labelSelector": f"{FLEET_LABEL}={fleet_label(prefix_or_name)}"}
