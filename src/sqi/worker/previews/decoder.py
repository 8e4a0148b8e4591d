"""The agent's end of the child process that decodes images."""

import asyncio
import base64
import subprocess
import sys
from contextlib import suppress

from sqi.protocol.link import MAX_PREVIEW_BYTES
from sqi.worker.previews.limits import MAX_IMAGE_S

_KILL_TIMEOUT_S = 1.0  # a process stuck on a dead mount cannot die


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
        self._suffix = ""

    async def make_preview(self, path: str) -> bytes:
        suffix = path.rpartition(".")[2]
        if suffix != self._suffix:  # the process loads its decoders for its first file
            await self.close()
            self._suffix = suffix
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
