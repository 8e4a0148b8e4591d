"""Messages for common mistakes in YAML and JSON.

`double_quoted_hint` and `unquoted_hint` are for valid syntax that would silently give the wrong
value, so a hint from them refuses the file. `explain_syntax_error` only rewords a parser's error.
"""

import re

_BACKSLASH_FIX = "use single quotes (in JSON, double each backslash) or forward slashes"

# Each finds a lone backslash. They are narrow, because "for x in y:\n" is meant as typed.
_PATH_AT_START = re.compile(r'"(?:[A-Za-z]:|HK[A-Z_]+|\\\\[\w.$-]{2,})\\(?![\\"\n])')
_PATH_INSIDE = re.compile(r"=[A-Z]:\\[A-Za-z0_]\w|[ ;'][A-Z]:\\[abefrtvNLP][a-z]")

_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019\u201a"
_INVISIBLE = "\u00a0\u202f\u3000\u200b\u2060\ufeff"
_INVISIBLE_AS_SYNTAX = re.compile(f"(?:^-?|:)[{_INVISIBLE}]|[{_INVISIBLE}]$")


def double_quoted_hint(typed: str) -> str | None:
    """What is wrong with a string, given with its quotes and escapes."""
    if "\\" in typed and (_PATH_AT_START.match(typed) or _PATH_INSIDE.search(typed)):
        return (
            "this Windows path is in double quotes, where \\t is a tab and \\n a new line; "
            + _BACKSLASH_FIX
        )
    return None


def unquoted_hint(text: str) -> str | None:
    """What is wrong with a plain scalar that was probably pasted from a page or a document."""
    if not text:
        return None
    if not text.isascii() and (found := _INVISIBLE_AS_SYNTAX.search(text)):
        return (
            f"an invisible character (U+{ord(found[0][-1]):04X}), often pasted from a web page, "
            "stands here; delete it or type an ordinary space"
        )
    if text[0] in _CURLY_QUOTES:
        closed_inside = any(character in _CURLY_QUOTES for character in text[1:])
        if text[-1] in _CURLY_QUOTES or not closed_inside:
            return "curly quotes would become part of the value; type straight ones: \" or '"
    return None


def explain_syntax_error(problem: str, line: str) -> str:
    """The parser's error for a line, as a cause and a fix. It never quotes the line."""
    indentation = line[: len(line) - len(line.lstrip(" \t-"))]
    if "\t" in indentation or "tab character" in problem:
        return "this line is indented with a tab, which YAML forbids; use spaces"
    if line.lstrip().startswith("```"):
        return "this is a Markdown code fence, copied along with the text; delete the ``` lines"
    if "escape" in problem or "hexdecimal" in problem:
        return f"a backslash in double quotes starts an escape; {_BACKSLASH_FIX}"
    if any(character in line for character in _INVISIBLE):
        return "this line holds a no-break or invisible space; type ordinary spaces"
    if "end of stream" in problem:
        return "a quote that opens here is never closed; close it"
    if "mapping values" in problem:
        return f"{problem}; check the indentation, and quote a value that holds ': '"
    return f"not valid YAML or JSON: {problem}; check the indentation, brackets and quotes"
