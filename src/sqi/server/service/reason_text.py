"""The scheduler's reasons and shortages in words, and as the API gives them."""

import math
from typing import Any

import msgspec

from sqi.formatting import counted, duration, frame_noun, some_of
from sqi.integrations.applications import BUILTIN_APPLICATIONS
from sqi.model import paths
from sqi.model.lending.availability import Unavailable
from sqi.model.matching import requirements as names
from sqi.model.matching.mismatch import Absent, Mismatch, NotReported, WrongValue, WrongVersion
from sqi.model.matching.offer import split_version_tag
from sqi.model.matching.requirements import AttributeNeed
from sqi.model.matching.wording import describe_mismatch, describe_need, quantity, quoted
from sqi.model.versions import is_range
from sqi.model.worker_patterns import ANY_WORKER, WorkerChoice
from sqi.protocol import api
from sqi.scheduler.explain import reasons
from sqi.scheduler.explain.demand import Shortage
from sqi.scheduler.explain.reasons import JobName, QueueName, Reason, Sample
from sqi.server.service.fleet_text import describe_fleet_reason

_MEMORY_FIX = (
    "add a larger worker, or make the job lighter and `sqi retry` it, "
    "which forgets what was measured"
)

_UNAVAILABLE = {
    Unavailable.PAUSED: "paused at the machine",
    Unavailable.ON_BATTERY: "on battery",
    Unavailable.OUTSIDE_HOURS: "outside their hours",
    Unavailable.IN_USE: "in use by somebody",
    Unavailable.IDLENESS_UNKNOWN: "not known to be idle",
    Unavailable.STARTING: "about to say whether they are available",
}


def view_reason(reason: Reason) -> api.Reason:
    return api.Reason(
        kind=reason.kind,
        message=describe_reason(reason),
        needs_action=reason.needs_action,
        details=_details(reason),
    )


def describe_reason(reason: Reason) -> str:
    if isinstance(reason, reasons.MatchReason):
        return _describe_unmatched(reason)
    if isinstance(reason, reasons.SteeringReason):
        return _describe_steering(reason)
    if isinstance(reason, reasons.MemoryReason):
        return _describe_memory(reason)
    if isinstance(reason, reasons.FleetReason):
        return describe_fleet_reason(reason)
    return _describe_wait(reason)


def describe_shortage(shortage: Shortage) -> str:
    where = f" in {describe_queue(shortage.submitted_to)}" if shortage.submitted_to else ""
    if shortage.choice is not ANY_WORKER:
        where = f" that {describe_choice(shortage.choice)} allows"
    return (" and ".join(map(describe_need, shortage.needs)) or "any worker") + where


def describe_choice(choice: WorkerChoice) -> str:
    return _spell_choice(Sample.of(choice.only.patterns), Sample.of(choice.exclude.patterns))


def describe_queue(name: QueueName) -> str:
    parts = (("queue", name.queue), ("farm", name.farm))
    return " of ".join(f"{noun} {text}" for noun, text in parts if text) or "its queue"


def _details(reason: Reason) -> dict[str, Any]:
    details: dict[str, Any] = msgspec.to_builtins(reason)
    if isinstance(reason, reasons.NearestMiss):
        # A version is its text to a client; its parsed form is the matcher's own.
        for mismatch, fields in zip(reason.mismatches, details["mismatches"], strict=True):
            if isinstance(mismatch, WrongVersion):
                fields["offered"] = [version.text for version in mismatch.offered]
    return details


