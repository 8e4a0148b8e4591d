"""Who is looking at a page, and what they may do."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from sqi.errors import UnauthenticatedError
from sqi.model.queue_rules import may_enter
from sqi.protocol import api
from sqi.protocol.catalog import Queue
from sqi.server.http.requests import BackendDep, address_of, bearer_token, work_for
from sqi.server.security.principal import Permission, Principal, authorize, is_authorized
from sqi.server.service import sign_ins, tokens

_WHO_MAY: dict[str, str] = {
    Permission.WRITE_JOBS: "a submitter",
    Permission.MANAGE_WORKERS: "a wrangler or an admin",
}


@dataclass(frozen=True)
class WebUser:
    principal: Principal
    csrf: str = ""  # empty for a bearer token, which no browser sends by itself

    def may(self, permission: str) -> bool:
        return is_authorized(self.principal, Permission(permission))

    def why_not(self, permission: str, job: api.Job | None = None) -> str:
        """Why a control is of no use to this user; empty if it is."""
        if not self.may(permission):
            role = _WHO_MAY.get(permission, "an admin")
            return f"Only {role} can do this, and you are signed in as a {self.principal.role}."
        if job and not self.may_change(job):
            return f"This job is {job.owner}'s. Only they, a wrangler or an admin can change it."
        return ""

    def why_not_prioritize(self, job: api.Job) -> str:
        if job.priority_set_by and not self.principal.steers:
            return f"{job.priority_set_by} has set it. Only a wrangler or an admin can change it."
        return ""

    def why_not_use(self, queue: Queue | None) -> str:
        if queue and not may_enter(queue.allowed_submitters or (), self.principal.person):
            return f"The queue {queue.name} is not open to you. Choose another, or ask an admin."
        return ""

    def may_change(self, job: api.Job) -> bool:
        return is_authorized(self.principal, Permission.WRITE_JOBS, owner=job.owner)


def cookie_name(request: Request) -> str:
    # Cookies ignore ports, and one machine may serve two farms.
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"sqi_{port}" if port.isascii() and port.isdigit() else "sqi"


async def identify(request: Request, backend: BackendDep) -> WebUser:
    if (secret := bearer_token(request)) is not None:
        user = WebUser(tokens.identify(backend, secret, address_of(request)))
    elif secret := request.cookies.get(cookie_name(request), ""):
        csrf = hashlib.sha256(f"csrf {secret}".encode()).hexdigest()
        user = WebUser(await sign_ins.identify(backend, secret), csrf)
    else:
        raise UnauthenticatedError("this browser has been signed out")
    authorize(user.principal, Permission.READ_JOBS)
    work_for(request, user.principal)
    request.state.user = user
    return user


CurrentUser = Annotated[WebUser, Depends(identify)]


def allowed_to(permission: Permission) -> Callable[[WebUser], Awaitable[Principal]]:
    async def check(user: CurrentUser) -> Principal:
        authorize(user.principal, permission)
        return user.principal

    return check


JobWriter = Annotated[Principal, Depends(allowed_to(Permission.WRITE_JOBS))]


def uses_tls(request: Request) -> bool:
    return "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
