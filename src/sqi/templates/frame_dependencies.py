"""Reads which steps a step needs frame by frame.

A template says it in a variable of the step's environment, which keeps it legal OpenJD.
"""

from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from sqi.errors import InputError
from sqi.formatting import some_of
from sqi.model.frames.frame_links import LARGEST_OFFSET, OFFSET_PATTERN, FrameLink
from sqi.model.frames.frames import frame_axis
from sqi.model.task_space import TaskSpace
from sqi.templates.parts import Part
from sqi.templates.scope import Scope

VARIABLE = "SQI_FRAME_DEPENDENCIES"
MAX_FRAME_LINKS = 50  # of one step

_NEEDS_FRAMES = "give it an integer task parameter named Frame, or remove this line"


def refuse_outside_steps(job_environments: Iterable[Part]) -> None:
    for part in _variables(job_environments):
        raise part.error("this is about one step; move it to that step's 'stepEnvironments'")


def read_frame_links(
    step: Part,
    scope: Scope,
    tasks: TaskSpace,
    dependencies: Mapping[str, tuple[int, TaskSpace]],
) -> tuple[FrameLink, ...]:
    """`dependencies` has the position and the tasks of each step that this one depends on."""
    links: dict[str, FrameLink] = {}
    for part in _variables(step.items_of("stepEnvironments")):
        for line in dict.fromkeys(map(str.strip, scope.resolve_lines(part).splitlines())):
            if not line:
                continue
            try:
                name, link = _read_line(line, tasks, dependencies)
                if links.setdefault(name, link) != link:
                    raise InputError(f"step {name!r} has a line already; widen that one's offsets")
                if len(links) > MAX_FRAME_LINKS:
                    raise InputError(f"that makes more than {MAX_FRAME_LINKS} steps; name fewer")
            except InputError as error:
                raise scope.error(_at_line(part, line), f"{line[:80]!r}: {error}") from None
    return tuple(links.values())


def _variables(environments: Iterable[Part]) -> Iterator[Part]:
    for environment in environments:
        variables = environment.optional("variables")
        if part := variables and variables.optional(VARIABLE):
            yield part


def _read_line(
    line: str, tasks: TaskSpace, dependencies: Mapping[str, tuple[int, TaskSpace]]
) -> tuple[str, FrameLink]:
    name, offsets = _split(line, list(dependencies))
    order, needed = dependencies[name]
    first, last = min(offsets, default=0), max(offsets, default=0)
    if max(-first, last) > LARGEST_OFFSET:
        raise InputError(f"an offset is too large; keep within {LARGEST_OFFSET:,} frames")
    if frame_axis(tasks) is None:
        raise InputError(f"this step has no frames; {_NEEDS_FRAMES}")
    if frame_axis(needed) is None:
        raise InputError(f"step {name!r} has no frames; {_NEEDS_FRAMES}")
    return name, FrameLink(order, first, last)


def _split(line: str, names: list[str]) -> tuple[str, list[int]]:
    """A name may end in a number, so the longest one that fits is meant."""
    for offset_count in range(3):
        typed, *offsets = line.rsplit(None, offset_count)
        if not all(map(OFFSET_PATTERN.fullmatch, offsets)):
            break
        if name := _find(typed, names):
            return name, list(map(int, offsets))
    if not names:
        raise InputError("the step has no 'dependencies'; name the other step there too")
    raise InputError(
        f"write a step of this one's 'dependencies' ({some_of(names, 5)}) and at most two whole "
        f"numbers, as in '{names[0]} -1 1'"
    )


def _find(typed: str, names: list[str]) -> str | None:
    if typed in names:
        return typed
    alike = [it for it in names if it.casefold() == typed.strip("\"'").casefold()]
    return alike[0] if len(alike) == 1 else None


def _at_line(part: Part, line: str) -> Part:
    """The part, reported where that line of its text stands, if it stands there as it is."""
    start = part.anchor.line
    for number, typed in enumerate(part.lines[start : start + part.text().count("\n")], start + 1):
        if typed.strip() == line:
            return Part(part.node, replace(part.anchor, line=number), part.path, part.lines)
    return part