def _describe_unmatched(reason: reasons.MatchReason) -> str:
    match reason:
        case reasons.NoWorkers():
            return "no worker has joined yet; start one with `sqi-worker start`"
        case reasons.OtherFarm(queue, workers):
            return (
                f"no worker that fits serves {describe_queue(queue)}; {_listed(workers)} "
                "serve only others: submit there, or change worker.farm_id and worker.queue_id"
            )
        case reasons.Conflict(needs):
            together = " and ".join(map(describe_need, needs))
            fix = "drop one of them, or equip a worker for all"
            return f"each requirement can be met, but not together: {together}; {fix}"
        case reasons.RulesOut(need, ruled_out, worker_count):
            share = f"{ruled_out:,} of {counted(worker_count, 'worker')}"
            return f"{describe_need(need)} rules out {share}"
        case reasons.Origin(need, origin):
            return f"{describe_need(need)} is required because {origin}"
        case reasons.NearestMiss(worker, mismatches):
            lacks = dict.fromkeys(map(_describe_lack, mismatches))  # two needs may name one tag
            return f"the nearest is {worker}, which {' and '.join(lacks)}"
        case reasons.NoneLargeEnough(need, worker, offered, meets_the_rest):
            nobody = "no worker that meets the rest" if meets_the_rest else "no worker"
            fix = _MEMORY_FIX if need.is_measured else "ask for less, or add a larger worker"
            return (
                f"{nobody} meets {describe_need(need)}; the most is "
                f"{quantity(need.name, offered)}, on {worker}: {fix}"
            )
        case reasons.JustUnder(need, worker, offered):
            return (
                f"{worker} has {quantity(need.name, offered)}, just under the "
                f"{quantity(need.name, need.minimum)} asked for, since a machine reports less than "
                f"is fitted; ask for {math.floor(offered)}"
            )
        case reasons.EmptyTag(need, worker):
            has = describe_mismatch(WrongValue(need, ("",)))
            return f"{worker} {has}; write {_manual_tag_for(need)} on the worker"
        case reasons.OtherVersion():
            return _describe_version(reason)
        case reasons.OtherValue(need, offered):
            have = some_of([quoted([it]) for it in offered.first], 6, offered.count)
            fix = "ask for one, or add such a worker"
            return f"no worker meets {describe_need(need)}; workers have {have}: {fix}"
        case reasons.MisspeltTag(need, suggestion):
            return f"no worker has the tag {names.tag_key(need.name)}; did you mean {suggestion}?"
        case reasons.MissingTag(need):
            tag = names.tag_key(need.name)
            # An application's versions and plug-ins follow its name and a dash.
            is_detectable = tag.partition("-")[0] in BUILTIN_APPLICATIONS
            install = "install it on a worker, or " if is_detectable else ""
            fix = f"{install}add {_manual_tag_for(need)} to a worker's capability_tags"
            return f"no worker has the tag {tag}; {fix}"
        case reasons.NoneReports(need):
            fix = "add one that does"
            return f"no worker meets {describe_need(need)}: none reports a value for it; {fix}"
        case reasons.UnknownAttribute() | reasons.UnknownAmount():
            noun, meant = reason.kind.removeprefix("unknown_"), reason.suggestion
            fix = f"did you mean {meant}? If not, declare" if meant else "declare"
            return (
                f"no worker knows the {noun} {reason.need.name}; "
                f"{fix} it under worker.{noun}s on a worker"
            )


