"""A loopback relay before a server, which a test can cut, silence or hold."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

_LONGEST_MARK_BYTES = 64


class Relay:
    def __init__(self, server_url, listener=None):
        self._target = ("127.0.0.1", urlsplit(server_url).port)
        self._listener = listener or socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._lock = threading.Lock()
        self._sockets = set()
        self._silenced = set()
        self._is_cut = False
        self._held_mark = self._refused_mark = None
        self._is_released = threading.Event()
        self.is_holding = False
        self.byte_count = 0  # in both directions
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.cut()
        _close(self._listener)

    def cut(self):
        """Close every connection, and each new one until `mend`."""
        with self._lock:
            self._is_cut = True
            while self._sockets:
                _close(self._sockets.pop())
        self.release()

    def hold_at(self, mark):
        """Stop the connections that carry these bytes there, until `release` or `cut`."""
        self._is_released = threading.Event()
        self._held_mark = mark

    def release(self):
        self._held_mark, self.is_holding = None, False
        self._is_released.set()

    def refuse_at(self, mark):
        """Close each connection that carries these bytes."""
        self._refused_mark = mark

    def refuse_new(self):
        """Close each new connection until `mend`, and leave the present ones."""
        self._is_cut = True

    def mend(self):
        self._is_cut = False

    def silence(self):
        """Swallow all that the present connections carry, their closing too. New ones work."""
        with self._lock:
            self._silenced |= self._sockets

    def before_passing(self, data):
        """For a subclass that holds some of it up."""

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                with self._lock:
                    try:
                        if self._is_cut:
                            raise ConnectionError
                        far = socket.create_connection(self._target)
                    except OSError:
                        _close(near)
                        continue
                    self._sockets |= {near, far}
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        tail = b""  # a mark may lie across two reads
        with suppress(OSError):
            while data := source.recv(65536):
                seen, tail = tail + data, (tail + data)[-_LONGEST_MARK_BYTES:]
                if self._refused_mark and self._refused_mark in seen:
                    break
                if (mark := self._held_mark) and mark in seen:
                    self.is_holding = True
                    self._is_released.wait()
                with self._lock:
                    self.byte_count += len(data)
                self.before_passing(data)
                if source not in self._silenced:
                    sink.sendall(data)
        if source not in self._silenced:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_WR)


def _close(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
