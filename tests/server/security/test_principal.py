import asyncio
import re
from importlib import resources

import pytest

from sqi.errors import ForbiddenError
from sqi.model.states import Role
from sqi.protocol.api import RequeueRequest
from sqi.server.security.principal import Permission, Principal, authorize, is_authorized
from sqi.server.service.steering import requeue
from sqi.server.service.submitting import products, submit
from sqi.server.service.submitting.submission import Submission


def principal(role, **more):
    return Principal(id="id", name="ann", role=role, token_hash="", **more)


@pytest.mark.parametrize(
    ("role", "owner", "expected"),
    [
        (Role.VIEWER, "ann", False),
        (Role.SUBMITTER, "ann", True),
        (Role.SUBMITTER, "bob", False),
        (Role.WRANGLER, "bob", True),
        (Role.ADMIN, "bob", True),
    ],
)
def test_a_job_is_changed_by_its_owner_a_wrangler_or_an_admin(role, owner, expected):
    assert is_authorized(principal(role), Permission.WRITE_JOBS, owner=owner) is expected


def test_a_workers_credential_only_reports():
    worker = principal(Role.WORKER, is_worker=True)
    assert [it for it in Permission if is_authorized(worker, it)] == [Permission.REPORT_ATTEMPTS]
    with pytest.raises(ForbiddenError, match="needs a worker's own credential"):
        authorize(principal(Role.ADMIN), Permission.REPORT_ATTEMPTS)


class OnlyKnowsTheOwner:
    """Any other use of this backend is an AttributeError."""

    async def view_job(self, job_id, view):
        return "bob"


@pytest.mark.parametrize(
    "request_of",
    [
        lambda *who: submit.submit_job(*who, Submission(owner="bob")),
        lambda *who: products.submit_product(*who, "absent", Submission(owner="bob")),
        lambda *who: requeue.requeue(*who, "job", RequeueRequest(frames="no frames")),
    ],
    ids=["submit", "product", "requeue"],
)
def test_a_refusal_comes_before_any_work(request_of):
    with pytest.raises(ForbiddenError):
        asyncio.run(request_of(OnlyKnowsTheOwner(), principal(Role.SUBMITTER)))


@pytest.mark.parametrize("package", ["sqi.server.api", "sqi.server.web"])
def test_routes_only_pass_the_backend_on_to_the_service(package):
    """The import contracts cannot see this way round the service layer."""
    files = [it for it in resources.files(package).iterdir() if it.name.endswith(".py")]
    assert files
    assert [it.name for it in files if re.search(r"backend\.\w", it.read_text("utf-8"))] == []
