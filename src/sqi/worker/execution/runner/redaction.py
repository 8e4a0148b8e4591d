"""Hides a session's secrets: as declared, quoted, line by line, and in a faulty declaration."""

import json
import re

MASK = "********"
_DECLARATION = re.compile(
    r"""(openjd_redacted_env(?:\s*:|\s+(?=\w+=))[\s'"]*(?:\w+=)?).*""", re.IGNORECASE | re.DOTALL
)
_SHORTEST_INNER_LINE = 4  # or a secret in JSON would hide every brace


class Secrets:
    def __init__(self) -> None:
        self.longest_chars = 0  # 0 if there is none
        self._forms: set[str] = set()
        self._whole_lines: set[str] = set()

    def learn(self, value: str) -> None:
        lines = re.split("[\r\n]", value)  # where the log ends a line
        self._whole_lines.update(filter(None, lines))
        stripped = (line.strip() for line in value.splitlines())
        forms = {value, value.strip(), lines[0], lines[-1]}
        forms |= {line for line in stripped if len(line) >= _SHORTEST_INNER_LINE}
        for form in list(forms):
            forms |= {json.dumps(form, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False)}
            forms |= {form.replace("'", quote) for quote in ("'\"'\"'", "'\\''")}
            forms.add(repr(form)[1:-1])
        self._forms |= forms - {""}
        self.longest_chars = max(map(len, self._forms), default=0)

    def hide(self, text: str) -> str:
        if text in self._whole_lines:
            return MASK
        pieces, shown_from = [], 0
        for start, end in self._spans(text):
            pieces += [text[shown_from:start], MASK]
            shown_from = end
        text = "".join(pieces) + text[shown_from:]
        if "openjd_redacted_env" in text.lower():
            text = _DECLARATION.sub(rf"\1{MASK}", text)
        return text

    def safe_cut(self, text: str, position: int) -> int:
        """The first place from `position` on that is not inside a secret."""
        nearby = text[: position + self.longest_chars]
        return next((end for start, end in self._spans(nearby) if start < position < end), position)

    def _spans(self, text: str) -> list[tuple[int, int]]:
        """Where secrets are, in order. Those that overlap or touch make one span."""
        found = []
        for form in self._forms:
            start = text.find(form)
            while start >= 0:
                found.append((start, start + len(form)))
                start = text.find(form, start + 1)
        spans: list[tuple[int, int]] = []
        for start, end in sorted(found):
            if spans and start <= spans[-1][1]:
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((start, end))
        return spans
