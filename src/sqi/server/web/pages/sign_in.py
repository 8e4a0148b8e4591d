"""Signing in with a token or a one-time link, and out again."""

from http import HTTPStatus

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from sqi.errors import ForbiddenError, UnauthenticatedError
from sqi.server.http.problems import describe_error
from sqi.server.http.requests import BackendDep, address_of
from sqi.server.service import sign_ins, tokens
from sqi.server.web.field_errors import FieldError
from sqi.server.web.forms import Form, PostedForm, read_form
from sqi.server.web.rendering import is_from_script, notice, page_router, render
from sqi.server.web.users import CurrentUser, cookie_name, uses_tls

router = page_router()


@router.get("/sign-in")
async def show_sign_in(
    request: Request, backend: BackendDep, code: str = "", next: str = "/"
) -> Response:
    if not code:
        return render(request, "sign_in", target=next, problem=await _why_ended(request, backend))
    try:
        secret = await sign_ins.sign_in(backend, await sign_ins.redeem_link(backend, code))
    except UnauthenticatedError as error:
        return _refuse(request, error, next)
    return await _admit(request, backend, secret, next)


@router.get("/sign-in/state")
async def show_state(request: Request, _user: CurrentUser) -> Response:
    """What a page with nothing to refresh asks for, to notice an outage or an ended sign-in."""
    return render(request, "base")


@router.post("/sign-in")
async def sign_in(request: Request, backend: BackendDep) -> Response:
    form = Form(await read_form(request))
    try:
        caller = tokens.identify(backend, form.text("token"), address_of(request))
        secret = await sign_ins.sign_in(backend, caller)
    except (UnauthenticatedError, ForbiddenError) as error:
        return _refuse(request, error, form.text("next"))
    return await _admit(request, backend, secret, form.text("next"))


@router.post("/sign-out")
async def sign_out(request: Request, backend: BackendDep, _form: PostedForm) -> Response:
    await sign_ins.sign_out(backend, request.cookies.get(cookie_name(request), ""))
    response = RedirectResponse("/sign-in", HTTPStatus.SEE_OTHER)
    response.delete_cookie(cookie_name(request))
    return response


async def _why_ended(request: Request, backend: BackendDep) -> str:
    if secret := request.cookies.get(cookie_name(request)):
        try:
            await sign_ins.identify(backend, secret)
        except UnauthenticatedError as error:
            return str(error)
    return ""


def _refuse(request: Request, error: Exception, target: str) -> Response:
    status, problem = describe_error(error)
    if is_from_script(request):
        raise FieldError({"token": problem})
    return render(request, "sign_in", status, target=target, problem=problem)


async def _admit(request: Request, backend: BackendDep, secret: str, target: str) -> Response:
    if replaced := request.cookies.get(cookie_name(request)):  # or no sign-out could ever end it
        await sign_ins.sign_out(backend, replaced)
    response: Response = RedirectResponse(_local_path(target), HTTPStatus.SEE_OTHER)
    if is_from_script(request):  # the page stays, with whatever has been typed
        response = notice(request, "you are signed in again")
    response.set_cookie(
        cookie_name(request),
        secret,
        max_age=sign_ins.SIGN_IN_LIFE_S,
        httponly=True,
        samesite="lax",  # so that a link from a submitter's panel or a chat opens signed in
        secure=uses_tls(request),
    )
    return response


def _local_path(target: str) -> str:
    """Where to go after signing in. Never another site."""
    is_plain = target.startswith("/") and target.isprintable() and "\\" not in target
    return target if is_plain and not target.startswith("//") else "/"
