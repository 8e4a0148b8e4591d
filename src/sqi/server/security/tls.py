"""The certificate that a server shows: the operator's, or one that it issues to itself."""

import asyncio
import logging
import socket
import ssl
from abc import ABC, abstractmethod
from contextlib import suppress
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

logger = logging.getLogger(__name__)

_CHECK_INTERVAL_S = 3600
_RENEWAL_MARGIN = timedelta(days=90)
_WARNING_MARGIN = timedelta(days=21)


class Tls(ABC):
    def __init__(self, authority: x509.Certificate, own_pin: str = "") -> None:
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.authority_pem = authority.public_bytes(Encoding.PEM)
        self.pin = pin_of(authority.public_bytes(Encoding.DER))
        self.local_pin = own_pin or self.pin  # holds under whatever name this machine uses
        self.public_host = ""  # the name to give to others, if the certificate dictates one

    @abstractmethod
    def check(self, now: datetime) -> None:
        """Renew what can be renewed, and warn of the rest."""

    async def keep_valid(self) -> NoReturn:
        while True:
            await asyncio.sleep(_CHECK_INTERVAL_S)
            try:
                self.check(datetime.now(UTC))
            except OSError as error:
                logger.error("cannot renew the certificate (%s); trying again in an hour", error)


class GeneratedTls(Tls):
    def __init__(self, authority: KeyedCertificate, names: list[str], data_dir: Path) -> None:
        super().__init__(authority.certificate)
        self._authority = authority
        self._names = names
        self._key_file = data_dir / "server-key.pem"
        self._hosts: list[str] = []
        self._renew_at = datetime.now(UTC)

    def check(self, now: datetime) -> None:
        _warn_of_expiry(self._authority.certificate, now, "the farm's certificate authority")
        hosts = sorted({*self._names, *_own_hosts()})
        if hosts == self._hosts and now < self._renew_at:
            return
        issued = issue_certificate(self._authority, hosts)
        try:  # the ssl module reads keys only from files
            write_private_file(self._key_file, issued.to_pem().encode())
            self.context.load_cert_chain(self._key_file)
        finally:
            self._key_file.unlink(missing_ok=True)
        self._hosts = hosts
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
            _warn_of_expiry(certificate, now, f"a certificate in {self._file}")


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


def _warn_of_expiry(certificate: x509.Certificate, now: datetime, what: str) -> None:
    if (end := certificate.not_valid_after_utc) - now < _WARNING_MARGIN:
        logger.warning("%s is valid only until %s; replace it and restart", what, end.date())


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
