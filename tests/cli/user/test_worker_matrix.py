from types import SimpleNamespace

from click.testing import CliRunner

from sqi.cli.user.main import sqi


def test_the_matrix_tells_absent_from_unversioned(monkeypatch):
    workers = [
        SimpleNamespace(
            name=name,
            status="online",
            quarantines=[],
            problem=None,
            availability=None,
            has_other_version=False,
            applications=applications,
        )
        for name, applications in {
            "oak": {"maya": ["2024", "2025"]},
            "elm": {"maya": ["2025"], "ffmpeg": []},
        }.items()
    ]
    client = SimpleNamespace(workers=lambda status: workers)
    monkeypatch.setattr("sqi.cli.user.commands.workers.connect", lambda: client)
    table = CliRunner().invoke(sqi, ["workers", "--matrix"], catch_exceptions=False).stdout
    assert [line.split() for line in table.splitlines()] == [
        ["WORKER", "STATUS", "ffmpeg", "maya"],
        ["elm", "online", "yes", "2025"],
        ["oak", "online", "-", "2024,2025"],
    ]


def test_the_matrix_spells_out_escapes_even_in_its_titles(monkeypatch):
    name = "\x1b[2J[/b]"
    worker = SimpleNamespace(
        name=name,
        status="online",
        quarantines=[],
        problem=None,
        availability=None,
        has_other_version=False,
        applications={name: [name]},
    )
    client = SimpleNamespace(workers=lambda status: [worker])
    monkeypatch.setattr("sqi.cli.user.commands.workers.connect", lambda: client)
    table = CliRunner().invoke(sqi, ["workers", "--matrix"], color=True).stdout
    assert table.count("\\x1b[2J[/b]") == 3
