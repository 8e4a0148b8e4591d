"""A connection to a farm, with one method for each thing that a user can ask of it."""

import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self
from urllib.parse import urlencode

from sqi.client.catalog import Catalog, Queues
from sqi.client.endpoint import find_endpoint
from sqi.client.files.calls import FileCalls
from sqi.client.fleets import FleetCalls
from sqi.client.notifications import NotificationCalls
from sqi.client.steering import SteeringCalls
from sqi.client.submitting import SubmittingCalls
from sqi.client.tasks import TaskCalls
from sqi.client.tokens import TokenCalls
from sqi.client.transport import Transport, segment
from sqi.client.usage import UsageCalls
from sqi.client.workers import WorkerCalls
from sqi.connect import pinning
from sqi.errors import InputError, UnavailableError
from sqi.protocol import catalog
from sqi.protocol.api import MAX_PAGE_ITEMS, HistoryEntry, Page, Principal, SignInLink, Version
from sqi.protocol.joining import FarmAddress


class Client(
    SubmittingCalls,
    SteeringCalls,
    FileCalls,
    TaskCalls,
    WorkerCalls,
    FleetCalls,
    TokenCalls,
    UsageCalls,
    NotificationCalls,
):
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

    def history(
        self,
        job_id: str | None = None,
        *,
        subject_kind: str | None = None,
        subject_id: str | None = None,
        subject: str | None = None,
        actor: str | None = None,
        by_farm: bool | None = None,
        limit: int | None = None,
    ) -> Iterator[HistoryEntry]:
        """Who did what, newest first: to one job, to what the filters name, or to anything.

        `subject` is a name or the start of an id, also of something that has been deleted.
        """
        path = "/history" if job_id is None else f"/jobs/{segment(job_id)}/history"
        query: dict[str, str | int | None] = {
            "subject_kind": subject_kind,
            "subject_id": subject_id,
            "subject": subject,
            "actor": actor,
            "by_farm": by_farm,
            "sort_dir": "desc",
        }
        left = sys.maxsize if limit is None else limit
        while left > 0:
            query["limit"] = min(left, MAX_PAGE_ITEMS)
            page = self._api.get(path, Page[HistoryEntry], query)
            yield from page.items
            if not page.items or len(page.items) >= page.total:
                return
            left -= len(page.items)
            query["before_id"] = page.items[-1].id  # an offset would slip as entries arrive
