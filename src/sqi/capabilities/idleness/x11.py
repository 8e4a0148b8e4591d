"""An X server's time since the last input, from its MIT-SCREEN-SAVER extension.

The three requests are spoken directly: Xlib ends the process when the server goes away, and
neither it nor XCB has a timeout for a server that is frozen.
"""

import os
import re
import socket
import struct
import sys
from contextlib import suppress

from sqi.capabilities.host import Host, describe_error
from sqi.capabilities.idleness.reading import Idleness

SOCKETS = "/tmp/.X11-unix"
_TIMEOUT_S = 2.0
_COOKIE = b"MIT-MAGIC-COOKIE-1"
_QUERY_EXTENSION, _QUERY_INFO = 98, 1
_REPLY = 1
_ANY_HOST = 0xFFFF
_XWAYLAND = "it is Xwayland, which misses the input to Wayland programs"


class Display:
    """The one that DISPLAY names. It stays connected: a server resets when its last client goes."""

    def __init__(self, host: Host) -> None:
        self.name = host.getenv("DISPLAY") or ""
        self._host = host
        self._socket: socket.socket | None = None
        self._request = b""

    def read(self) -> Idleness:
        try:
            if self._socket is None:
                self._connect()
            (idle_ms,) = struct.unpack_from("<I", self._ask(self._request), 16)
        except (OSError, struct.error) as error:
            self.close()
            return Idleness(None, f"cannot ask X display {self.name}: {describe_error(error)}")
        return Idleness(idle_ms / 1000, f"X display {self.name}")

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connect(self) -> None:
        local = re.fullmatch(r"(?:unix)?:(\d+)(?:\.\d+)?", self.name)
        if local is None or sys.platform == "win32":
            raise OSError("DISPLAY names no screen of this machine")
        if self._host.getenv("WAYLAND_DISPLAY"):
            raise OSError(_XWAYLAND)
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_TIMEOUT_S)
        try:
            self._socket.connect(f"{SOCKETS}/X{local[1]}")
        except (FileNotFoundError, ConnectionRefusedError):
            raise OSError("no X server runs there; correct DISPLAY") from None
        cookie = self._find_cookie(local[1].encode())
        scheme = _COOKIE if cookie else b""
        greeting = struct.pack("<cxHHHHxx", b"l", 11, 0, len(scheme), len(cookie))
        self._socket.sendall(greeting + _padded(scheme) + _padded(cookie))
        status, words = struct.unpack("<B5xH", self._receive(8))
        if status != _REPLY:
            raise OSError("it refuses this user; set XAUTHORITY to the session's file")
        setup = self._receive(4 * words)
        vendor_bytes, format_count = struct.unpack_from("<H3xB", setup, 16)
        first_screen = 32 + vendor_bytes + -vendor_bytes % 4 + 8 * format_count
        (root_window,) = struct.unpack_from("<I", setup, first_screen)
        if self._find_extension(b"XWAYLAND"):
            raise OSError(_XWAYLAND)
        if not (opcode := self._find_extension(b"MIT-SCREEN-SAVER")):
            raise OSError("it lacks the MIT-SCREEN-SAVER extension; turn that on")
        self._request = struct.pack("<BBHI", opcode, _QUERY_INFO, 2, root_window)

    def _find_extension(self, name: bytes) -> int:
        words = 2 + len(_padded(name)) // 4
        reply = self._ask(
            struct.pack("<BxHHxx", _QUERY_EXTENSION, words, len(name)) + _padded(name)
        )
        return reply[9] if reply[8] else 0

    def _ask(self, request: bytes) -> bytes:
        assert self._socket
        self._socket.sendall(request)
        # Every client gets some events, such as a change of the keyboard's map.
        while (packet := self._receive(32))[0] > _REPLY:
            pass
        if packet[0] != _REPLY:
            raise OSError("it answered with an error")
        return packet

    def _receive(self, size_bytes: int) -> bytes:
        assert self._socket
        content = b""
        while len(content) < size_bytes:
            if not (more := self._socket.recv(size_bytes - len(content))):
                raise OSError("it has gone away")
            content += more
        return content

    def _find_cookie(self, number: bytes) -> bytes:
        path = self._host.getenv("XAUTHORITY") or f"{self._host.home()}/.Xauthority"
        with suppress(OSError):
            rest = self._host.read_bytes(path)
            while rest:
                family, rest, fields = int.from_bytes(rest[:2]), rest[2:], []
                for _ in range(4):
                    end = 2 + int.from_bytes(rest[:2])
                    fields.append(rest[2:end])
                    rest = rest[end:]
                address, display, scheme, cookie = fields
                is_here = family == _ANY_HOST or address == os.fsencode(socket.gethostname())
                if is_here and display in (number, b"") and scheme == _COOKIE:
                    return cookie
        return b""


def _padded(content: bytes) -> bytes:
    return content + bytes(-len(content) % 4)
