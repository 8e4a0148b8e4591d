"""Plug-ins that declare nothing: a file or folder such as `denoise-2.1.so` is one."""

import re
from collections.abc import Iterator

from sqi.capabilities.plugins.declarations import Context, Declaration, split_name


def read_file_name(context: Context, path: str) -> Iterator[Declaration]:
    is_folder = context.errors.catch(context.host.is_folder, path)
    if is_folder is not None:
        stem = re.sub(r"(?:\.[A-Za-z][A-Za-z0-9]*)+$", "", context.host.paths.basename(path))
        yield Declaration(path, *split_name(stem), folder=path if is_folder else "")
