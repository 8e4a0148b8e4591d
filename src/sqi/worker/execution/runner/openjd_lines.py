"""The `openjd_*` lines in which an action reports its state and changes variables."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from sqi.worker.execution.runner.redaction import Secrets

PIECE_CHARS = 64_000  # a longer line is passed on in pieces

_LINE = re.compile(r"openjd_(progress|status|fail|env|redacted_env|unset_env): (.+)", re.DOTALL)
_MISSPELT = re.compile(r"\s*openjd_(?:redacted_|unset_)?env(?::|\s|\Z)", re.IGNORECASE)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ASSIGNMENT = re.compile(rf"({_NAME.pattern})=(.*)", re.DOTALL)
_UNUSABLE = re.compile("[\\0\\ud800-\\udfff]")  # no process could start with it in a variable

OnChange = Callable[[str, str | None], None]  # a variable's name, and None to unset it


@dataclass
class ActionState:
    """What an action has said. The texts are not redacted."""

    on_change: OnChange | None = None
    is_environment: bool = False  # whether a faulty assignment fails it
    percent: float | None = None
    status: str = ""
    fail_message: str = ""
    fault: str = ""  # a line for which it must be stopped, and the fix


class OpenjdLines:
    """For one session."""

    def __init__(self, secrets: Secrets, sets_secrets: bool) -> None:
        self._secrets = secrets
        self._sets_secrets = sets_secrets

    def read(self, line: str, state: ActionState, is_daemon: bool, is_cut: bool) -> str:
        """Returns what is wrong with the line, for the log, or "". A cut line has more pieces."""
        if not (match := _LINE.match(line)):
            if not is_daemon and _MISSPELT.match(line):
                fix = "write it in lower case at the line's start, then a colon and a space"
                state.fault = state.fault or f"a variable's line is malformed; {fix}: {line}"
            return ""
        kind, text = match.groups()
        if kind == "progress":
            return _set_percent(text, state)
        if kind == "status":
            state.status = text
        elif kind == "fail":
            state.fail_message = text
        else:
            return self._change(kind, text.lstrip(), ActionState() if is_daemon else state, is_cut)
        return ""

    def _change(self, kind: str, text: str, state: ActionState, is_cut: bool) -> str:
        change: tuple[str, str | None] | None
        if kind == "unset_env":
            change = (text, None) if _NAME.fullmatch(text) else None
        else:
            change = _assignment(text)
        is_secret = kind == "redacted_env"
        if is_secret:
            self._secrets.learn((change and change[1]) or "")
            self._secrets.learn(text.split("=", 1)[-1])  # as printed, even if it is malformed
        if form := _missing_form(kind, change, is_cut):
            problem = f"the line above changes no variable; after openjd_{kind} it needs {form}"
            if not state.is_environment or (is_secret and self._sets_secrets):
                return problem
            line = f"openjd_{kind}: {text}"
            state.fault = state.fault or f"a variable's line is malformed; give {form}: {line}"
        elif is_secret and not self._sets_secrets:
            return "the value above is hidden, but not set; add the extension REDACTED_ENV_VARS"
        elif change and state.on_change:
            state.on_change(*change)
        return ""


def _missing_form(kind: str, change: tuple[str, str | None] | None, is_cut: bool) -> str:
    """What the line would have to hold to change a variable, or "" if it does."""
    if is_cut:
        return f"a line of at most {PIECE_CHARS:,} characters"
    if change is None:
        return "NAME" if kind == "unset_env" else "NAME=value, or that as a JSON string"
    return "a value that is text, with no NUL" if _UNUSABLE.search(change[1] or "") else ""


def _set_percent(text: str, state: ActionState) -> str:
    try:
        percent = float(text)
    except ValueError:
        percent = -1
    if not 0 <= percent <= 100:
        return "the line above is ignored; progress must be a number from 0 to 100"
    state.percent = percent
    return ""


def _assignment(text: str) -> tuple[str, str] | None:
    if text.startswith('"'):  # the only way to give a value of several lines
        try:
            text = json.loads(text)
        except ValueError:
            return None
    match = _ASSIGNMENT.match(text)
    return (match[1], match[2]) if match else None
