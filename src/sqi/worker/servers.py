"""Which server the worker talks to, and how it gets a credential there."""

import asyncio
import random
import ssl

import httpx
import msgspec

from sqi.backoff import backoff_s
from sqi.connect import pinning
from sqi.connect.local import JOIN_TOKEN_FILE, LocalServer, find_local_server
from sqi.errors import InputError, SqiError, UnauthenticatedError, UnavailableError
from sqi.protocol.api import Enrollment
from sqi.protocol.link import ENROLL_PATH
from sqi.worker.config import WorkerSection
from sqi.worker.identity import Identity

_FIRST_BACKOFF_S = 0.1
_MAX_BACKOFF_S = 5.0
_ANNOUNCEMENT_DELAY_S = 2.0  # a local server answers a moment before it says where it is
_DIAGNOSIS_TIMEOUT_S = 1.0
_NEW_TOKEN = "Make one with `sqi tokens create --role worker` and pass it with --join-token."


def retry_pause_s(failure_count: int) -> float:
    """Jittered, so that a whole farm does not return to a restarted server in one instant."""
    return backoff_s(failure_count, _FIRST_BACKOFF_S, _MAX_BACKOFF_S) * random.uniform(0.5, 1)


def is_transient(status_code: int) -> bool:
    return status_code >= 500 or status_code in (408, 429)


def problem_detail(response: httpx.Response) -> str:
    try:
        return str(response.json()["detail"])
    except (ValueError, KeyError, TypeError):
        return f"HTTP {response.status_code} {response.reason_phrase}"


class Servers:
    def __init__(self, settings: WorkerSection, identity: Identity) -> None:
        self._urls = [url.rstrip("/") for url in settings.server_url.split(",") if url]
        self._join_token = settings.join_token.strip()
        if not (self._join_token.isascii() and self._join_token.isprintable()):
            raise InputError(f"the join token has characters that no token has. {_NEW_TOKEN}")
        self._pin = pinning.read_pin(settings.server_pin, "worker.server_pin (--pin)")
        if self._pin:
            for url in self._urls:
                pinning.require_tls(url)
        self._pin_in_use = ""
        self._identity = identity
        self._url_index = 0
        self._uploads: set[asyncio.Timeout] = set()
        self._must_enroll = identity.enrollment is None
        self.url = ""  # of the server that is being used or tried
        # With a pin, nobody is trusted until the pinned certificate has been fetched.
        self._trust(
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if self._pin else ssl.create_default_context()
        )

    def _trust(self, context: ssl.SSLContext) -> None:
        self.tls = context
        # A proxy in the environment is meant for the tasks' downloads, not for the farm's traffic.
        self.http = httpx.AsyncClient(verify=context, trust_env=False, timeout=30)

    @property
    def authorization(self) -> dict[str, str]:
        enrollment = self._identity.enrollment
        return _bearer(enrollment.credential if enrollment else "")

    @property
    def count(self) -> int:
        return max(1, len(self._urls))

    def try_another(self) -> None:
        self._url_index += 1
        if self.count > 1:  # no upload must go on waiting for a server that is frozen
            while self._uploads:
                self._uploads.pop().reschedule(0)

    async def put(
        self, path: str, query: dict[str, str | int], content: bytes, content_type: str
    ) -> httpx.Response:
        headers = {**self.authorization, "Content-Type": content_type}
        try:
            async with asyncio.timeout(None) as upload:
                self._uploads.add(upload)
                try:
                    return await self.http.put(
                        self.url + path, params=query, content=content, headers=headers
                    )
                finally:
                    self._uploads.discard(upload)
        except TimeoutError:
            raise httpx.TimeoutException("the worker has moved to another server") from None

    def require_enrollment(self) -> None:
        self._must_enroll = True

    async def prepare(self) -> bool:
        """Choose `url`, and enrol there if need be. Returns whether the credential is new."""
        if self._urls:
            self.url = self._urls[self._url_index % len(self._urls)]
        elif local := _find_local_server():
            self.url = local.url
        else:
            raise UnavailableError(
                "waiting for a server on this machine: start `sqi-server serve`, "
                "or name another with --server"
            )
        try:
            await self._apply_pin()
            if self._url_index:
                await self._diagnose()
        except pinning.UntrustedServerError as error:
            if self._identity.enrollment is None:
                raise
            # An enrolled worker keeps trying, since an impostor or a server's mistake may go away.
            raise UnavailableError(f"{error} Trying again.") from error
        if not self._must_enroll:
            return False
        self._identity.replace(await self._enroll())
        self._must_enroll = False
        return True

    async def _apply_pin(self) -> None:
        local = self._local_server()
        pin = self._pin or (local.read_pin() if local else "")
        if pin:
            pinning.require_tls(self.url)
        if pin and pin != self._pin_in_use:
            earlier = self.http
            self._trust(await asyncio.to_thread(pinning.pinned_context, self.url, pin))
            self._pin_in_use = pin
            await earlier.aclose()

    async def _diagnose(self) -> None:
        """After a failure, look without any token for a cause that has to do with TLS."""
        try:
            await self.http.get(f"{self.url}/healthz", timeout=_DIAGNOSIS_TIMEOUT_S)
        except httpx.HTTPError as error:
            if mismatch := await asyncio.to_thread(pinning.explain_failure, self.url, error):
                raise mismatch from error

    async def _enroll(self) -> Enrollment:
        token = self._find_join_token()
        response = await self.http.post(self.url + ENROLL_PATH, headers=_bearer(token))
        if response.status_code in (401, 403):
            if token and self._identity.enrollment:
                raise UnauthenticatedError(
                    f"{self.url} no longer knows this worker, and rejected the join token when it "
                    f"tried to join again: {problem_detail(response).rstrip('.')}. {_NEW_TOKEN} "
                    "A fleet's worker needs nothing: its fleet starts another."
                )
            if token:
                raise UnauthenticatedError(
                    f"{self.url} rejected the join token: "
                    f"{problem_detail(response).rstrip('.')}. {_NEW_TOKEN}"
                )
            await asyncio.sleep(_ANNOUNCEMENT_DELAY_S)
            if self._find_join_token():
                return await self._enroll()
            raise InputError(f"{self.url} needs a join token from this worker. {_NEW_TOKEN}")
        if is_transient(response.status_code):
            raise UnavailableError(f"{self.url} cannot enrol workers: {problem_detail(response)}")
        try:
            return msgspec.json.decode(response.content, type=Enrollment)
        except ValueError:
            raise SqiError(
                f"{self.url} did not answer as an sqi server does ({problem_detail(response)}). "
                "Check the address given with --server."
            ) from None

    def _find_join_token(self) -> str:
        if self._join_token:
            return self._join_token
        local = self._local_server()
        return (local.read_token(JOIN_TOKEN_FILE) or "") if local else ""

    def _local_server(self) -> LocalServer | None:
        """This user's own server, if that is the one at `url`."""
        local = _find_local_server()
        return local if local and _canonical(local.url) == _canonical(self.url) else None


def _find_local_server() -> LocalServer | None:
    try:
        return find_local_server()
    except RuntimeError:  # this user has no home folder
        return None


def _bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


def _canonical(url: str) -> str:
    return url.rstrip("/").lower().replace("//localhost:", "//127.0.0.1:")
