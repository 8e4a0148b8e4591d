"""A subject's history, most of which is compressed."""

import random
import tracemalloc
import uuid

from sqi.server.runtime.channel import Channel
from sqi.server.runtime.feed import KEPT_PER_SUBJECT, JobUpdate


def test_it_gives_back_exactly_what_it_has_not_forgotten():
    draw, channel, added = random.Random(1), Channel(0), []
    for _ in range(200):
        count = draw.choice([1, 3, 255, 256, 700, 2500])
        new = [(2 * seq, 0.5, seq) for seq in range(len(added) + 1, len(added) + count + 1)]
        added += new
        channel.extend(new, kept_count=1000)
        kept = added[channel.forgotten_seq // 2 :]
        assert min(1000, len(added)) <= channel.count == len(kept) <= 2000
        seq, limit = draw.randint(channel.forgotten_seq, added[-1][0]), draw.choice([1, 64, 900])
        assert channel.after(seq, limit) == [it for it in kept if it[0] > seq][:limit]


def test_old_updates_take_little_memory():
    tracemalloc.start()
    try:
        channel = Channel(0)
        for seq in range(1, KEPT_PER_SUBJECT // 2, 3):
            job_id = str(uuid.uuid4())
            updates = [
                (seq + at, float(seq), JobUpdate(job_id, status, f"shot {seq}", "ana", "q", ()))
                for at, status in enumerate(["pending", "running", "completed"])
            ]
            channel.extend(updates, KEPT_PER_SUBJECT)
        size_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size_bytes / channel.count < 80  # as objects they take about 300
