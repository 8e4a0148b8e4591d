"""Task spaces with frames, and what their tasks need of each other, by listing every frame."""

import re

from sqi.model.task_space import (
    Axis,
    ContiguousChunks,
    Listed,
    NoncontiguousChunks,
    Numbers,
    Run,
    TaskSpace,
    with_adaptive_chunks,
)


def frame_space(*ranges, size=None, chunks=ContiguousChunks, layers=1, frames_first=False):
    numbers = Numbers(tuple(Run(it.start, len(it), it.step) for it in ranges))
    return _with_layers(chunks(numbers, size) if size else numbers, layers, frames_first)


def _with_layers(values, layers, frames_first):
    kind = "INT" if isinstance(values, Listed | Numbers) else "CHUNK[INT]"
    if layers == 1:
        return TaskSpace(values.count, (Axis("Frame", kind, values),))
    names = Listed(tuple(f"layer{it}" for it in range(layers)))
    strides = (layers, 1) if frames_first else (1, values.count)
    axes = Axis("Frame", kind, values, strides[0]), Axis("Layer", "STRING", names, strides[1])
    return TaskSpace(values.count * layers, axes)


def draw_space(random, most_frames=30, most_parts=3):
    if random.random() < 0.25:  # the usual step, which has a way of its own
        first, step = random.randint(-5, 10), random.choice([1, 1, 2, 3])
        frames = range(first, first + step * random.randint(1, most_frames), step)
        return frame_space(frames, size=random.choice([None, 1, 3, 4]))
    count = random.choice([1, random.randint(1, most_parts)])
    first, *more = (_draw_piece(random, most_frames) for _ in range(count))
    return first.appended(*more) if more else first


def _draw_piece(random, most_frames):
    layers, frames_first = random.choice([1, 1, 2, 3]), random.random() < 0.5
    if random.random() < 0.15:
        frames = random.sample(range(-5, 30), random.randint(1, min(8, most_frames)))
        return _with_layers(Listed(tuple(map(str, frames))), layers, frames_first)
    ranges, first = [], random.randint(-8, 10)
    for _ in range(count := random.choice([1, 1, 2, 3])):
        step = random.choice([1, 1, 2, 2, 3, 5])
        run = range(first, first + step * random.randint(1, max(1, most_frames // count)), step)
        ranges.append(run[::-1] if random.random() < 0.2 else run)
        first = run[-1] + random.choice([1, 1, 2, 6])
    if random.random() < 0.2:
        random.shuffle(ranges)
    size = random.choice([None, None, 1, 2, 3, 7, 12])
    chunks = random.choice([ContiguousChunks, NoncontiguousChunks])
    space = frame_space(*ranges, size=size, chunks=chunks, layers=layers, frames_first=frames_first)
    return with_adaptive_chunks(space, "Frame", 60.0) if size and random.random() < 0.2 else space


def draw_offsets(random):
    if random.random() < 0.4:
        return 0, 0
    first = random.randint(-6, 4)
    return first, first + random.choice([0, 0, 1, 2, 9])


def listed_frames(space, retired=()):
    """Each task's frames, read from the parameter that a worker would get."""
    listed = {}
    for task in (it for it in range(space.count) if it not in retired):
        listed[task] = set()
        for part in space.parameters(task)["Frame"].value.split(","):
            first, last, step = re.fullmatch(r"(-?\d+)(?:-(-?\d+))?(?::(\d+))?", part).groups()
            listed[task].update(range(int(first), int(last or first) + 1, int(step or 1)))
    return listed


def listed_needs(rendered, wanted, offsets):
    """For each task of `wanted`, the tasks of `rendered` that it needs."""
    present = set().union(*rendered.values())

    def needed_frames(frame):
        low, high = frame + offsets[0], frame + offsets[1]
        if not present or high < min(present) or low > max(present):
            return set()
        return present & set(range(low, high + 1)) or {max(it for it in present if it < low)}

    needs = {}
    for task, frames in wanted.items():
        needed = set().union(*map(needed_frames, frames))
        needs[task] = {other for other, its in rendered.items() if its & needed}
    return needs
