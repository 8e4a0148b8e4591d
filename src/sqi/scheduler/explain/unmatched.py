"""Why no worker fits, and what to change."""

import difflib
import math
import re
from collections.abc import Collection, Iterator

from sqi.formatting import counted, some_of
from sqi.integrations.applications import BUILTIN_APPLICATIONS
from sqi.model.matching import requirements as names
from sqi.model.matching.matching import find_mismatches
from sqi.model.matching.mismatch import (
    Absent,
    Mismatch,
    NotReported,
    TooLittle,
    WrongValue,
    WrongVersion,
)
from sqi.model.matching.offer import split_version_tag
from sqi.model.matching.requirements import AttributeNeed, Need, Requirements
from sqi.model.matching.wording import describe_mismatch, describe_need, quantity, quoted
from sqi.model.versions import is_range, numeric_parts
from sqi.scheduler.explain.reasons import Reason
from sqi.scheduler.explain.survey import Miss, Survey
from sqi.scheduler.placement.queues import describe_groups
from sqi.scheduler.state import SchedulerState

_STANDARD_NAMES = (
    *(names.VCPU, names.MEMORY_MIB, names.GPU, names.GPU_MEMORY_MIB, names.SCRATCH_GIB),
    *(names.OS_FAMILY, names.OS_VERSION, names.OS_ID, names.CPU_ARCH),
    *(names.GPU_VENDOR, names.GPU_MODEL, names.COMPUTE_LOCATION),
)
# Firmware and the kernel keep a few percent, so a machine sold with 64 GiB reports less.
_JUST_UNDER = 0.9


def explain_unmatched(
    state: SchedulerState, requirements: Requirements, survey: Survey
) -> Iterator[Reason]:
    for kind, message in _findings(state, requirements, survey):
        yield Reason(kind, message, needs_action=True)


def _findings(
    state: SchedulerState, requirements: Requirements, survey: Survey
) -> Iterator[tuple[str, str]]:
    elsewhere = [it for it in survey.outsiders if not find_mismatches(requirements, it.offer)]
    if elsewhere or (survey.outsiders and not survey.worker_count):
        others = some_of(sorted(it.profile.name for it in elsewhere or survey.outsiders))
        yield (
            "other_farm",
            (
                f"no worker that fits serves {describe_groups(state, requirements)}; {others} "
                "serve only others: submit there, or change worker.farm_id and worker.queue_id"
            ),
        )
    if survey.nearest is None:
        if not survey.outsiders:
            yield "no_workers", "no worker has joined yet; start one with `sqi-worker start`"
        return
    unmet = survey.unmet
    for need in unmet:
        yield _advise(state, survey.nearest_by_need[need])
    ruling = [need for need in requirements.needs if survey.ruled_out[need]]
    if not unmet:
        together = " and ".join(map(describe_need, ruling))
        fix = "drop one of them, or equip a worker for all"
        yield "conflict", f"each requirement can be met, but not together: {together}; {fix}"
        # The farm has it elsewhere, so of all advice only that on an amount still holds.
        last = survey.nearest.mismatches[0]
        if len(survey.nearest.mismatches) == 1 and isinstance(last, TooLittle):
            lead = f"no worker that meets the rest meets {describe_need(last.need)}"
            yield _advise_on_amount(last, lead, survey.nearest.worker.profile.name)
    for need in ruling:
        share = f"{survey.ruled_out[need]:,} of {counted(survey.worker_count, 'worker')}"
        yield "requirement", f"{describe_need(need)} rules out {share}"
    lacks = " and ".join(map(_describe_lack, survey.nearest.mismatches))
    yield "nearest_miss", f"the nearest is {survey.nearest.worker.profile.name}, which {lacks}"


def _describe_lack(mismatch: Mismatch) -> str:
    name = mismatch.need.name
    if names.tag_key(name) and isinstance(mismatch, Absent | WrongVersion):
        return describe_mismatch(mismatch)
    if isinstance(mismatch, Absent | NotReported):
        return f"does not report {name}"
    return f"{describe_mismatch(mismatch)} for {name}"


