"""Many workers in one thread. They speak the protocol over real WebSockets, and run nothing."""

import asyncio
import resource
import secrets
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import msgspec
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.protocol import State
from websockets.uri import parse_uri

from benchmarks.rig import cpu_seconds
from sqi.model.profile import Tag, WorkerProfile
from sqi.model.states import Outcome
from sqi.protocol import link as wire
from sqi.worker.servers import retry_pause_s
from tests.support.farm import wait_until

CLASS_COUNT = 50

_SAMPLE_COUNT = 20_000  # assignments in one run
_OUTPUT = b"Fra:12 Mem:512.25M (Peak 640.00M) | Time:00:03.21 | Rendering 41 / 64 samples\n" * 50


class _Heard(msgspec.Struct):
    """Of any message, the little that a worker which runs nothing needs."""

    type: str
    attempt_id: str = ""
    task_id: str = ""
    heartbeat_interval_s: float = 0.0
    stored_bytes: int | None = None
    pause_s: float = 0.0


_decode = msgspec.json.Decoder(list[_Heard]).decode


class _Worker(asyncio.Protocol):
    def __init__(self, fleet, number, credential):
        self._fleet, self._credential = fleet, credential
        self._incarnation = secrets.token_hex(8)
        tags = {"os": Tag("linux", "auto"), f"class{number % CLASS_COUNT}": Tag("true", "manual")}
        for name in ("maya", "maya-2025", "houdini", "houdini-20.5", "nuke", "nuke-15.1"):
            tags[name] = Tag("true", "builtin")
        self._profile = WorkerProfile(
            name=fleet.name_of(number), tags=tags, cpu_count=1, ram_mb=64000
        )
        self.held = {}  # attempt id -> its result, once it has one
        self._is_welcome = False
        self._failure_count = 0
        self._heartbeat = None

    async def stay_connected(self):
        uri = parse_uri(self._fleet.url.replace("http", "ws", 1) + wire.LINK_PATH)
        while True:
            self._socket, self._closed = ClientProtocol(uri, max_size=None), asyncio.Event()
            with suppress(OSError):
                await self._fleet.loop.create_connection(lambda: self, uri.host, uri.port)
                try:
                    await self._closed.wait()
                finally:
                    self._transport.abort()
            self._failure_count += 1
            await asyncio.sleep(retry_pause_s(self._failure_count))

    def connection_made(self, transport):
        self._transport = transport
        request = self._socket.connect()
        request.headers["Authorization"] = f"Bearer {self._credential}"
        self._socket.send_request(request)
        self._flush()

    def connection_lost(self, _error):
        self._fleet.online_count -= self._is_welcome
        self._is_welcome = False
        if self._heartbeat:
            self._heartbeat.cancel()
        self._closed.set()

    def data_received(self, data):
        self._socket.receive_data(data)
        for event in self._socket.events_received():
            if not isinstance(event, Frame):
                hello = wire.PROTOCOL_VERSION, "simulated", self._incarnation, self._profile
                self._send([wire.Hello(*hello, tuple(self.held))])
            elif event.opcode is Opcode.BINARY:
                self._hear(_decode(event.data))
        self._flush()
        if self._socket.state is not State.OPEN and self._socket.close_expected():
            self._transport.close()

    def finish_held(self):
        self._send([self._finish(key) for key, result in self.held.items() if result is None])

    def print_held(self, offset=0):
        self._send([wire.LogPiece(key, offset, _OUTPUT) for key in self.held])

    def _hear(self, messages):
        answers = []
        for message in messages:
            if message.type == "Assign":
                self._fleet.task_ids.append(message.task_id)
                self.held[message.attempt_id] = None
                answers.append(wire.Progress(message.attempt_id))
                if not self._fleet.is_holding:
                    answers.append(self._finish(message.attempt_id))
            elif message.type == "Acknowledge":
                self._fleet.acknowledged_count += (
                    self.held.pop(message.attempt_id, None) is not None
                )
            elif message.type == "LogStored" and message.stored_bytes:
                self._fleet.stored_piece_count += 1
                self._fleet.loop.call_later(message.pause_s, self.print_held, message.stored_bytes)
            elif message.type == "Stop":
                answers.append(self._finish(message.attempt_id, Outcome.CANCELED))
            elif message.type == "Probe":
                answers.append(wire.Probe())
            elif message.type == "Welcome":
                self._is_welcome, self._failure_count = True, 0
                self._fleet.online_count += 1
                self._beat_in(message.heartbeat_interval_s)
                answers += filter(None, self.held.values())
        self._send(answers)

    def _finish(self, attempt_id, outcome=Outcome.SUCCEEDED):
        self._fleet.finished_count += 1
        result = self.held[attempt_id] = wire.Finished(attempt_id, outcome, 0)
        return result

    def _beat_in(self, interval_s):
        def beat():
            self._send([wire.Heartbeat()])
            self._beat_in(interval_s)

        self._heartbeat = self._fleet.loop.call_later(interval_s, beat)

    def _send(self, messages):
        if messages and self._socket.state is State.OPEN and not self._closed.is_set():
            self._socket.send_binary(wire.encode_frame(messages))
            self._flush()

    def _flush(self):
        if data := b"".join(self._socket.data_to_send()):
            self._transport.write(data)


class Fleet:
    """While it is holding, each task runs for ever. Otherwise each succeeds at once."""

    def __init__(self, farm, worker_count, *, is_holding=False, idle_count=0):
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self.url, self.is_holding = farm.url, is_holding
        self.online_count = self.finished_count = self.acknowledged_count = 0
        self.stored_piece_count = 0
        self.busy_count = worker_count - idle_count  # the farm has no work for the others
        self.task_ids = []  # of every assignment
        self._workers = [
            _Worker(self, number, farm.api.post("/worker/enroll").json()["credential"])
            for number in range(worker_count)
        ]

    def name_of(self, number):
        return f"node{number:05}"

    def __enter__(self):
        self.loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self.loop.run_until_complete, args=[self._run()])
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self.loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self.loop.close()

    @property
    def is_online(self):
        return self.online_count == len(self._workers)

    def is_at_rest(self):
        """Each busy worker holds a task, and every result has been acknowledged."""
        ended_count = len(self.task_ids) - self.busy_count
        return self.finished_count == self.acknowledged_count == ended_count

    def stop_holding(self):
        def finish_all():
            self.is_holding = False
            for worker in self._workers:
                worker.finish_held()

        self.loop.call_soon_threadsafe(finish_all)

    def start_printing(self, over_s):
        """From then on, each task that is held has output whenever the server wants some."""
        for number, worker in enumerate(self._workers):
            delay_s = over_s * number / len(self._workers)
            self.loop.call_soon_threadsafe(self.loop.call_later, delay_s, worker.print_held)

    async def _run(self):
        tasks = [asyncio.create_task(worker.stay_connected()) for worker in self._workers]
        await self._stop.wait()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


class Pace(NamedTuple):
    rate: float
    cost_s: float  # of the server's processor, for each assignment


def measure_pace(farm, fleet):
    """Let the workers run free for a while, and wait until each holds a task again."""
    before, started_s, used_s = (
        fleet.acknowledged_count,
        time.perf_counter(),
        cpu_seconds(farm.server),
    )
    fleet.stop_holding()
    wait_until(lambda: fleet.acknowledged_count >= before + _SAMPLE_COUNT, "assignments")
    fleet.is_holding = True
    wait_until(fleet.is_at_rest, "the last results")
    count = fleet.acknowledged_count - before
    return Pace(
        count / (time.perf_counter() - started_s), (cpu_seconds(farm.server) - used_s) / count
    )
