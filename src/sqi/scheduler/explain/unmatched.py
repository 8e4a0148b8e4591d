"""Why no worker fits, and what to change."""

import difflib
import re
from collections.abc import Collection, Iterator

from sqi.integrations.applications import BUILTIN_APPLICATIONS
from sqi.model.matching import requirements as names
from sqi.model.matching.matching import find_mismatches
from sqi.model.matching.mismatch import (
    Absent,
    OtherInstall,
    TooLittle,
    WrongValue,
    WrongVersion,
)
from sqi.model.matching.offer import split_version_tag
from sqi.model.matching.requirements import AttributeNeed, Need, Requirements
from sqi.model.versions import numeric_parts
from sqi.scheduler.explain import reasons
from sqi.scheduler.explain.names import queue_name, worker_names
from sqi.scheduler.explain.reasons import Reason, Sample
from sqi.scheduler.explain.survey import Miss, Survey, survey_workers
from sqi.scheduler.placement.classes import cached_by_classes
from sqi.scheduler.state import SchedulerState

_STANDARD_NAMES = (
    *(names.VCPU, names.MEMORY_MIB, names.GPU, names.GPU_MEMORY_MIB, names.SCRATCH_GIB),
    *(names.OS_FAMILY, names.OS_VERSION, names.OS_ID, names.CPU_ARCH),
    *(names.GPU_VENDOR, names.GPU_MODEL, names.COMPUTE_LOCATION, names.UPLOADS),
)
# Firmware and the kernel keep a few percent, so a machine sold with 64 GiB reports less.
_JUST_UNDER = 0.9


@cached_by_classes
def explain_unmatched(state: SchedulerState, requirements: Requirements) -> list[Reason]:
    return list(_findings(state, requirements, survey_workers(state, requirements)))


def _findings(
    state: SchedulerState, requirements: Requirements, survey: Survey
) -> Iterator[Reason]:
    elsewhere = [
        it for it in survey.other_queue_workers if not find_mismatches(requirements, it.offer)
    ]
    if elsewhere or (survey.other_queue_workers and not survey.worker_count):
        others = worker_names(elsewhere or survey.other_queue_workers)
        yield reasons.OtherFarm(queue_name(state, requirements), others)
    if survey.nearest is None:
        if not survey.other_queue_workers:
            yield reasons.NoWorkers()
        return
    unmet, nearest = survey.unmet, survey.nearest.worker.profile.name
    advice = [_advise(state, survey.nearest_by_need[need]) for need in unmet]
    # Of several needs of one absent tag, such as maya and its version, the last asks for the most.
    absent = (reasons.MissingTag, reasons.MisspeltTag)
    last_by_name = {it.need.name: it for it in advice if isinstance(it, absent)}
    for reason in advice:
        if not isinstance(reason, absent) or reason is last_by_name[reason.need.name]:
            yield reason
    ruling = tuple(need for need in requirements.needs if survey.ruled_out[need])
    if not unmet:
        yield reasons.Conflict(ruling)
        # Some other worker meets that need, so of all advice only that on an amount still holds.
        last = survey.nearest.mismatches[0]
        if len(survey.nearest.mismatches) == 1 and isinstance(last, TooLittle):
            yield _advise_on_amount(last, nearest, meets_the_rest=True)
    for need in ruling:
        yield reasons.RulesOut(need, survey.ruled_out[need], survey.worker_count)
    yield reasons.NearestMiss(nearest, survey.nearest.mismatches)


def _advise(state: SchedulerState, miss: Miss) -> Reason:
    mismatch, worker = miss.mismatches[0], miss.worker.profile.name
    name, tag = mismatch.need.name, names.tag_key(mismatch.need.name)
    offers = [worker_class.ceiling for worker_class in state.worker_classes.values()]
    in_order = sorted({it for offer in offers for it in offer.versions.get(name, ())})
    versions = Sample.of([it.text for it in in_order])
    match mismatch:
        case TooLittle():
            return _advise_on_amount(mismatch, worker, meets_the_rest=False)
        case WrongValue(need) if tag and mismatch.offered == ("",):
            return reasons.EmptyTag(need, worker)
        case OtherInstall():
            return reasons.Conflict(mismatch.together)
        case WrongVersion(need):
            return reasons.OtherVersion(need, "out_of_range", versions, worker)
        case WrongValue(need) if versions.count and numeric_parts(need.first_value):
            return reasons.OtherVersion(need, "no_comparison", versions, worker)
        case WrongValue(need):
            values = sorted({it for offer in offers for it in offer.attributes.get(name, ())})
            return reasons.OtherValue(need, Sample.of(values))
        case Absent(need) if tag:
            return _advise_on_tag(state, need, worker)
    return _advise_on_name(state, mismatch.need)


def _advise_on_amount(mismatch: TooLittle, worker: str, *, meets_the_rest: bool) -> Reason:
    need, offered = mismatch.need, mismatch.offered
    is_memory = need.name in (names.MEMORY_MIB, names.GPU_MEMORY_MIB)
    if is_memory and not need.is_measured and offered >= _JUST_UNDER * need.minimum:
        return reasons.JustUnder(need, worker, offered)
    return reasons.NoneLargeEnough(need, worker, offered, meets_the_rest)


def _advise_on_tag(state: SchedulerState, need: AttributeNeed, worker: str) -> Reason:
    tag = names.tag_key(need.name)
    application, release = split_version_tag(tag)
    present = {key for name in _offered_names(state) if (key := names.tag_key(name))}
    known = {split_version_tag(key)[0] for key in present} | BUILTIN_APPLICATIONS
    if (undashed := re.fullmatch(r"(.*[a-z])[_ ]?([0-9][0-9.v]*)", tag)) and undashed[1] in known:
        return reasons.MisspeltTag(need, f"{undashed[1]}-{undashed[2]}")
    if application not in known and (meant := _closest(application, known)):
        return reasons.MisspeltTag(need, f"{meant}-{release}" if release else meant)
    releases = sorted(it for it in present - {tag} if it.startswith(f"{application}-"))
    if release and releases:
        return reasons.OtherVersion(need, "no_such_tag", Sample.of(releases), worker)
    return reasons.MissingTag(need)


def _advise_on_name(state: SchedulerState, need: Need) -> Reason:
    known = _offered_names(state).union(_STANDARD_NAMES)
    if need.name in known:
        return reasons.NoneReports(need)
    known |= {names.TAG_PREFIX + application for application in BUILTIN_APPLICATIONS}
    alike = {it for it in known if it.startswith("attr.") == isinstance(need, AttributeNeed)}
    meant = _closest(need.name, alike, cutoff=0.85)
    if isinstance(need, AttributeNeed):
        return reasons.UnknownAttribute(need, meant)
    return reasons.UnknownAmount(need, meant)


def _offered_names(state: SchedulerState) -> set[str]:
    offers = (worker_class.ceiling for worker_class in state.worker_classes.values())
    return {name for offer in offers for name in (*offer.attributes, *offer.amounts)}


def _closest(word: str, known: Collection[str], cutoff: float = 0.74) -> str | None:
    return next(iter(difflib.get_close_matches(word, sorted(known), 1, cutoff)), None)
