"""What the agent and a runner tell each other, as lines of JSON on the runner's stdin and stdout.

Both ends are the same installation, so these may change freely.
"""

import msgspec
from msgspec import Struct

from sqi.protocol.link import Assign, Finished, Progress


class Run(Struct, frozen=True, tag=True):
    assign: Assign
    variables: dict[str, str]
    log_path: str
    note: str = ""  # the first line of the log


class Cancel(Struct, frozen=True, tag=True):
    attempt_id: str
    max_grace_s: float | None = None  # shortens the grace period that the template asks for


class Close(Struct, frozen=True, tag=True):
    """End the kept session, into the log of its last task. Otherwise the next Run goes on in it."""


class Kept(Struct, frozen=True, tag=True):
    """In place of a bare Finished: the task succeeded, and its session can run another."""

    result: Finished


class Closed(Struct, frozen=True, tag=True):
    trouble: str = ""


Command = Run | Cancel | Close
Report = Progress | Finished | Kept | Closed


def encode_line(message: Command | Report) -> bytes:
    return msgspec.json.encode(message) + b"\n"


decode_command = msgspec.json.Decoder(Command).decode
decode_report = msgspec.json.Decoder(Report).decode
