"""The agent's end of the child process that decodes images."""

import asyncio
import base64
import subprocess
import sys
from contextlib import suppress

from sqi.protocol.link import MAX_PREVIEW_BYTES
from sqi.worker.previews.limits import MAX_IMAGE_S

_KILL_TIMEOUT_S = 1.0  # a process stuck on a dead mount cannot die
_IDLE_TIMEOUT_S = 10.0  # a new decoder costs as much as fifty small pictures, and an idle one 25 MB


class PreviewError(Exception):
    """Says why one image has no preview."""


class Decoder:
    """Its process starts with the first image, and again after a crash or a timeout."""

    def __init__(self, variables: dict[str, str], user: str, timeout_s: float = MAX_IMAGE_S):
        # Each of NumPy's threads would reserve memory.
        self._variables = variables | {"OPENBLAS_NUM_THREADS": "1"}
        self._user = user
        self._timeout_s = timeout_s
        self._process: asyncio.subprocess.Process | None = None
        self.suffix = ""

    async def make_preview(self, path: str) -> bytes:
        if _suffix_of(path) != self.suffix:  # the process loads its decoders for its first file
            await self.close()
            self.suffix = _suffix_of(path)
        answer, cause = b"", "the decoder crashed"
        try:
            async with asyncio.timeout(self._timeout_s):
                answer = await self._ask(path)
            if answer.startswith(b"+") and answer.endswith(b"\n"):
                return base64.b64decode(answer[1:])
        except TimeoutError:
            cause = f"reading it took more than {self._timeout_s:g} s"
        except (OSError, ValueError) as error:
            cause = f"the decoder failed: {error}"
        if answer.startswith(b"-"):
            raise PreviewError(answer[1:].decode(errors="replace").strip())
        await self.close()
        raise PreviewError(cause)

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _KILL_TIMEOUT_S)

    async def _ask(self, path: str) -> bytes:
        if self._process and self._process.returncode is not None:  # it was killed while idle
            self._process = None
        process = self._process = self._process or await self._spawn()
        assert process.stdin is not None
        assert process.stdout is not None
        process.stdin.write(path.encode() + b"\n")
        return await process.stdout.readline()

    async def _spawn(self) -> asyncio.subprocess.Process:
        # Out of reach of Ctrl-C, yet in the agent's session, so never taken for a task's orphan.
        flags, group = 0, None
        if sys.platform == "win32":
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
        else:
            group = 0
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "sqi.worker.previews", self._user),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self._variables,
            limit=2 * MAX_PREVIEW_BYTES,
            process_group=group,
            creationflags=flags,
        )


class Decoders:
    """A worker's decoders. Each stays for a while, since the next frame's image will be alike."""

    def __init__(
        self,
        variables: dict[str, str],
        user: str,
        max_count: int,
        idle_timeout_s: float = _IDLE_TIMEOUT_S,
    ) -> None:
        self._variables = variables
        self._user = user
        self._max_count = max_count
        self._idle_timeout_s = idle_timeout_s
        self._slots = asyncio.Semaphore(max_count)
        self._idle: dict[Decoder, asyncio.TimerHandle] = {}  # the longest idle first
        self._busy_count = 0
        self._closing: set[asyncio.Task[None]] = set()

    async def make_preview(self, path: str) -> bytes:
        async with self._slots:
            decoder = self._take(_suffix_of(path))
            self._busy_count += 1
            try:
                jpeg = await decoder.make_preview(path)
            except PreviewError:
                self._keep(decoder)
                raise
            except BaseException:
                self._retire(decoder)  # or its answer would be taken for the next image's
                raise
            finally:
                self._busy_count -= 1
            self._keep(decoder)
            return jpeg

    async def close(self) -> None:
        for decoder in list(self._idle):
            self._retire(decoder)
        await asyncio.gather(*self._closing)

    def _take(self, suffix: str) -> Decoder:
        decoder = next((it for it in reversed(self._idle) if it.suffix == suffix), None)
        if decoder is None and len(self._idle) + self._busy_count < self._max_count:
            return Decoder(self._variables, self._user)
        decoder = decoder or next(iter(self._idle))
        self._idle.pop(decoder).cancel()
        return decoder

    def _keep(self, decoder: Decoder) -> None:
        loop = asyncio.get_running_loop()
        self._idle[decoder] = loop.call_later(self._idle_timeout_s, self._retire, decoder)

    def _retire(self, decoder: Decoder) -> None:
        if timer := self._idle.pop(decoder, None):
            timer.cancel()
        task = asyncio.create_task(decoder.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)


def _suffix_of(path: str) -> str:
    return path.rpartition(".")[2]
