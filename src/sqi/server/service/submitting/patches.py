"""What can be said of a change to a job without looking at the job."""

import re
from dataclasses import replace

from sqi.documents.values import suggest
from sqi.errors import BadRequestError
from sqi.model.job_options import OPTIONS, JobPatch, option_named
from sqi.server.service.submitting.submit import without_repeats


def checked(patch: JobPatch) -> JobPatch:
    """The patch in its usual spelling."""
    unset = tuple(dict.fromkeys(map(_option_name, patch.unset)))
    if both := [it for it in unset if it in patch.options]:
        raise BadRequestError(f"unset: {both[0]} is also given a value; leave one of them out")
    name = None if patch.name is None else patch.name.strip()
    if name == "":
        raise BadRequestError("name: it is empty; write one, or leave it out")
    if name and re.search(r"[\x00-\x1f\x7f-\x9f]", name):
        raise BadRequestError("name: it has a line break or another control character; remove it")
    return replace(patch, options=without_repeats(patch.options), unset=unset, name=name)


def _option_name(typed: str) -> str:
    if (option := option_named(typed)) is None:
        advice = suggest(typed, [it.name for it in OPTIONS])
        raise BadRequestError(f"unset: there is no option {typed[:80]!r}; {advice}")
    return option.name
