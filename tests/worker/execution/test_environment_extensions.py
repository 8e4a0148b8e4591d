from sqi.model.plan import Parameter, StepPlan
from sqi.worker.execution.runner.scripts.expressions import FormatString
from sqi.worker.execution.runner.scripts.path_mapping import PathMapping
from sqi.worker.execution.runner.scripts.symbols import Symbols


def test_an_environment_without_extensions_does_not_get_the_jobs():
    plan = StepPlan(
        job_name="job",
        step_name="step",
        extensions=("EXPR",),
        job_parameters={"Take": Parameter("INT", "007")},
        script={},
        symbols="",
    )
    scopes = [Symbols(plan, "", its, PathMapping(()), {}).scope for its in ((), plan.extensions)]
    assert [FormatString("{{Param.Take}}").text(scope) for scope in scopes] == ["007", "7"]
