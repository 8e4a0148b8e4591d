"""Tickets: the leader's signed word that their holder may move certain bytes, for a while.

Any server can check one, so bulk data needs neither the leader's tokens nor its connection.
"""

import base64
import hmac
import secrets
import time
from functools import cached_property

import msgspec
from msgspec import Struct

from sqi.errors import ForbiddenError
from sqi.protocol.files import BLOBS_PATH, TICKET_LIFETIME_S
from sqi.store.database import Database
from sqi.store.shared_values import provide_value


class PutPacks(Struct, tag=True, array_like=True):
    sender: str


class ReadRange(Struct, tag=True, array_like=True):
    pack_id: str
    position: int
    size_bytes: int


class ReadOutput(Struct, tag=True, array_like=True):
    job_id: str
    sequence: int


class ReadZip(Struct, tag=True, array_like=True):
    job_id: str
    file_name: str
    depth: int  # how many parts of their paths the files' names leave out


Grant = PutPacks | ReadRange | ReadOutput | ReadZip

_decode = msgspec.msgpack.Decoder(tuple[int, Grant]).decode
_SIGNATURE_BYTES = 32


class Tickets:
    """The first use reads the database, so use it in a thread."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def path_for(self, grant: Grant) -> str:
        """Below the API's prefix."""
        content = msgspec.msgpack.encode((int(time.time()) + TICKET_LIFETIME_S, grant))
        ticket = base64.urlsafe_b64encode(self._sign(content) + content).decode()
        return f"{BLOBS_PATH}/{ticket}"

    def check(self, ticket: str) -> Grant:
        try:
            signed = base64.urlsafe_b64decode(ticket)
        except ValueError:
            signed = b""
        signature, content = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, self._sign(content)):
            raise ForbiddenError("this farm has not issued that ticket; ask for one")
        expires_at, grant = _decode(content)
        if expires_at < time.time():
            raise ForbiddenError("the ticket has expired, or the servers' clocks differ; ask again")
        return grant

    def _sign(self, content: bytes) -> bytes:
        return hmac.digest(self._secret, content, "sha256")

    @cached_property
    def _secret(self) -> bytes:
        return provide_value(self._database, "ticket_secret", secrets.token_hex).encode()
