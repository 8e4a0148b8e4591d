import os
import re
import shlex
import subprocess

import click
import pytest
from click.testing import CliRunner

from sqi.cli.server.main import cli as sqi_server
from sqi.cli.user.main import sqi
from sqi.cli.worker.main import cli as sqi_worker
from tests.support.farm import command_path
from tests.support.programs import require_program

PROGRAMS = {"sqi": sqi, "sqi-server": sqi_server, "sqi-worker": sqi_worker}


def walk(path, command):
    yield path
    for name, child in getattr(command, "commands", {}).items():
        yield from walk(f"{path} {name}", child)


def resolve(words):
    command, rest = PROGRAMS[words[0]], words[1:]
    while rest and isinstance(command, click.Group) and not rest[0].startswith("-"):
        command, rest = command.commands[rest[0]], rest[1:]
    return command, rest


@pytest.mark.parametrize("path", [path for each in PROGRAMS.items() for path in walk(*each)])
def test_each_help_has_examples_that_parse(path):
    program, *words = path.split()
    text = CliRunner().invoke(PROGRAMS[program], [*words, "--help"]).stdout
    block = re.search(r"Examples?:\n(.*?)\n\n", text.replace("\\\n", ""), re.DOTALL)
    assert block, f"{path} --help has no example"
    examples = [line.strip().partition(" > ")[0] for line in block[1].splitlines()]
    assert any(example.startswith(path) for example in examples)
    for example in examples:
        command, arguments = resolve(shlex.split(example))
        command.make_context("example", arguments)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("sqi submit --preset blender-b", "blender-batch-render"),
        ("sqi presets blender-b", "blender-batch-render"),
        ("sqi queues pa", "pause"),
        ("sqi jobs --status fai", "failed"),
        ("sqi-server ba", "backup"),
        ("sqi-worker start --dry", "--dry-run"),
    ],
)
@pytest.mark.process
def test_bash_completes_with_the_documented_line(line, expected):
    program, count = line.split()[0], len(line.split())
    name = f"_{program.replace('-', '_')}"
    script = (
        f'eval "$({name.upper()}_COMPLETE=bash_source {program})"\n'
        f"COMP_WORDS=({line}) COMP_CWORD={count - 1}\n"
        f'{name}_completion {program}; echo "${{COMPREPLY[@]}}"'
    )
    path = os.path.dirname(command_path(program)) + os.pathsep + os.environ["PATH"]
    output = subprocess.check_output(
        [require_program("bash"), "-c", script], env={**os.environ, "PATH": path}, text=True
    )
    assert output.split() == [expected]
