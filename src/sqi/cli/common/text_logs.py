"""Log records as lines of text. They quote tasks, users and peers, so a terminal must obey none."""

import logging

from sqi.cli.common.plain_text import printable


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", datefmt="%F %T")

    def format(self, record: logging.LogRecord) -> str:
        # Indented, a record's further lines cannot pass for records of their own.
        return printable(super().format(record), keep="\n\t").replace("\n", "\n  ")
