"""Links that keep order within a connection, as TCP does, and promise nothing else."""

from collections import deque
from dataclasses import dataclass, field


@dataclass(eq=False)
class Link:
    number: int
    worker: object
    machine: object  # as its Hello describes it
    up: deque = field(default_factory=deque)  # the scheduler's events
    down: deque = field(default_factory=deque)  # its Send effects
    is_closed_by_server: bool = False
    problem: str = ""  # the last that has arrived
    stall_limits_s: dict = field(default_factory=dict)  # as last sent, by attempt id
    follows_ids: dict = field(default_factory=dict)  # as it was when each was sent, likewise

    @property
    def is_abandoned(self):
        return self.worker.link is not self


def arrivals(queue, random, *, is_faulty):
    """Take what arrives now. The rest is delayed, and a message may arrive again."""
    while queue and not (is_faulty and random.random() < 0.15):
        yield queue[0] if is_faulty and random.random() < 0.08 else queue.popleft()
