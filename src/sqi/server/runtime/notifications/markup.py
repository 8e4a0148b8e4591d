"""Writing a message in a service's format, so that what other people named stays text."""

import html
import re
from dataclasses import dataclass

_BREAK = "\u200b"  # has no width, and ends whatever a reader's program would recognise
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Within a mention, a URL, or an encoded word of a mail header.
_ACTIVE = re.compile(r"(?<=@)(?=\S)|(?<=:)(?=//)|(?<=www)(?=\.)|(?<==)(?=\?)|(?<=<)(?=!)", re.I)
# Chats also make links of bare host names and of channels, and pictures of :names:.
_ACTIVE_IN_CHAT = re.compile(r"(?<=\S\.)(?=[^\W\d_]{2})|(?<=[#:&])(?=[^\W\d])|(?<=\])(?=[(\[:])")
# Some services find their mentions and links even behind a backslash, or have no escapes.
_LOOKALIKES = str.maketrans("<>`*~|", "\u2039\u203a\u02cb\u2217\u223c\u2223")
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")  # within a word, it has no meaning
_MARKDOWN = re.compile(r"[\\\[\]]")


@dataclass(frozen=True, slots=True)
class Markup:
    format: str  # Apprise's name: text, markdown or html
    is_chat: bool  # it may interpret even what it is given as text

    def text(self, words: str) -> str:
        """Never at the start of a line, where more characters have a meaning."""
        words = _UNPRINTABLE.sub(" ", words)
        if self.is_chat or self.format == "markdown":
            words = _EMPHASIS.sub("\u02cd", words.translate(_LOOKALIKES))
            words = _ACTIVE_IN_CHAT.sub(_BREAK, words)
        words = _ACTIVE.sub(_BREAK, words)
        if self.format == "markdown":
            return _MARKDOWN.sub(r"\\\g<0>", words)
        return html.escape(words) if self.format == "html" else words

    def link(self, url: str) -> str:
        if self.format == "html":
            return f'<a href="{html.escape(url)}">{html.escape(url)}</a>'
        return f"[Open the page]({url})" if self.format == "markdown" else url

    def lines(self, lines: list[str]) -> str:
        joint = {"html": "<br>\n", "markdown": "\n\n"}.get(self.format, "\n")
        return joint.join(filter(None, lines) if self.format == "markdown" else lines)
