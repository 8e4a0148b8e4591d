"""Who is looking at a page, and whether a form really comes from one of ours."""

import hashlib
import hmac
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from starlette.datastructures import FormData

from sqi.errors import BadRequestError, ForbiddenError, UnauthenticatedError
from sqi.model.states import Role
from sqi.protocol import api
from sqi.server.http.bodies import MAX_JSON_BYTES, read_body
from sqi.server.http.requests import BackendDep, address_of
from sqi.server.security.auth import permissions_of, require_permission
from sqi.server.service import sign_ins
from sqi.store.tokens import TokenRecord


@dataclass(frozen=True)
class WebUser:
    token: TokenRecord
    csrf: str = ""  # empty for a bearer token, which no browser sends by itself

    def may(self, permission: str) -> bool:
        return permission in permissions_of(self.token)

    def may_change(self, job: api.Job) -> bool:
        is_own = self.token.role == Role.ADMIN or job.owner == self.token.name
        return is_own and self.may("jobs.write")

    def require(self, permission: str) -> TokenRecord:
        require_permission(self.token, permission)
        return self.token


def cookie_name(request: Request) -> str:
    # Cookies ignore ports, and one machine may serve two farms.
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"sqi_{port}" if port.isascii() and port.isdigit() else "sqi"


async def _identify(request: Request, backend: BackendDep) -> WebUser:
    # Another scheme is meant for a proxy in front of the farm, and browsers repeat it unasked.
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        user = WebUser(backend.tokens.identify(secret.strip(), address_of(request)))
    elif secret := request.cookies.get(cookie_name(request), ""):
        csrf = hashlib.sha256(f"csrf {secret}".encode()).hexdigest()
        user = WebUser(await sign_ins.identify(backend, secret), csrf)
    else:
        raise UnauthenticatedError("sign in first")
    user.require("jobs.read")
    request.state.user = user
    return user


CurrentUser = Annotated[WebUser, Depends(_identify)]


def uses_tls(request: Request) -> bool:
    return "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))


def _comes_from_another_site(request: Request) -> bool:
    if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        return True
    if (origin := request.headers.get("origin")) is None:
        return False  # not a browser
    scheme, _, host = origin.partition("://")
    return host != request.headers.get("host") or (uses_tls(request) and scheme != "https")


async def read_form(request: Request) -> FormData:
    if _comes_from_another_site(request):
        raise ForbiddenError(
            "this form was sent from another site; use the farm's own page. A proxy in front of "
            "the farm must pass the Host header on unchanged"
        )
    body = (await read_body(request, MAX_JSON_BYTES)).decode(errors="replace")
    try:
        return FormData([*parse_qsl(body, keep_blank_values=True, max_num_fields=5000)])
    except ValueError:
        raise BadRequestError("the form has too many fields") from None


class Form:
    def __init__(self, data: FormData) -> None:
        self._data = data

    def text(self, name: str) -> str:
        return str(self._data.get(name, "")).strip()

    def texts(self, name: str) -> list[str]:
        return [str(value) for value in self._data.getlist(name)]

    def starting_with(self, prefix: str) -> dict[str, str]:
        named = ((key, value) for key, value in self._data.items() if key.startswith(prefix))
        return {key.removeprefix(prefix): str(value).replace("\r\n", "\n") for key, value in named}

    def number(self, name: str, least: int, default: int | None = None) -> int:
        try:
            number = int(self.text(name)) if self.text(name) else default
        except ValueError:
            number = None
        if number is None or not least <= number <= api.LARGEST_INTEGER:
            raise BadRequestError(
                f"{name.replace('_', ' ')}: write a whole number, {least} or more"
            )
        return number


async def _read_own_form(request: Request, user: CurrentUser) -> Form:
    form = Form(await read_form(request))
    if user.csrf and not hmac.compare_digest(form.text("csrf").encode(), user.csrf.encode()):
        raise ForbiddenError("this form is out of date; reload the page")
    return form


PostedForm = Annotated[Form, Depends(_read_own_form)]


def local_path(target: str) -> str:
    """Where to go after signing in. Never another site."""
    is_plain = target.startswith("/") and target.isprintable() and "\\" not in target
    return target if is_plain and not target.startswith("//") else "/"
