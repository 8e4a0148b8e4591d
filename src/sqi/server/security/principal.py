"""Who is calling, and the one check of what they may do."""

from dataclasses import dataclass, field
from enum import StrEnum

from sqi.errors import ForbiddenError
from sqi.model.queue_rules import Person
from sqi.model.states import Role


class Permission(StrEnum):
    """`GET /auth/me` lists these, and existing clients look for them by value."""

    READ_JOBS = "jobs.read"
    READ_ALL_JOBS = "jobs.read.all"
    READ_WORKERS = "workers.read"
    READ_SETTINGS = "infra.read"
    READ_PRODUCTS = "products.read"
    WRITE_JOBS = "jobs.write"
    STEER_JOBS = "jobs.steer"  # anybody's, and past the rules of queues
    SUBMIT_AS = "jobs.submit_as"
    MANAGE_WORKERS = "workers.manage"
    RUN_FLEETS = "fleets.run"  # and so have join tokens made
    MANAGE_SETTINGS = "infra.manage"
    MANAGE_PRODUCTS = "products.manage"
    MANAGE_TOKENS = "tokens.manage"
    READ_DIAGNOSTICS = "diagnostics.read"
    JOIN = "workers.join"
    REPORT_ATTEMPTS = "attempts.report"


_READ = (
    Permission.READ_JOBS,
    Permission.READ_ALL_JOBS,
    Permission.READ_WORKERS,
    Permission.READ_SETTINGS,
    Permission.READ_PRODUCTS,
)
_BY_ROLE = {
    Role.VIEWER: _READ,
    Role.SUBMITTER: (*_READ, Permission.WRITE_JOBS),
    Role.WRANGLER: (
        *_READ,
        Permission.WRITE_JOBS,
        Permission.STEER_JOBS,
        Permission.MANAGE_WORKERS,
    ),
    Role.ADMIN: tuple(it for it in Permission if it is not Permission.REPORT_ATTEMPTS),
    Role.WORKER: (Permission.JOIN,),
    Role.FLEET: (*_READ, Permission.RUN_FLEETS),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Principal:
    id: str  # of its token; a worker's credential has the worker's id
    name: str  # owns the jobs that it submits
    role: Role
    is_worker: bool = False  # an enrolled one, as opposed to the holder of a join token
    token_hash: str = field(repr=False)

    @property
    def permissions(self) -> tuple[Permission, ...]:
        return (Permission.REPORT_ATTEMPTS,) if self.is_worker else _BY_ROLE[self.role]

    @property
    def steers(self) -> bool:
        return Permission.STEER_JOBS in self.permissions

    @property
    def person(self) -> Person:
        # An admin's change pins nothing, since owners could always follow it with their own.
        return Person(self.name, steers=self.steers, pins_priority=self.role is Role.WRANGLER)


def authorize(caller: Principal, permission: Permission, *, owner: str | None = None) -> None:
    """Raises ForbiddenError. `owner` is that of the job which the request would change."""
    if permission not in caller.permissions:
        roles = " or ".join(role for role, granted in _BY_ROLE.items() if permission in granted)
        has = "a worker's credential" if caller.is_worker else f"a token of role {caller.role}"
        needs = f"a token of role {roles}" if roles else "a worker's own credential"
        raise ForbiddenError(f"this needs {needs} ({permission}), but the request has {has}")
    if owner not in (None, caller.name) and not caller.steers:
        raise ForbiddenError(
            f"this job is {owner}'s; only they, a wrangler or an admin can change it"
        )


def is_authorized(caller: Principal, permission: Permission, *, owner: str | None = None) -> bool:
    """For a page, which shows only the controls that would work."""
    try:
        authorize(caller, permission, owner=owner)
    except ForbiddenError:
        return False
    return True
