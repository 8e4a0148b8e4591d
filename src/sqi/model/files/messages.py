"""Messages that name files in a worker's copy."""

import re

from sqi.model.files.paths import is_windows, path_of

# Folders' names may have spaces, but do not end in one, nor run on into the next sentence.
_FOLDERS = r"""(?:(?:(?![.,;:] )[^/\\\n'"])*(?<! )[/\\])*"""


def with_submitters_paths(root: str, text: str) -> str:
    """`root` is the copy's folder, on a worker of any system."""

    def respell(match: re.Match[str]) -> str:
        separator = "\\" if is_windows((match[1],)) else "/"
        return path_of((match[1],)) + match[2].replace("\\", "/").replace("/", separator)

    top = rf"{re.escape(root)}[/\\](root|unc|drive-[a-z])[/\\]"
    return re.sub(f"{top}({_FOLDERS})", respell, text)
