"""The farm's own certificate authority, and the certificates that it gives to servers."""

import ipaddress
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from sqi.connect.pinning import AUTHORITY_ORGANIZATION

# Not by the clock: a new authority means a new pin, so one made under a wrong clock must hold too.
_AUTHORITY_VALIDITY = datetime(2020, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
_SERVER_LIFETIME = timedelta(days=180)
_CLOCK_SKEW = timedelta(days=2)


@dataclass(frozen=True)
class KeyedCertificate:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def from_pem(cls, pem: str) -> Self:
        key = serialization.load_pem_private_key(pem.encode(), password=None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        return cls(x509.load_pem_x509_certificate(pem.encode()), key)

    def to_pem(self) -> str:
        form = serialization.Encoding.PEM
        key = self.key.private_bytes(
            form, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return (self.certificate.public_bytes(form) + key).decode()


def make_authority() -> KeyedCertificate:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name(
        [
            x509.NameAttribute(NameOID.ORGANIZATION_NAME, AUTHORITY_ORGANIZATION),
            # A browser may have to tell several farms apart.
            x509.NameAttribute(NameOID.COMMON_NAME, f"sqi-farm {secrets.token_hex(4)}"),
        ]
    )
    draft = _draft(name, key, *_AUTHORITY_VALIDITY, is_authority=True).issuer_name(name)
    return KeyedCertificate(draft.sign(key, hashes.SHA256()), key)


def issue_certificate(
    authority: KeyedCertificate, hosts: Iterable[str], now: datetime | None = None
) -> KeyedCertificate:
    now = now or datetime.now(UTC)
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "sqi-server")])
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key())
    draft = (
        _draft(name, key, now - _CLOCK_SKEW, now + _SERVER_LIFETIME, is_authority=False)
        .issuer_name(authority.certificate.subject)
        .add_extension(signer, critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(map(_general_name, hosts)), critical=False)
    )
    return KeyedCertificate(draft.sign(authority.key, hashes.SHA256()), key)


def _draft(
    subject: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    start: datetime,
    end: datetime,
    *,
    is_authority: bool,
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    constraints = x509.BasicConstraints(ca=is_authority, path_length=0 if is_authority else None)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(end)
        .add_extension(constraints, critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
