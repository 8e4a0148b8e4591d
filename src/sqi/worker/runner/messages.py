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


class Cancel(Struct, frozen=True, tag=True):
    attempt_id: str
    max_grace_s: float | None = None  # shortens the grace period that the template asks for


def encode_line(message: Run | Cancel | Progress | Finished) -> bytes:
    return msgspec.json.encode(message) + b"\n"


decode_command = msgspec.json.Decoder(Run | Cancel).decode
decode_report = msgspec.json.Decoder(Progress | Finished).decode
