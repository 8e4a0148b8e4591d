"""Fleet files as people write them."""

import pytest

from sqi.errors import InputError
from sqi.fleet.providers.base import WorkerSize
from sqi.fleet.settings import read_fleets

PLAIN = "name: cpu, provider: slurm, max_workers: 3"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (path := tmp_path / "fleets.yaml").write_text(text, encoding, newline="")
        return read_fleets(path)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_any_editor_is_read(read, encoding):
    text = "fleets:\r\n- name: CPU\r\n  provider: Slurm\r\n  max_workers: '3'\r\n"
    text += "  cpus: 2\r\n  gpus:\r\n"
    [fleet] = read(
        text + "  memory_mb: 1000\r\n  idle_timeout: 5m\r\n  time_limit: 1h 30m\r\n", encoding
    )
    assert (fleet.name, fleet.max_workers, fleet.idle_timeout_s) == ("cpu", 3, 300)
    assert fleet.size == WorkerSize(cpus=2, memory_mb=1000, time_limit_s=5400)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("", "it has no fleet"),
        ("{provider: slurm, max_workers: 3}", "has no name"),
        ("{name: cpu, provider: slurm}", "has no max_workers"),
        ("{name: a_b, provider: slurm, max_workers: 3}", "letters, digits and hyphens"),
        ("{name: cpu, provider: slrum, max_workers: 3}", "slurm"),
        ("{name: cpu, provider: slurm, max_workers: -1}", "write 0 to 100,000"),
        (f"{{{PLAIN}}}, {{{PLAIN}}}", "that name is taken"),
        (f"{{{PLAIN}, cpu: 2}}", "cpus"),
        (f"{{{PLAIN}, image: worker}}", "unknown key 'image'"),
        (f"{{{PLAIN}, memory_mb: 64G}}", "whole number"),
        (f"{{{PLAIN}, time_limit: 5s}}", "from 60s"),
        (f"{{{PLAIN}, time_limit: '04:00:00'}}", "time_limit"),
        (f"{{{PLAIN}, server_url: farm}}", "https://HOST:PORT"),
        (f"{{{PLAIN}, env: {{SQI_WORKER_NAME: a}}}}", "a fleet names its workers"),
        (f"{{{PLAIN}, env: {{'A B': a}}}}", "no variable's name"),
        (", ".join([f"{{{PLAIN}}}"] * 101), "at most 100"),
    ],
    ids=lambda it: it[-25:],
)
def test_a_mistake_is_told_with_its_place(read, entry, message):
    with pytest.raises(InputError, match=r"fleets\.yaml:1: ") as caught:
        read(f"fleets: [{entry}]")
    assert message in str(caught.value)


def test_only_what_could_change_a_worker_changes_the_digest(read):
    def digest(more):
        return read(f"fleets: [{{name: cpu, provider: slurm, {more}}}]")[0].digest

    plain = digest("max_workers: 3")
    assert digest("max_workers: 9, idle_timeout: 1h") == plain
    changes = ("cpus: 2", "gpus: 1", "time_limit: 1h", "partition: gpu", "env: {A: b}")
    assert len({plain, *(digest(f"max_workers: 3, {it}") for it in changes)}) == 6
