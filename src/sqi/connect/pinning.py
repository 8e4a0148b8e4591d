"""Certificate pinning: verifies a farm's server before any token is sent to it."""

import hashlib
import http.client
import re
import socket
import ssl
from contextlib import closing, suppress
from urllib.parse import urlsplit

from sqi.errors import InputError, UnavailableError

AUTHORITY_PATH = "/ca.pem"
AUTHORITY_ORGANIZATION = "sqi-farm generated authority"

_TIMEOUT_S = 5
_PROBE_TIMEOUT_S = 2
_LARGEST_CERTIFICATE_BYTES = 64 * 1024
_WHERE_PINS_ARE = "the server prints its pin when it starts, and so does `sqi tokens create`"
# OpenSSL's X509_V_ERR_ codes.
_OUT_OF_DATE = (9, 10)
_WRONG_NAME = (62, 64)
_STRICT_CHECKS = range(80, 95)  # those of VERIFY_X509_STRICT, which is Python's default from 3.13


class UntrustedServerError(InputError):
    """The address, the pin and the server do not agree."""


def pin_of(certificate_der: bytes) -> str:
    return f"sha256:{hashlib.sha256(certificate_der).hexdigest()}"


def read_pin(text: str, origin: str) -> str:
    """Also takes the capitals and colons with which other programs show a fingerprint."""
    digits = text.strip().lower().removeprefix("sha256:").replace(":", "")
    if text.strip() and not re.fullmatch(r"[0-9a-f]{64}", digits):
        # The value is not repeated, because it may be a token in the wrong place.
        raise InputError(
            f"{origin} is not a pin. Write sha256: and 64 hexadecimal digits; {_WHERE_PINS_ARE}."
        )
    return digits and f"sha256:{digits}"


def uses_tls(url: str) -> bool:
    return urlsplit(url).scheme == "https"


def require_tls(url: str) -> None:
    if not uses_tls(url):
        raise UntrustedServerError(
            f"a pin is set, but {url} is plain HTTP, where no pin can be checked. "
            "Write https://, or leave the pin out."
        )


def pinned_context(url: str, pin: str) -> ssl.SSLContext:
    """Trusts the certificate that has this pin, and nothing else."""
    shown, authority = fetch_certificates(url)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the pinned one need not be a root
    context.load_verify_locations(cadata=choose_pinned(url, pin, shown, authority))
    # Names matter under an authority that also signs for strangers. They add nothing when the
    # server holds the pinned key itself, or when the authority signs for this farm alone.
    context.check_hostname = not (pin_of(shown) == pin or _trusts_generated_authority(context))
    return context


def choose_pinned(url: str, pin: str, *certificates: bytes) -> bytes:
    for certificate in certificates:
        if pin_of(certificate) == pin:
            return certificate
    # Its own pin is not shown, because pasting that would defeat the check.
    raise UntrustedServerError(
        f"the server at {url} does not match the pin, so no token was sent. Either it is another "
        f"server, or the pin is wrong or out of date; {_WHERE_PINS_ARE}."
    )


def fetch_certificates(url: str) -> tuple[bytes, bytes]:
    """In DER and unverified: the server's own, and the authority that it names, or else b""."""
    require_tls(url)
    parts = urlsplit(url)
    try:
        with closing(
            http.client.HTTPSConnection(
                parts.hostname or "", parts.port or 443, timeout=_TIMEOUT_S, context=_trusting_all()
            )
        ) as connection:
            connection.connect()
            shown = connection.sock.getpeercert(binary_form=True) or b""
            connection.request("GET", parts.path + AUTHORITY_PATH)
            with connection.getresponse() as response:
                answer = response.read(_LARGEST_CERTIFICATE_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise _explain_handshake(url, error) or UnavailableError(
            f"cannot reach the server at {url} ({error}). Check that it runs at that address."
        ) from error
    if response.status >= 500:
        raise UnavailableError(f"{url} answered {response.status}. Check that the server runs.")
    try:
        return shown, ssl.PEM_cert_to_DER_cert(answer.decode("ascii"))
    except ValueError:
        return shown, b""


def explain_failure(url: str, error: Exception) -> UntrustedServerError | None:
    """The TLS problem behind a failed request, or None if there is none. May contact the server."""
    import httpx  # the server needs this module, but not that one

    if uses_tls(url):
        return _explain_handshake(url, error)
    has_hung_up = isinstance(error, httpx.RemoteProtocolError | httpx.ReadError | httpx.WriteError)
    return _explain_hang_up(url) if has_hung_up else None


def _explain_handshake(url: str, error: BaseException | None) -> UntrustedServerError | None:
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _OUT_OF_DATE:
            fix = "Check the clocks of both machines, and the server's log."
        elif error.verify_code in _WRONG_NAME:
            fix = "Use a name that its certificate lists, or add this one to the certificate."
        elif error.verify_code in _STRICT_CHECKS:
            fix = (
                "Python 3.13 and later check certificates strictly, and an authority made by "
                "plain `openssl req -x509` lacks a keyUsage extension. Make the certificates "
                "again with what is missing, or give the farm's pin, which needs no such checks, "
                "with --pin, or to `sqi` in SQI_SERVER_PIN."
            )
        else:
            fix = (
                f"Give the farm's pin with --pin, or to `sqi` in SQI_SERVER_PIN; {_WHERE_PINS_ARE}."
            )
        cause = error.verify_message.rstrip(".")
        return UntrustedServerError(f"cannot trust the certificate of {url} ({cause}). {fix}")
    if getattr(error, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return UntrustedServerError(
            f"{url} does not speak TLS. Start the server with --tls, or write http:// and no pin."
        )
    return None


def _explain_hang_up(url: str) -> UntrustedServerError | None:
    """A TLS port closes a plain HTTP connection silently, so test whether this is one."""
    parts = urlsplit(url)
    with (
        suppress(OSError),
        socket.create_connection((parts.hostname, parts.port or 80), _PROBE_TIMEOUT_S) as plain,
        _trusting_all().wrap_socket(plain),
    ):
        return UntrustedServerError(
            f"{url} is a TLS port. Write {parts._replace(scheme='https').geturl()}, and give "
            f"the farm's pin; {_WHERE_PINS_ARE}."
        )
    return None


def _trusting_all() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def _trusts_generated_authority(context: ssl.SSLContext) -> bool:
    mark = (("organizationName", AUTHORITY_ORGANIZATION),)
    return any(part == mark for each in context.get_ca_certs() for part in each["subject"])
