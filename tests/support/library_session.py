"""Runs a plan in openjd-sessions, which tests compare the runner with."""

import logging
import sys
import threading

from openjd.expr import SerializedSymbolTable
from openjd.sessions import LOG, ActionState, LogContent, PathMappingRule, Session

from sqi.templates.library import model, spec


class _Printed(logging.Handler):
    def __init__(self):
        super().__init__()
        self.lines = []

    def emit(self, record):
        content = getattr(record, "openjd_log_content", None)
        if content is LogContent.COMMAND_OUTPUT and record.levelno == logging.INFO:
            self.lines.append(record.getMessage().partition(" -- ERROR: ")[0])


def _values(parameters):
    return {
        name: model.ParameterValue(type=model.ParameterValueType(one.type), value=one.value)
        for name, one in parameters.items()
    }


def run_in_library(plan, tasks, rules, folder):
    """The lines that were printed, and for each attempt whether it succeeded, and its exit code."""
    printed, ended, level = _Printed(), threading.Event(), LOG.level
    fields = ("source_path_format", "source_path", "destination_path")
    session = Session(
        session_id="test",
        job_name=plan.job_name,
        job_parameter_values=_values(plan.job_parameters),
        path_mapping_rules=[
            PathMappingRule.from_dict(
                dict(zip(fields, (it.source_form, it.source, it.destination), strict=True))
            )
            for it in rules
        ],
        session_root_directory=folder,
        revision_extensions=model.RevisionExtensions(
            spec_rev=model.SpecificationRevision.v2023_09,
            supported_extensions=list(plan.extensions),
        ),
        callback=lambda _, status: status.state is ActionState.RUNNING or ended.set(),
    )

    def run(action, symbols, **arguments):
        ended.clear()
        action(resolved_symtab=SerializedSymbolTable.from_json_str(symbols), **arguments)
        assert ended.wait(60)
        return session.action_status.state is ActionState.SUCCESS, session.action_status.exit_code

    def parse(kind, data, extensions):
        return model.parse_model(model=kind, obj=data, supported_extensions=list(extensions))

    def attempts():
        for index, one in enumerate(plan.environments):
            environment = parse(spec.Environment, one.definition, one.extensions)
            ending = run(
                session.enter_environment,
                one.symbols,
                environment=environment,
                identifier=str(index),
            )
            if not ending[0]:
                yield ending
                return
        for parameters in tasks:
            ending = run(
                session.run_task,
                plan.symbols,
                step_script=parse(spec.StepScript, plan.script, plan.extensions),
                task_parameter_values=_values(parameters),
                step_name=plan.step_name,
            )
            yield ending
            if not ending[0]:
                return

    # If its threads switch at the wrong moment, the library misses the end of a short action.
    interval_s = sys.getswitchinterval()
    sys.setswitchinterval(60)
    LOG.setLevel(logging.INFO)
    LOG.addHandler(printed)
    try:
        endings = list(attempts())
        for identifier in reversed(session.environments_entered):
            symbols = plan.environments[int(identifier)].symbols
            run(session.exit_environment, symbols, identifier=identifier)
    finally:
        sys.setswitchinterval(interval_s)
        LOG.removeHandler(printed)
        LOG.setLevel(level)
        session.cleanup()
    return printed.lines, endings
