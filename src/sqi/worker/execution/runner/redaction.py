"""Hides the forms of a session's secrets that openjd-sessions lets through.

The library hides a value as it was declared. It misses a declaration that is malformed or that a
shell traces, a quoted value, a value's inner lines, and a value that it cuts in two itself.
"""

import json
import logging
import re
from contextlib import suppress

from openjd.sessions import LogContent

MASK = "********"
_COMMAND = "openjd_redacted_env: "
_DECLARATION = re.compile(
    r"""(openjd_redacted_env(?:\s*:|\s+(?=\w+=))[\s'"]*(?:\w+=)?).*?(?= -- ERROR: |$)""",
    re.IGNORECASE | re.DOTALL,
)
_CUT_LINE_CHARS = 64_000  # the library passes on a longer line in pieces of this length
_SHORTEST_INNER_LINE = 4  # or a secret in JSON would hide every brace


class Secrets(logging.Filter):
    """Must come before the session's own filter, to see each line as it was printed."""

    def __init__(self) -> None:
        super().__init__()
        self._forms: list[str] = []  # the longest first
        self._cut_end = ""

    def forget(self) -> None:
        self._forms, self._cut_end = [], ""

    def filter(self, record: logging.LogRecord) -> bool:
        if getattr(record, "openjd_log_content", None) is LogContent.COMMAND_OUTPUT:
            line = record.getMessage()
            # Whether the next record goes on with this line. Redaction changes the length.
            record.is_cut = len(line) >= _CUT_LINE_CHARS
            if line.startswith(_COMMAND):
                self._learn(line.removeprefix(_COMMAND).lstrip())
            elif self._forms and (self._cut_end or len(line) >= _CUT_LINE_CHARS):
                record.msg, record.args = self._hide_halves(line), ()
        return True

    def hide(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MASK)
        if "openjd_redacted_env" in text.lower():
            text = _DECLARATION.sub(rf"\1{MASK}", text)
        return text

    def _learn(self, assignment: str) -> None:
        if assignment.startswith('"'):
            with suppress(ValueError):
                assignment = json.loads(assignment)
        value = assignment.partition("=")[2]
        lines = (line.strip() for line in value.splitlines())
        forms = {value.strip(), *(line for line in lines if len(line) >= _SHORTEST_INNER_LINE)}
        for form in list(forms):
            forms |= {json.dumps(form)[1:-1], repr(form)[1:-1]}
            forms |= {form.replace("'", quote) for quote in ("'\"'\"'", "'\\''")}
        self._forms = sorted(forms.union(self._forms) - {""}, key=len, reverse=True)

    def _hide_halves(self, line: str) -> str:
        before, self._cut_end = self._cut_end, ""
        start, stop = 0, len(line)
        for form in self._forms:
            for cut in range(1, len(form)):
                if before.endswith(form[:cut]) and line.startswith(form[cut:]):
                    start = max(start, len(form) - cut)
                if len(line) >= _CUT_LINE_CHARS and line.endswith(form[:cut]):
                    stop = min(stop, len(line) - cut)
        if stop < len(line):
            self._cut_end = line[stop:]
        return MASK * (start > 0) + line[start:stop] + MASK * (stop < len(line))
