"""What the panel says about a check and a job."""

import os
import re
from typing import Any, NamedTuple

from .farm_job import FarmJob

_MOST_SHOWN = 5
_FAILED_TO = {
    "submit": "",
    "job": "No news of the job: ",
    "download": "Not all frames were fetched: ",
    "cancel": "Not canceled: ",
    "resume": "Not approved: ",
    "retry": "Not retried: ",
    "ui": "",
}


class Line(NamedTuple):
    text: str
    icon: str = "BLANK1"
    is_alert: bool = False


def failure(text: str) -> Line:
    return Line(_sentence(text), "CANCEL", is_alert=True)


def warning(text: str) -> Line:
    return Line(_sentence(text), "ERROR")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def problem_lines(check: dict[str, Any], scene_path: str) -> list[Line]:
    """The panel is narrow, so paths beside the scene are spelt as in Blender."""
    folder = re.compile(rf"(?<!\S){re.escape(os.path.join(os.path.dirname(scene_path), ''))}")
    problems = sorted(check["problems"], key=lambda it: not it["is_failure"])
    lines = [
        (failure if it["is_failure"] else warning)(folder.sub("//", it["message"]))
        for it in problems
    ]
    return _cut(lines, "`sqi check` lists them") or [Line("No problems found", "CHECKMARK")]


def worker_lines(check: dict[str, Any], *, sends_files: bool) -> list[Line]:
    if check["server_error"]:
        return [warning(f"Workers were not counted: {check['server_error']}")]
    lines = []
    for step in check["steps"]:
        total, fitting = step["worker_count"], step["fitting_worker_count"]
        fit = f"{fitting:,} of {counted(total, 'worker')} {'fits' if fitting == 1 else 'fit'}"
        if step["available_worker_count"] != fitting:
            fit += f", {step['available_worker_count']:,} available"
        text = fit if total else "The farm has no workers"
        if len(check["steps"]) > 1:
            text = f"{step['name']}: {text}"
        lines.append(Line(text, "NETWORK_DRIVE" if step["available_worker_count"] else "ERROR"))
        # These repeat the other reasons, and files that travel need no path of the worker's.
        silent = ("no_workers", "requirement", *(["unmapped_path"] if sends_files else []))
        reasons = [it["message"] for it in step["reasons"] if it["kind"] not in silent]
        lines += _cut([Line(_sentence(it)) for it in reasons], "`sqi check` lists them")
    return lines


def job_heading(farm_job: FarmJob) -> Line:
    job = farm_job.job
    if job is None:
        name = os.path.splitext(os.path.basename(farm_job.request.shot.path))[0]
        if farm_job.is_sending:
            return Line(f"{name}: sending", "EXPORT")
        return Line(f"{name}: not sent", "CANCEL")
    status = job["status"]
    icon = {"completed": "CHECKMARK", "failed": "CANCEL", "canceled": "X", "paused": "PAUSE"}
    words = "awaits approval" if job["awaits_approval"] else status
    return Line(f"{job['name']} ({job['id'][:8]}): {words}", icon.get(status, "TIME"))


def share_done(job: dict[str, Any]) -> float:
    """The farm counts every ended task, which would show a failed job as done."""
    counts = job["task_counts"]
    given_up = (counts["failed"] + counts["canceled"]) / max(counts["total"], 1)
    return max(0.0, round(float(job["progress_percent"] / 100 - given_up), 6))


def job_lines(farm_job: FarmJob) -> list[Line]:
    errors = [failure(_FAILED_TO[command] + it) for command, it in farm_job.errors.items()]
    job = farm_job.job
    if job is None:
        return errors or [Line(farm_job.latest_note or "Reading the scene")]
    lines = [Line(_progress(job), "RENDER_ANIMATION")]
    if job["awaits_approval"]:
        lines.append(Line("Look at the scout frames, then approve the rest.", "INFO"))
    elif job["waiting_reason"]:
        lines.append(Line(_sentence(job["waiting_reason"]), "INFO"))
    if cause := (job["failure_summary"] or {}).get("dominant_reason"):
        lines.append(failure(cause))
    lines += _cut([warning(it["message"]) for it in job["warnings"]], "the browser shows them")
    if farm_job.is_fetching:
        lines.append(Line("Frames are fetched as they finish", "IMPORT"))
    elif farm_job.has_outputs_here and job["status"] == "completed":
        lines.append(Line("All frames are in the output folder", "IMPORT"))
    elif farm_job.is_on_farm and not farm_job.request.sends_files:
        lines.append(Line("Workers read the file itself, so saving it changes the job.", "INFO"))
    return lines + errors


def _progress(job: dict[str, Any]) -> str:
    counts = job["task_counts"]
    parts = [f"{counts['succeeded']:,} of {counted(counts['total'], 'task')} done"]
    others = {"running": counts["running"] + counts["assigned"], "failed": counts["failed"]}
    parts += [f"{number:,} {state}" for state, number in others.items() if number]
    if (left_s := job["seconds_left"]) and job["status"] == "running":
        hours, minutes = divmod(round(left_s / 60), 60)
        time = f"{hours} h {minutes} min" if hours else f"{minutes} min"
        parts.append(f"{time if left_s >= 60 else f'{left_s:.0f} s'} left")
    return ", ".join(parts)


def _cut(lines: list[Line], where_else: str) -> list[Line]:
    hidden = len(lines) - _MOST_SHOWN
    return (
        [*lines[:_MOST_SHOWN], Line(f"and {hidden:,} more; {where_else}")] if hidden > 0 else lines
    )


def _sentence(text: str) -> str:
    """A name at the start, such as that of a file, keeps its case."""
    first_word = text.partition(" ")[0]
    return text[0].upper() + text[1:] if first_word.isalpha() and first_word != "sqi" else text
