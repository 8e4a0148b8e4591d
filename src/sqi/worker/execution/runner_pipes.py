"""A runner's process and pipes, as the event loop presents them."""

import asyncio
from collections.abc import Callable

from sqi.protocol.link import MAX_WORKER_FRAME_BYTES


class RunnerPipes(asyncio.SubprocessProtocol):
    """Hands over each line as it is read. A stream would add two turns of the loop to each."""

    def __init__(self) -> None:
        self.has_exited = asyncio.Event()
        # Set at the end of the output. Its exception is that of whoever took a line.
        self.output_end: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._on_line: Callable[[bytes], None] | None = None
        self._unfinished = b""

    def listen(
        self, process: asyncio.SubprocessTransport, on_line: Callable[[bytes], None]
    ) -> None:
        self._on_line = on_line
        if (output := process.get_pipe_transport(1)) and not output.is_closing():
            output.set_protocol(_Shortcut(self, output.get_protocol()))
        self.pipe_data_received(1, b"")

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if self.output_end.done():
            return
        if self._on_line is None:
            self._unfinished += data
            return
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        try:
            if len(self._unfinished) > MAX_WORKER_FRAME_BYTES:  # a result lists its outputs
                raise ValueError("a runner's report is too long")
            for line in lines:
                self._on_line(line)
        except Exception as error:
            self.output_end.set_exception(error)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1 and not self.output_end.done():
            self.output_end.set_result(None)

    def process_exited(self) -> None:
        self.has_exited.set()


class _Shortcut(asyncio.Protocol):
    """Takes the place of the loop's own reader of the pipe, which defers all that it reads."""

    def __init__(self, pipes: RunnerPipes, replaced: asyncio.BaseProtocol) -> None:
        self._pipes = pipes
        self._replaced = replaced

    def data_received(self, data: bytes) -> None:
        self._pipes.pipe_data_received(1, data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._replaced.connection_lost(exc)
