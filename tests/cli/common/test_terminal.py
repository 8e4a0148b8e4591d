import json
import subprocess
import sys
import unicodedata

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from sqi.cli.common.plain_text import printable
from sqi.cli.common.terminal import Column, format_table, print_json

COLUMNS = [
    Column("ID"),
    Column("NAME", shrinks=True),
    Column("DONE", right=True),
    Column("OWNER", optional=True),
]


def table(rows, width):
    return [click.unstyle(line) for line in format_table(COLUMNS, rows, width)]


@given(st.text())
def test_no_control_character_survives(text):
    assert all(unicodedata.category(character) != "Cc" for character in printable(text))


def test_controls_are_spelt_out_and_other_text_is_kept():
    assert printable("é 蛾\x1b[2J\n\u202e") == "é 蛾\\x1b[2J\\n\\u202e"


def test_json_is_safe_to_show_and_loses_nothing(capsys):
    name = "a\x1b\x7f\x9bé"
    print_json({"name": name})
    output = capsys.readouterr().out
    assert output.replace("\n", "").isprintable()
    assert json.loads(output) == {"name": name}


def test_a_pipe_gets_every_value_whole():
    assert table([("1", "n" * 200, 7, "lighting")], None)[1] == f"1   {'n' * 200}     7  lighting"


def test_a_column_without_values_is_left_out():
    assert table([("1", "moth", 0, None)], 80) == ["ID  NAME  DONE", "1   moth     0"]


def test_a_narrow_terminal_loses_spare_columns_and_the_end_of_names():
    assert table([("1", "the quick brown fox jumps over", 7, "lighting")], 30) == [
        "ID  NAME                  DONE",
        "1   the quick brown fox…     7",
    ]


@given(st.text("a 蛾\t", min_size=1, max_size=90), st.integers(24, 120))
def test_rows_fit_the_terminal(name, width):
    assert all(cell_len(line) <= width for line in table([("1", name, 7, "lighting")], width))


@pytest.mark.process
def test_help_loads_no_heavy_library():
    code = "import sys, sqi.cli.user.main; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "click" in loaded
    assert not {"httpx", "rich", "openjd", "yaml", "psutil", "sqlalchemy"} & set(loaded)