def _describe_wait(reason: reasons.WaitReason) -> str:
    match reason:
        case reasons.UndefinedPool(pool):
            command = f"`sqi pools set {pool} --seats N`"
            return f"the usage pool {pool} is not defined; an admin can define it with {command}"
        case reasons.SmallPool(pool, wanted_seats, seats):
            return (
                f"a task needs {wanted_seats} seats of the usage pool {pool}, which has {seats}; "
                f"ask for fewer, or enlarge it with `sqi pools set {pool} --seats N`"
            )
        case reasons.UnmappedPath(parameter, path, locations, left_root, system, workers):
            others = f" and {counted(workers.count - 1, 'other')}" if workers.count > 1 else ""
            where = f"worker {workers.first[0]}{others}, so its tasks cannot run there"
            return paths.UnmappedPath(parameter, path, locations, left_root).describe(where, system)
        case reasons.Parked(cause):
            return f"the job is paused, as {cause}; mend the cause, then `sqi resume` it"
        case reasons.Paused():
            return "the job is paused"
        case reasons.QueuePaused(queue):
            return f"{describe_queue(queue)} is paused"
        case reasons.AwaitsJobs(jobs):
            awaited = some_of([f"{it.name} ({it.id[:8]})" for it in jobs.first], total=jobs.count)
            return f"it waits for job {awaited} to complete"
        case reasons.AwaitsSteps(steps):
            return f"it waits for step {_listed(steps)} to complete"
        case reasons.Deferred(seconds_left, cause):
            return f"it tries again in {_rounded(seconds_left)}, at no cost, after: {cause}"
        case reasons.RetryDelay(task_count, seconds_left):
            tasks, left = counted(task_count, "task"), _rounded(seconds_left)
            return f"{tasks} that failed will be tried again, the first in {left}"
        case reasons.Offline(workers):
            return f"offline, but would fit: {_listed(workers)}"
        case reasons.Stopping(workers):
            return f"about to stop, but would fit: {_listed(workers)}"
        case reasons.Disabled(workers):
            fix = "`sqi workers enable` puts them back"
            return f"disabled, but would fit: {_listed(workers)}; {fix}"
        case reasons.WorkerProblem(workers, problem):
            others = f" and {counted(workers.count - 1, 'other')}" if workers.count > 1 else ""
            first = f"on {workers.first[0]}, " if others else ""
            return f"{workers.first[0]}{others} would fit, but can take no work: {first}{problem}"
        case reasons.ComeOn(workers, at, _, or_when_idle):
            come = "comes" if workers.count == 1 else "come"
            sooner = ", or sooner if left idle" if or_when_idle else ""
            fitting = counted(workers.count, "fitting worker")
            return f"{fitting} {come} on at {at}{sooner}: {_listed(workers)}"
        case reasons.Unavailable(workers, cause, detail):
            state = _UNAVAILABLE[Unavailable(cause)]
            return f"{state}{detail and f' ({detail})'}, but would fit: {_listed(workers)}"
        case reasons.HoursEnd(workers, task_seconds):
            return (
                f"a task takes about {_rounded(task_seconds)}, which is longer than the hours that "
                f"are left on {_listed(workers)}, so it waits for another worker"
            )
        case reasons.AllocationsEnd(workers):
            return f"too near the end of their allocations to finish a task: {_listed(workers)}"
        case reasons.Quarantined(workers, seconds_left, last_failure):
            return (
                f"quarantined for {_rounded(seconds_left)} more, after failing tasks that then "
                f"succeeded elsewhere ({last_failure}): {_listed(workers)}; "
                "`sqi workers release` ends that"
            )
        case reasons.CapReached(scope, name, cap):
            return f"{scope} {name} has reached its cap of {counted(cap, 'task')} at a time"
        case reasons.PoolFull(pool, in_use, seats, counted_per):
            used = f"{in_use} of {counted(seats, 'seat')} in use"
            return f"the usage pool {pool} has {used}, counted per {counted_per}"
        case reasons.SeatsHeldForOther(jobs):
            return f"seats of its pool are held for {_listed_jobs(jobs)}"
        case reasons.Held(workers):
            return f"held for it, and taking no other work until there is room: {_listed(workers)}"
        case reasons.Busy(workers, used_up):
            scarce = f" (too little {' and '.join(used_up)} is free)" if used_up else ""
            return f"fitting, but busy{scarce}: {_listed(workers)}"
        case reasons.HeldForOther(workers, jobs):
            return f"held for a larger task of {_listed_jobs(jobs)}: {_listed(workers)}"
        case reasons.OtherWorkerFirst(workers, has_failed):
            ending = "has failed" if has_failed else "last ran"
            return f"it {ending} on {_listed(workers)}, and so tries another worker first"
        case reasons.WorkAhead(task_count, jobs):
            return f"ahead in the queue: {counted(task_count, 'task')} of {_listed_jobs(jobs)}"
        case reasons.FairShare(owners):
            return f"at this priority it shares the farm with {_listed(owners)}"


def _describe_steering(reason: reasons.SteeringReason) -> str:
    match reason:
        case reasons.NoneAllowed(only, exclude, workers):
            return (
                f"every worker that fits is ruled out by {_spell_choice(only, exclude)}: "
                f"{_listed(workers)}; allow one of them"
            )
        case reasons.UnknownWorker(option, patterns, suggestion):
            fix = f"did you mean {suggestion}?" if suggestion else "`sqi workers` lists their names"
            if any("[" in it for it in patterns.first):
                fix = f"brackets stand for one character, as in render0[1-4]; {fix}"
            return f"--{option} {_listed(patterns)} matches no known worker; {fix}"
        case reasons.RuledOut(only, exclude, workers):
            return f"ruled out by {_spell_choice(only, exclude)}, but would fit: {_listed(workers)}"
        case reasons.WorkerLimit(max_workers, workers):
            limit = f"its limit of {counted(max_workers, 'worker')} (--max-workers)"
            return f"the job has reached {limit}, and runs on {_listed(workers)}"
        case reasons.AwaitsApproval(succeeded_count, failed_count):
            ends = f"{succeeded_count:,} succeeded"
            ends += f", {failed_count:,} failed" if failed_count else ""
            return (
                f"the job is paused for approval after its scout frames ({ends}); "
                "look at them, then `sqi resume` it"
            )
        case reasons.Scouting(task_count, scout_count):
            left = f" ({counted(scout_count, 'task')} left)" if scout_count else ""
            others = f"{counted(task_count, 'other task')} {'waits' if task_count == 1 else 'wait'}"
            return f"scout frames go first{left}; {others} for their approval"
        case reasons.AwaitsFrames(task_count):
            verb = "waits" if task_count == 1 else "wait"
            return f"{counted(task_count, 'task')} {verb} for {_needed_frames(reason)}"
        case reasons.FramesFailed(task_count):
            verb = "needs" if task_count == 1 else "need"
            return (
                f"{counted(task_count, 'task')} {verb} {_needed_frames(reason)}, which failed or "
                "got canceled; `sqi retry` or `sqi skip` there, and the rest follows"
            )
        case reasons.SlowTasks(task_count, task_id, frames, worker, seconds, usual_seconds):
            longest = _name_frames(frames) if frames else f"task {task_id}"
            return (
                f"{counted(task_count, 'task')} {'is' if task_count == 1 else 'are'} slow: "
                f"{longest} has run for {duration(seconds)} on {worker}, where "
                f"{duration(usual_seconds)} is usual; `sqi requeue` moves it to another worker, "
                "and `sqi edit --timeout` sets a limit"
            )
        case reasons.TimedOut(task_count, frames, last_failure):
            tasks = counted(task_count, "task") + (f" ({_name_frames(frames)})" if frames else "")
            verb = "is" if task_count == 1 else "are"
            return f"{tasks} {verb} tried again after a timeout: {last_failure}"


