"""The certificate that a server shows: the operator's, or one that it issues to itself."""

import asyncio
import logging
import os
import socket
import ssl
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NoReturn

import psutil
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from sqi.connect.local import write_private_file
from sqi.connect.pinning import pin_of
from sqi.errors import InputError
from sqi.server.config import ServerConfig, host_name
from sqi.server.security.certificates import KeyedCertificate, issue_certificate, make_authority
from sqi.store.database import Database
from sqi.store.shared_values import provide_value
from sqi.throttled_log import ThrottledLog

logger = logging.getLogger(__name__)

_CHECK_INTERVAL_S = 5
_WARNING_INTERVAL = timedelta(hours=1)
_TOLERATED_SETBACK = timedelta(hours=1)
_RENEWAL_MARGIN = timedelta(days=90)
_WARNING_MARGIN = timedelta(days=21)


class Tls(ABC):
    def __init__(self, authority: x509.Certificate, own_pin: str = "") -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.authority_pem = authority.public_bytes(Encoding.PEM)
        self.pin = pin_of(authority.public_bytes(Encoding.DER))
        self.local_pin = own_pin or self.pin  # holds under whatever name this machine uses
        self.public_host = ""  # the name to give to others, if the certificate dictates one
        self._warned_at: dict[x509.Certificate, datetime] = {}

    @abstractmethod
    def check(self, now: datetime) -> None:
        """Renew what can be renewed, and warn of the rest."""

    async def keep_valid(self) -> NoReturn:
        """Checks often, because a machine may set its clock only after the server has started."""
        throttled_log = ThrottledLog(logger)
        while True:
            await asyncio.sleep(_CHECK_INTERVAL_S)
            try:
                self.check(datetime.now(UTC))
            except OSError as error:
                throttled_log.error(f"cannot renew the certificate ({error}); trying again")

    def _warn_of_dates(self, certificate: x509.Certificate, now: datetime, what: str) -> None:
        start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
        if start <= now < end - _WARNING_MARGIN:
            return
        warned_at = self._warned_at.get(certificate)
        if warned_at is None or abs(now - warned_at) >= _WARNING_INTERVAL:
            self._warned_at[certificate] = now
            limit = f"from {start:%Y-%m-%d %H:%M} UTC" if now < start else f"until {end:%Y-%m-%d}"
            logger.warning(
                "%s is valid only %s; check the clock, or replace it and restart", what, limit
            )


class GeneratedTls(Tls):
    def __init__(self, authority: KeyedCertificate, names: list[str], data_dir: Path) -> None:
        super().__init__(authority.certificate)
        self._authority = authority
        self._names = names
        self._key_file = data_dir / "server-key.pem"
        self._hosts: list[str] = []
        self._issued_at = self._renew_at = datetime.now(UTC)

    def check(self, now: datetime) -> None:
        self._warn_of_dates(self._authority.certificate, now, "the farm's certificate authority")
        hosts = sorted({*self._names, *_own_hosts()})
        if hosts == self._hosts and self._issued_at - _TOLERATED_SETBACK < now < self._renew_at:
            return
        issued = issue_certificate(self._authority, hosts, now)
        with _as_file(issued.to_pem().encode(), self._key_file) as path:
            self.context.load_cert_chain(path)
        self._hosts, self._issued_at = hosts, now
        self._renew_at = issued.certificate.not_valid_after_utc - _RENEWAL_MARGIN


class OperatorTls(Tls):
    def __init__(self, cert_file: Path, key_file: Path) -> None:
        self._file = cert_file
        self._chain = chain = _read_chain(cert_file)
        super().__init__(chain[-1], pin_of(chain[0].public_bytes(Encoding.DER)))
        try:
            # Without a password OpenSSL would wait for one on the terminal.
            self.context.load_cert_chain(cert_file, key_file, password="")
        except ssl.SSLError as error:
            raise InputError(
                f"tls_key: {key_file} holds no usable key for the first certificate in "
                f"{cert_file}; give that certificate's private key, in PEM and with no password"
            ) from error
        except OSError as error:
            raise InputError(f"tls_key: cannot read {key_file}: {error.strerror}") from error
        with suppress(x509.ExtensionNotFound):
            names = chain[0].extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            listed = [
                *names.get_values_for_type(x509.DNSName),
                *map(str, names.get_values_for_type(x509.IPAddress)),
            ]
            self.public_host = next((name for name in listed if "*" not in name), "")

    def check(self, now: datetime) -> None:
        for certificate in self._chain:
            self._warn_of_dates(certificate, now, f"a certificate in {self._file}")


def prepare_tls(
    config: ServerConfig, database: Database, hosts: list[str], *, is_loopback: bool
) -> Tls | None:
    """None for plain HTTP. `hosts` are those of the port that the server listens on."""
    tls: Tls
    if config.tls_cert:
        tls = OperatorTls(config.tls_cert, config.tls_key or config.tls_cert)
    elif config.tls or (config.tls is None and not is_loopback):
        pem = provide_value(database, "tls_authority", lambda: make_authority().to_pem())
        names = [*config.tls_names, *hosts]
        tls = GeneratedTls(KeyedCertificate.from_pem(pem), names, config.data_dir)
    else:
        if not is_loopback:
            logger.warning("TLS is off: whoever can read the network's traffic can take tokens")
        return None
    tls.check(datetime.now(UTC))
    return tls


def _read_chain(path: Path) -> list[x509.Certificate]:
    try:
        chain = x509.load_pem_x509_certificates(path.read_bytes())
    except OSError as error:
        raise InputError(f"tls_cert: cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(
            f"tls_cert: {path} holds no certificate; give a PEM file with the server's "
            "certificate, followed by those of its authorities"
        ) from error
    if (end := chain[0].not_valid_after_utc) < datetime.now(UTC):
        raise InputError(f"tls_cert: the certificate in {path} expired on {end:%Y-%m-%d}; renew it")
    return chain


@contextmanager
def _as_file(secret: bytes, path: Path) -> Iterator[Path]:
    """The ssl module reads keys only from files. Linux has files in memory, which need no disk."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        with open(os.memfd_create(path.name), "wb", buffering=0) as file:
            file.write(secret)
            yield Path(f"/proc/self/fd/{file.fileno()}")
        return
    write_private_file(path, secret)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def _own_hosts() -> list[str]:
    addresses = [
        entry.address.partition("%")[0]
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    ]
    name = host_name(socket.gethostname()) or "localhost"
    short_name = name.partition(".")[0]
    return ["localhost", "127.0.0.1", "::1", name, short_name, f"{short_name}.local", *addresses]
