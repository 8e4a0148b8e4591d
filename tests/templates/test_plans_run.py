"""Plans are stored as JSON, so they are run here in real sessions after a round trip."""

import logging
import os
import sys
import threading
from pathlib import Path

import msgspec
import pytest
from openjd.expr import SerializedSymbolTable
from openjd.sessions import ActionState, Session

from sqi.templates.library import model, spec
from sqi.templates.parameters import describe_template
from sqi.templates.prepare import PreparedJob, prepare_job
from tests.support.programs import require_public_data

TEMPLATE = """\
specificationVersion: jobtemplate-2023-09
extensions: [EXPR, FEATURE_BUNDLE_1, TASK_CHUNKING]
name: Shot
parameterDefinitions:
  - {name: Base, type: INT, default: 20}
  - {name: Layers, type: "LIST[STRING]"}
  - {name: Weights, type: "LIST[FLOAT]", default: [0.5, 2]}
  - {name: Draft, type: BOOL, default: true}
  - {name: Frames, type: RANGE_EXPR, default: 1-4}
  - {name: Output, type: PATH}
jobEnvironments:
  - name: Outer
    script:
      let: [next = Param.Base + 1]
      actions:
        onEnter: {command: echo, args: ["outer {{Job.Name}} {{next}}"]}
steps:
  - name: 3D pass
    let: [double = Param.Base * 2]
    stepEnvironments:
      - name: Inner
        variables: {DOUBLE: "{{double}}"}
        script:
          actions:
            onEnter: {command: echo, args: ["enter {{double}}"]}
            onExit: {command: echo, args: ["exit {{double}}"]}
    parameterSpace:
      taskParameterDefinitions:
        - {name: Layer, type: STRING, range: "{{Param.Layers}}"}
        - name: Chunk
          type: CHUNK[INT]
          range: "{{Param.Frames}}"
          chunks: {defaultTaskCount: 2, rangeConstraint: CONTIGUOUS}
    bash:
      let: [total = sum(Param.Weights) + double]
      script: |
        echo "task {{Task.Param.Layer}} {{Task.Param.Chunk}} {{total}} $DOUBLE {{Param.Draft}}"
        echo "{{Step.Name}} to {{RawParam.Output}} of {{len(Param.Layers)}}"
  - name: Report
    python:
      script: print("python", {{repr_py(Param.Layers)}})
"""


def stored(job):
    return msgspec.json.decode(msgspec.json.encode(job), type=PreparedJob)


def library_values(parameters):
    return {
        name: model.ParameterValue(type=model.ParameterValueType(one.type), value=one.value)
        for name, one in parameters.items()
    }


def rebuild(plan):
    script = model.parse_model(
        model=spec.StepScript, obj=plan.script, supported_extensions=plan.extensions
    )
    environments = [
        model.parse_model(
            model=spec.Environment, obj=one.definition, supported_extensions=one.extensions
        )
        for one in plan.environments
    ]
    return script, environments


def run_last_task(step, folder):
    plan, ended = step.plan, threading.Event()
    script, environments = rebuild(plan)
    session = Session(
        session_id="test",
        job_name=plan.job_name,
        job_parameter_values=library_values(plan.job_parameters),
        session_root_directory=folder,
        revision_extensions=model.RevisionExtensions(
            spec_rev=model.SpecificationRevision.v2023_09,
            supported_extensions=list(plan.extensions),
        ),
        callback=lambda _, status: status.state == ActionState.RUNNING or ended.set(),
    )

    def run(action, symbols, **arguments):
        ended.clear()
        result = action(resolved_symtab=SerializedSymbolTable.from_json_str(symbols), **arguments)
        assert ended.wait(60)
        assert session.action_status.state == ActionState.SUCCESS
        return result

    try:
        entered = [
            (run(session.enter_environment, one.symbols, environment=environment), one)
            for one, environment in zip(plan.environments, environments, strict=True)
        ]
        values = library_values(step.tasks.parameters(step.tasks.count - 1))
        run(session.run_task, plan.symbols, step_script=script, task_parameter_values=values)
        for identifier, one in reversed(entered):
            run(session.exit_environment, one.symbols, identifier=identifier)
    finally:
        session.cleanup()


@pytest.mark.process
def test_a_stored_plan_runs_with_its_bindings_shorthands_and_lists(tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    job = stored(prepare_job(TEMPLATE, {"Layers": '["fg", "bg"]', "Output": "s3://bucket/out/"}))
    logger = logging.getLogger("openjd.sessions")
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    with caplog.at_level(logging.INFO, logger.name):
        for step in job.steps:
            run_last_task(step, tmp_path)
    assert {
        "outer Shot 21",
        "enter 40",
        "task bg 3-4 42.5 40 true",
        "3D pass to s3://bucket/out/ of 2",
        "exit 40",
        "python ['fg', 'bg']",
    } - set(caplog.messages) == set()


def test_every_public_job_template_gives_plans_that_can_be_rebuilt():
    texts = {
        path: path.read_text("utf-8") for path in require_public_data("openjd").rglob("*.yaml")
    }
    texts = {path: text for path, text in texts.items() if "jobtemplate-2023-09" in text}
    assert texts
    for path, text in texts.items():
        parameters = describe_template(text, path.name).parameters
        values = {one.name: "1" for one in parameters if one.default is None}
        job = prepare_job(text, values, path.name)
        assert stored(job) == job
        for step in job.steps:
            script, _ = rebuild(step.plan)
            assert script.actions.onRun.command
