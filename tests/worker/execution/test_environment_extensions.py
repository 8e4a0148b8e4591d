from unittest.mock import MagicMock

from sqi.model.plan import Environment, StepPlan
from sqi.worker.execution.runner import session


def test_an_environment_without_extensions_does_not_get_the_jobs(monkeypatch, tmp_path):
    parse = MagicMock(wraps=session._environment)
    monkeypatch.setattr(session, "_environment", parse)
    monkeypatch.setattr(session, "Session", MagicMock())
    definition = {"name": "E", "variables": {"A": "b"}}
    order = MagicMock()
    order.command.assign.plan = StepPlan(
        job_name="job",
        step_name="step",
        extensions=("EXPR",),
        environments=(Environment(definition, ""),),
        script={"actions": {"onRun": {"command": "true"}}},
        symbols="",
    )
    session.StepSession(order, MagicMock(tree=MagicMock(sessions_dir=tmp_path)), tmp_path)
    parse.assert_called_once_with(definition, ())
