"""Requests to the API server, each within a deadline.

The official client brings the credentials and the connections. Its models are left out: they are
slow to build, and would drop the fields of a template that are newer than the client.
"""

import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import TypeVar

import msgspec
from kubernetes.client import ApiClient, ApiException
from urllib3.exceptions import HTTPError

from sqi.fleet.providers.base import ProviderError
from sqi.fleet.providers.kubernetes.credentials import make_client
from sqi.fleet.providers.kubernetes.pod_template import Manifest
from sqi.fleet.providers.kubernetes.states import Remark
from sqi.fleet.providers.programs import as_words

Shape = TypeVar("Shape")

_HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "gzip",
    "Content-Type": "application/json",
}
_BUSY_WAIT_S = 1.0
_SILENCE = "the API server, or the program that gives its credentials, did not answer in time"


class RefusalError(ProviderError):
    def __init__(self, status: int, words: str) -> None:
        super().__init__(words)
        self.status = status


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # with {namespace} in it
    query: dict[str, str]
    body: Manifest | None = None


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes
    at: datetime  # by the cluster's clock

    def read(self, shape: type[Shape]) -> Shape:
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise ProviderError(as_words(f"this answer is not from Kubernetes: {error}")) from None

    @property
    def words(self) -> str:
        with suppress(ProviderError):
            if message := self.read(Remark).message:
                return message
        return f"status {self.status}: {self.body.decode(errors='replace')}"


class Api:
    def __init__(self, namespace: str, context: str) -> None:
        self._namespace, self._context = namespace, context
        self._lock = threading.Lock()  # so that one thread at a time renews the credentials
        self._client: tuple[ApiClient, str] | None = None

    def send(self, request: Request, deadline: float) -> Answer:
        """In a thread, since no timeout covers a name's look-up or a credential plugin."""
        result: Future[Answer] = Future()

        def run() -> None:
            try:
                result.set_result(self._send_until_heard(request, deadline))
            except Exception as error:
                result.set_exception(error)

        threading.Thread(target=run, name="kubernetes", daemon=True).start()
        try:
            return result.result(deadline - time.monotonic())
        except TimeoutError:
            raise ProviderError(_SILENCE) from None

    def _send_until_heard(self, request: Request, deadline: float) -> Answer:
        """A request is repeated only if the server has said that it did not act on it."""
        answer = self._exchange(request, deadline)
        if _is_stranger(answer):
            self._client = None
            answer = self._exchange(request, deadline)
        while answer.status == HTTPStatus.TOO_MANY_REQUESTS:
            if time.monotonic() + 2 * _BUSY_WAIT_S > deadline:
                break
            time.sleep(_BUSY_WAIT_S)
            answer = self._exchange(request, deadline)
        if answer.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise RefusalError(answer.status, as_words(answer.words))
        return answer

    def _exchange(self, request: Request, deadline: float) -> Answer:
        if not self._lock.acquire(timeout=_left_s(deadline)):
            raise ProviderError(_SILENCE)
        try:
            client, own_namespace = self._client = self._client or make_client(self._context)
            method, url, headers, body, _ = client.param_serialize(
                request.method,
                request.path,
                path_params={"namespace": self._namespace or own_namespace},
                query_params=request.query,
                header_params=dict(_HEADERS),
                body=request.body,
                auth_settings=["BearerToken"],
            )
        except ProviderError as error:
            raise ProviderError(as_words(str(error))) from None
        except Exception as error:  # each way to log in has a library with errors of its own
            self._client = None
            raise ProviderError(as_words(f"the credentials cannot be used: {error}")) from None
        finally:
            self._lock.release()
        # A token's file may end with a new line, and the error for that would quote the token.
        headers = {name: "".join(value.splitlines()) for name, value in headers.items()}
        try:
            response = client.call_api(method, url, headers, body, None, _left_s(deadline))
            content = response.read()  # type: ignore[no-untyped-call]
        except (ApiException, HTTPError, OSError, ValueError) as error:
            self._client = None  # the kubeconfig may have a new address or certificate by now
            cause = error.reason if isinstance(error, ApiException) else error.__cause__ or error
            host = client.configuration.host
            raise ProviderError(as_words(f"cannot reach {host}: {cause}")) from None
        return Answer(response.status, content, _read_date(response.headers.get("Date")))


def _is_stranger(answer: Answer) -> bool:
    """The credentials have expired, or a plugin has given none."""
    is_anonymous = answer.status == HTTPStatus.FORBIDDEN and b"system:anonymous" in answer.body
    return is_anonymous or answer.status == HTTPStatus.UNAUTHORIZED


def _left_s(deadline: float) -> float:
    if (left_s := deadline - time.monotonic()) <= 0:
        raise ProviderError(_SILENCE)
    return left_s


def _read_date(header: str | None) -> datetime:
    try:
        return parsedate_to_datetime(header or "").astimezone(UTC)
    except ValueError:
        return datetime.now(UTC)
