"""Errors for a part of a template that is at fault only with the values that were given."""

import re
from collections.abc import Iterable, Mapping

from sqi.documents import Scalar
from sqi.errors import InputError
from sqi.model.parameter_errors import ParameterError
from sqi.templates.parts import Part

# The submitter has no file of these, so a line number would lead nowhere.
_SOURCES_WITHOUT_FILE = ("preset ", "product ", "scene ")
_REFERENCE = re.compile(r"(?<![\w.])(?:Raw)?Param\.(\w+)")


def parameter_error(part: Part, message: str, advice: Mapping[str, str]) -> ParameterError:
    """The message names the parameters. `part` defines or uses them."""
    has_file = not part.anchor.source.startswith(_SOURCES_WITHOUT_FILE)
    return ParameterError(str(part.error(message)) if has_file else message, advice)


def error_in_use(
    part: Part, values: Mapping[str, str], advice: str, within: Iterable[Part] = ()
) -> InputError:
    """Names the values that the part, or those `within` it, refer to: the fault is often theirs."""
    texts = " ".join(it.node.text for it in (part, *within) if isinstance(it.node, Scalar))
    names = [name for name in dict.fromkeys(_REFERENCE.findall(texts)) if name in values]
    if not names:
        return part.error(advice)
    used = " and ".join(f"{name}={values[name][:80]!r}" for name in names)
    return parameter_error(part, f"with {used}, {advice}", dict.fromkeys(names, advice))
