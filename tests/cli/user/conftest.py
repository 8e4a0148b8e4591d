import pytest
from click.testing import CliRunner

from sqi.cli.user.main import sqi as command
from sqi.errors import SqiError


@pytest.fixture
def sqi(farm, monkeypatch):
    """Runs `sqi` within this process, for tests that run it dozens of times."""
    monkeypatch.chdir(farm.root)

    def run(*arguments, expect=0, stdin="", env=None):
        result = CliRunner().invoke(command, list(map(str, arguments)), input=stdin, env=env)
        status = result.exit_code
        if isinstance(error := result.exception, SqiError):
            status = error.exit_status
            result.stderr_bytes += f"error: {error}\n".encode()
        elif error and not isinstance(error, SystemExit):
            raise error
        assert status == expect, result.stdout + result.stderr
        return result

    return run