def _advise(state: SchedulerState, miss: Miss) -> tuple[str, str]:
    mismatch, worker = miss.mismatches[0], miss.worker.profile.name
    need, tag = mismatch.need, names.tag_key(mismatch.need.name)
    lead = f"no worker meets {describe_need(need)}"
    offers = [worker_class.ceiling for worker_class in state.worker_classes.values()]
    versions = sorted({it for offer in offers for it in offer.versions.get(need.name, ())})
    have_versions = f"workers have {some_of([it.text for it in versions], shown=8)}"
    match mismatch:
        case TooLittle():
            return _advise_on_amount(mismatch, lead, worker)
        case WrongValue() if tag and mismatch.offered == ("",):
            fix = f"write {_entry_for(mismatch.need)} on the worker"
            return "empty_tag", f"{worker} {describe_mismatch(mismatch)}; {fix}"
        case WrongVersion():
            have = have_versions if versions else f"{worker} {describe_mismatch(mismatch)}"
            return "version", f"{lead}; {have}: widen the range, or add a worker within it"
        case WrongValue() if versions and numeric_parts(wanted := _wanted(mismatch.need)):
            fix = f"a version is asked for with a comparison, as in {quoted([f'=={wanted}'])}"
            return "version", f"{lead}; {have_versions}, and {fix}"
        case WrongValue():
            values = sorted({it for offer in offers for it in offer.attributes.get(need.name, ())})
            have = some_of([quoted([it]) for it in values], shown=6)
            return "value", f"{lead}; workers have {have}: ask for one, or add such a worker"
        case Absent() if tag:
            return _advise_on_tag(state, mismatch.need)
    return _advise_on_name(state, need, lead)


def _wanted(need: AttributeNeed) -> str:
    return (need.any_of + need.all_of)[0]


def _entry_for(need: AttributeNeed) -> str:
    """The manual tag that would meet the need."""
    tag, value = names.tag_key(need.name), _wanted(need)
    if is_range(value):
        return f"{tag}-VERSION=true" if tag in BUILTIN_APPLICATIONS else f"{tag}=VERSION"
    return f"{tag}={value}" if value else tag


def _advise_on_amount(mismatch: TooLittle, lead: str, worker: str) -> tuple[str, str]:
    need, most = mismatch.need, quantity(mismatch.need.name, mismatch.offered)
    is_memory = need.name in (names.MEMORY_MIB, names.GPU_MEMORY_MIB)
    if is_memory and mismatch.offered >= _JUST_UNDER * need.minimum:
        return "just_under", (
            f"{worker} has {most}, just under the {quantity(need.name, need.minimum)} asked for, "
            f"since a machine reports less than is fitted; ask for {math.floor(mismatch.offered)}"
        )
    fix = "ask for less, or add a larger worker"
    return "too_little", f"{lead}; the most is {most}, on {worker}: {fix}"


def _advise_on_tag(state: SchedulerState, need: AttributeNeed) -> tuple[str, str]:
    tag = names.tag_key(need.name)
    lead = f"no worker has the tag {tag}"
    application, release = split_version_tag(tag)
    present = {key for name in _offered_names(state) if (key := names.tag_key(name))}
    known = {split_version_tag(key)[0] for key in present} | BUILTIN_APPLICATIONS
    if (undashed := re.fullmatch(r"(.*[a-z])[_ ]?([0-9][0-9.v]*)", tag)) and undashed[1] in known:
        return "misspelt_tag", f"{lead}; did you mean {undashed[1]}-{undashed[2]}?"
    if application not in known and (meant := _closest(application, known)):
        meant += f"-{release}" if release else ""
        return "misspelt_tag", f"{lead}; did you mean {meant}?"
    releases = sorted(it for it in present - {tag} if it.startswith(f"{application}-"))
    if release and releases:
        have = some_of(releases, shown=6)
        return "version", f"{lead}; workers have {have}: ask for one, or install {release}"
    install = "install it on a worker, or " if application in BUILTIN_APPLICATIONS else ""
    return "missing_tag", f"{lead}; {install}add {_entry_for(need)} to a worker's capability_tags"


def _advise_on_name(state: SchedulerState, need: Need, lead: str) -> tuple[str, str]:
    known = _offered_names(state).union(_STANDARD_NAMES)
    if need.name in known:
        return "not_reported", f"{lead}: none reports a value for it; add one that does"
    is_attribute = isinstance(need, AttributeNeed)
    noun, section = ("attribute", "attributes") if is_attribute else ("amount", "amounts")
    known |= {names.TAG_PREFIX + application for application in BUILTIN_APPLICATIONS}
    alike = {name for name in known if name.startswith("attr.") == is_attribute}
    meant = _closest(need.name, alike, cutoff=0.85)
    fix = f"did you mean {meant}? If not, declare" if meant else "declare"
    return f"unknown_{noun}", (
        f"no worker knows the {noun} {need.name}; {fix} it under worker.{section} on a worker"
    )


def _offered_names(state: SchedulerState) -> set[str]:
    offers = (worker_class.ceiling for worker_class in state.worker_classes.values())
    return {name for offer in offers for name in (*offer.attributes, *offer.amounts)}


def _closest(word: str, known: Collection[str], cutoff: float = 0.74) -> str | None:
    return next(iter(difflib.get_close_matches(word, sorted(known), 1, cutoff)), None)
