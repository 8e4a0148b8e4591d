"""Reading a posted form, once it is known to come from one of our own pages."""

import hmac
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from starlette.datastructures import FormData

from sqi.errors import BadRequestError, ForbiddenError
from sqi.protocol import api
from sqi.server.http.bodies import MAX_JSON_BYTES, read_body
from sqi.server.web.field_errors import FieldError
from sqi.server.web.users import CurrentUser, uses_tls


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

    @property
    def is_unconfirmed(self) -> bool:
        """The user has not yet been told what this would destroy. Answer with a `question`."""
        return self.text("confirmed") == "no"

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
            most = f"up to {api.LARGEST_INTEGER:,}" if number and number > least else "or more"
            raise FieldError({name: f"write a whole number, {least} {most}"})
        return number


async def _read_own_form(request: Request, user: CurrentUser) -> Form:
    form = Form(await read_form(request))
    if user.csrf and not hmac.compare_digest(form.text("csrf").encode(), user.csrf.encode()):
        raise ForbiddenError("this form is out of date; reload the page")
    return form


PostedForm = Annotated[Form, Depends(_read_own_form)]
