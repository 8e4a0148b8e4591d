"""How a job's options are shown in a form, and what the texts that come back mean."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sqi.errors import InputError, NotFoundError, SqiError
from sqi.model.frames.frame_links import split_offsets
from sqi.model.job_options import MAX_LIST_ITEMS, OPTIONS, JobOptions, Option
from sqi.protocol import api
from sqi.server.http.requests import BackendDep
from sqi.server.web.durations import read_duration, spell_duration
from sqi.server.web.field_errors import FieldError
from sqi.server.web.forms import Form
from sqi.server.web.pages.short_ids import find_job_id
from sqi.server.web.wording import OPTION_LABELS

_SHORT_ID_CHARS = 8
_WORD = re.compile(r"""["“]([^"”]*)["”]|'([^']*)'(?![^\s,;])|([^\s,;]+)""")


def option_texts(options: JobOptions) -> dict[str, str]:
    """What the fields hold for these options."""
    return {it.name: _spell(it, getattr(options, it.name)) for it in OPTIONS}


def _spell(option: Option, value: Any) -> str:
    if option.kind is bool:
        return "yes" if value else ""
    if option.name.endswith("_seconds"):
        return spell_duration(value)
    if option.metavar == "JOB":
        parts = (it.partition(" ") for it in value)
        return ", ".join(job_id[:_SHORT_ID_CHARS] + gap + rest for job_id, gap, rest in parts)
    if option.kind is tuple:
        return ", ".join(f'"{it}"' if re.search(r"[\s,;]", it) else it for it in value)
    return "" if value is None else str(value)


async def read_options(
    backend: BackendDep, form: Form, names: Collection[str], present: JobOptions
) -> dict[str, Any]:
    """The values of those of the named options whose fields are not empty."""
    values: dict[str, Any] = {}
    advice: dict[str, str] = {}
    for option in (it for it in OPTIONS if it.name in names and form.text(it.name)):
        try:
            values[option.name] = await _read(backend, form, option, present)
        except FieldError as error:
            advice |= error.advice_by_field
    holds = values.get("hold", "hold" not in names and present.hold)
    scouts = values.get("scout", "scout" not in names and present.scout)
    if holds and not scouts:
        advice.setdefault("scout", "write how many frames to scout, or untick Hold for approval")
    if advice:
        raise FieldError(advice)
    return values


async def _read(backend: BackendDep, form: Form, option: Option, present: JobOptions) -> object:
    name, text = option.name, form.text(option.name)
    if option.kind is bool:
        return True
    if name.endswith("_seconds"):
        return read_duration(name, text)
    if option.kind is int:
        return form.number(name, option.least)
    if option.read:
        try:
            return option.read(text)
        except ValueError as error:
            raise FieldError({name: str(error)}) from None
    items = [text] if option.kind is str else _split(name, text)
    if len(items) > MAX_LIST_ITEMS:
        raise FieldError({name: f"keep to {MAX_LIST_ITEMS:,} entries"})
    if any(len(it) > api.LONGEST_NAME for it in items):
        raise FieldError({name: f"keep to {api.LONGEST_NAME} characters"})
    if option.metavar == "JOB":
        known = [it.partition(" ")[0] for it in (*present.depends_on, *present.depends_on_frames)]
        items = [await _with_full_id(backend, name, it, known) for it in items]
    return text if option.kind is str else tuple(dict.fromkeys(items))


def _split(name: str, text: str) -> list[str]:
    if name == "depends_on_frames":  # an entry has spaces before its offsets
        entries = (it.strip().strip("\"'").strip() for it in re.split(r"[,;]", text))
    else:
        entries = ("".join(groups).strip() for groups in _WORD.findall(text))
    return list(filter(None, entries))


async def _with_full_id(backend: BackendDep, name: str, entry: str, known: Iterable[str]) -> str:
    """A job that is `known` already may have been deleted since."""
    given, *offsets = entry.split()
    try:
        split_offsets(entry)
    except InputError:
        advice = "write jobs like 3f9a, or 3f9a -1 1 with offsets, and put commas between them"
        raise FieldError({name: advice}) from None
    start = given.rpartition("/jobs/")[2].partition("?")[0].lower()  # its address will do
    own = {it for it in known if len(start) >= _SHORT_ID_CHARS and it.startswith(start)}
    try:
        job_id = own.pop() if len(own) == 1 else await find_job_id(backend, start)
    except NotFoundError as error:
        raise FieldError({name: str(error)}) from None
    if job_id is None:
        advice = f"no job's id starts with {given[:40]!r}; copy the id from that job's page"
        raise FieldError({name: advice})
    return " ".join([job_id, *offsets])


def advice_at_own_field(error: SqiError, inputs: Mapping[str, str]) -> dict[str, str]:
    """For a refusal that starts with the API's name of an option, or with a key of `inputs`."""
    place, _, advice = str(error).partition(": ")
    name = place if place in OPTION_LABELS else inputs.get(place)
    advice = re.sub(r"add --unset \S+", "take it out of this field", advice)
    return {name: advice} if name and advice else {}
