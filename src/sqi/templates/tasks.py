"""Turns a step's resolved parameter space into a TaskSpace, without listing its tasks."""

import re
from collections import deque
from collections.abc import Mapping

from msgspec.structs import replace

from sqi.model.task_space import (
    Axis,
    ContiguousChunks,
    Listed,
    NoncontiguousChunks,
    Numbers,
    Run,
    TaskSpace,
    Values,
    with_adaptive_chunks,
)
from sqi.templates.library import spec

MAX_TASKS_PER_JOB = 100_000_000
TOO_MANY_TASKS = (
    f"the job has more than {MAX_TASKS_PER_JOB:,} tasks; "
    "shorten the ranges, use larger chunks, or split it into several jobs"
)

_Definition = spec.RangeListTaskParameterDefinition | spec.RangeExpressionTaskParameterDefinition


def task_space(space: spec.StepParameterSpace | None) -> TaskSpace:
    if space is None:
        return TaskSpace()
    axes = {
        str(name): Axis(str(name), definition.type.value, _values(definition))
        for name, definition in space.taskParameterDefinitions.items()
    }
    # The library has checked the combination's syntax and lengths, but keeps its parser private.
    tokens = re.findall(r"\w+|[*(,)]", space.combination or "*".join(axes))
    tasks = _product(deque(tokens), axes)
    for name, definition in space.taskParameterDefinitions.items():
        if definition.chunks and (target_s := int(definition.chunks.targetRuntimeSeconds or 0)):
            return with_adaptive_chunks(tasks, str(name), target_s)
    return tasks


def _product(tokens: deque[str], axes: Mapping[str, Axis]) -> TaskSpace:
    """`A * B`: the rightmost factor changes fastest."""
    product = _factor(tokens, axes)
    while tokens and tokens[0] == "*":
        tokens.popleft()
        factor = _factor(tokens, axes)
        slowed = (replace(axis, stride=axis.stride * factor.count) for axis in product.axes)
        product = TaskSpace(product.count * factor.count, (*slowed, *factor.axes))
    return product


def _factor(tokens: deque[str], axes: Mapping[str, Axis]) -> TaskSpace:
    """A name, or `(A, B)`, whose equally long members advance together."""
    token = tokens.popleft()
    if token != "(":
        return TaskSpace(axes[token].values.count, (axes[token],))
    members = [_product(tokens, axes)]
    while tokens.popleft() == ",":
        members.append(_product(tokens, axes))
    return TaskSpace(members[0].count, tuple(axis for member in members for axis in member.axes))


def _values(definition: _Definition) -> Values:
    chunks = definition.chunks
    if chunks is None:
        if isinstance(definition.range, list):
            return Listed(tuple(f"{item}" for item in definition.range))
        return _numbers(definition)
    contiguous = chunks.rangeConstraint == spec.TaskChunksRangeConstraint.CONTIGUOUS
    kind = ContiguousChunks if contiguous else NoncontiguousChunks
    return kind(_numbers(definition), int(chunks.defaultTaskCount))


def _numbers(definition: _Definition) -> Numbers:
    if isinstance(definition.range, list):
        return Numbers(tuple(Run(int(item), 1) for item in definition.range))
    # A descending part reports a positive step, so its direction is read from its values.
    return Numbers(
        tuple(
            Run(part[0], len(part), part[1] - part[0] if len(part) > 1 else 1)
            for part in definition.range.ranges
        )
    )
