import pytest
from click.testing import CliRunner

from sqi.cli.user.main import sqi


@pytest.mark.parametrize(
    ("is_terminal", "no_color", "has_codes"),
    [(True, "", True), (True, "1", False), (False, "", False)],
)
def test_only_a_terminal_that_wants_colour_gets_it(is_terminal, no_color, has_codes):
    environment = {"NO_COLOR": no_color, "TERM": "xterm"}
    result = CliRunner().invoke(
        sqi, ["presets", "nuke-script-render"], color=is_terminal, env=environment
    )
    assert result.exit_code == 0
    assert ("\x1b[" in result.stdout) == has_codes