def _describe_memory(reason: reasons.MemoryReason) -> str:
    if isinstance(reason, reasons.TooSmall):
        return (
            f"too small, since its tasks were measured to need {reason.needed_mb} MiB of memory: "
            f"{_listed(reason.workers)}"
        )
    frames = f" ({_name_frames(reason.frames)})" if reason.frames else ""
    lead = (
        f"{counted(reason.task_count, 'task')}{frames} ran out of memory with {reason.had_mb} MiB"
    )
    if isinstance(reason, reasons.OutOfMemory):
        verb = "runs" if reason.task_count == 1 else "run"
        return f"{lead}, as measured, and {verb} again only where there is more"
    return (
        f"{lead}, so the measured need is at least {reason.needed_mb} MiB, "
        f"which no worker that fits has; {_MEMORY_FIX}"
    )


def _spell_choice(only: Sample[str], exclude: Sample[str]) -> str:
    options = (("only", only), ("exclude", exclude))
    return " and ".join(f"--{name} {_listed(it)}" for name, it in options if it.count)


def _needed_frames(reason: reasons.AwaitsFrames | reasons.FramesFailed) -> str:
    job = f" of job {reason.job.name} ({reason.job.id[:8]})" if reason.job else ""
    return f"{_name_frames(reason.frames)} of step {reason.step}{job}"


def _name_frames(frames: str) -> str:
    return f"{frame_noun(frames)} {frames}".strip()


def _describe_version(reason: reasons.OtherVersion) -> str:
    need = reason.need
    if reason.cause == "no_such_tag":
        tag = names.tag_key(need.name)
        fix = f"ask for one, or install {split_version_tag(tag)[1]}"
        return f"no worker has the tag {tag}; workers have {_listed(reason.offered, 6)}: {fix}"
    lead = f"no worker meets {describe_need(need)}"
    have = f"workers have {_listed(reason.offered, 8)}"
    if reason.cause == "no_comparison":
        example = quoted([f"=={need.first_value}"])
        return f"{lead}; {have}, and a version is asked for with a comparison, as in {example}"
    if not reason.offered.count:
        have = f"{reason.worker} {describe_mismatch(WrongVersion(need, ()))}"
    return f"{lead}; {have}: widen the range, or add a worker within it"


def _describe_lack(mismatch: Mismatch) -> str:
    name = mismatch.need.name
    if names.tag_key(name) and isinstance(mismatch, Absent | WrongVersion):
        return describe_mismatch(mismatch)
    if isinstance(mismatch, Absent | NotReported):
        return f"does not report {name}"
    return f"{describe_mismatch(mismatch)} for {name}"


def _manual_tag_for(need: AttributeNeed) -> str:
    tag, value = names.tag_key(need.name), need.first_value
    if is_range(value):
        return f"{tag}-VERSION=true" if tag in BUILTIN_APPLICATIONS else f"{tag}=VERSION"
    return f"{tag}={value}" if value else tag


def _listed(sample: Sample[str], shown: int = 3) -> str:
    return some_of(sample.first, shown, sample.count)


def _listed_jobs(jobs: Sample[JobName]) -> str:
    return some_of([job.name for job in jobs.first], total=jobs.count)


def _rounded(seconds: float) -> str:
    """A remaining wait in words, never rounded down to zero."""
    return f"{math.ceil(max(1, seconds))} s" if seconds < 120 else f"{round(seconds / 60)} min"
