"""An OpenJD session for one step: enter its environments, run tasks, leave."""

from dataclasses import replace
from functools import partial

from openjd.expr import SerializedSymbolTable
from openjd.model import v0 as model
from openjd.model.v0 import v2023_09 as spec  # type: ignore[attr-defined]
from openjd.sessions import Session

from sqi.model.plan import Parameter
from sqi.model.states import Outcome
from sqi.protocol.link import Finished
from sqi.worker.runner.actions import Actions, Ending, Order, Phase, one_line


def run_attempt(order: Order, actions: Actions) -> Finished:
    """Run one task in a session of its own."""
    try:
        session = StepSession(order, actions)
    except (OSError, RuntimeError, ValueError) as error:
        cause = one_line(f"cannot open a session on this worker: {error}")
        actions.output.note(cause)
        return Finished(order.run.assign.attempt_id, Outcome.FAILED, message=cause)
    ending = session.enter(order) or session.run_task(order)
    # A failed clean-up is reported, but does not undo a task whose work is done.
    trouble = session.close(order)
    message = ending.cause or (trouble.cause if trouble else "")
    return Finished(order.run.assign.attempt_id, ending.outcome, ending.exit_code, message)


class StepSession:
    """After `enter`, it can run tasks of its step for as long as they succeed."""

    def __init__(self, order: Order, actions: Actions) -> None:
        plan = order.run.assign.plan
        self._id = order.run.assign.attempt_id
        self._actions = actions
        self._step_name = plan.step_name
        self._symbols = _symbols(plan.symbols)
        self._script = model.parse_model(
            model=spec.StepScript, obj=plan.script, supported_extensions=list(plan.extensions)
        )
        self._environments = {
            f"environment-{index}": (
                model.parse_model(
                    model=spec.Environment,
                    obj=environment.definition,
                    supported_extensions=list(environment.extensions or plan.extensions),
                ),
                _symbols(environment.symbols),
            )
            for index, environment in enumerate(plan.environments)
        }
        extensions = set(plan.extensions).union(*(each.extensions for each in plan.environments))
        self._session = Session(
            session_id=self._id,
            job_name=plan.job_name,
            job_parameter_values=_values(plan.job_parameters),
            callback=actions.on_status,
            os_env_vars=order.run.variables,
            session_root_directory=actions.tree.sessions_dir,
            revision_extensions=model.RevisionExtensions(
                spec_rev=model.SpecificationRevision.v2023_09,
                supported_extensions=sorted(extensions),
            ),
        )

    def enter(self, order: Order) -> Ending | None:
        """Enter every environment, or return the ending of the one that did not succeed."""
        for identifier, (environment, symbols) in self._environments.items():
            start = partial(
                self._session.enter_environment,
                environment=environment,
                identifier=identifier,
                resolved_symtab=symbols,
            )
            ending = self._actions.run(self._session, self._id, order, Phase.ENTER, start)
            if ending.outcome is not Outcome.SUCCEEDED:
                return self._blame(ending, f"environment {environment.name!r} failed to start")
        return None

    def run_task(self, order: Order) -> Ending:
        def start() -> None:
            self._session.run_task(
                step_script=self._script,
                task_parameter_values=_values(order.run.assign.task_parameters),
                step_name=self._step_name,
                resolved_symtab=self._symbols,
                log_task_banner=False,
            )

        ending = self._actions.run(self._session, self._id, order, Phase.TASK, start)
        if not ending.is_in_log:
            self._actions.output.note(ending.cause)
        return ending

    def close(self, order: Order) -> Ending | None:
        """Exit the environments and remove every trace. Returns the first exit that failed."""
        failures = []
        for identifier in reversed(self._session.environments_entered):
            environment, symbols = self._environments[identifier]
            start = partial(
                self._session.exit_environment, identifier=identifier, resolved_symtab=symbols
            )
            ending = self._actions.run(self._session, self._id, order, Phase.EXIT, start)
            if ending.outcome is not Outcome.SUCCEEDED:
                what = f"environment {environment.name!r} failed to exit"
                failures.append(self._blame(ending, what))
        self._actions.tree.kill()
        self._actions.tree.reap()
        self._session.cleanup()
        return failures[0] if failures else None

    def _blame(self, ending: Ending, what: str) -> Ending:
        if ending.outcome is Outcome.CANCELED:
            return ending
        cause = one_line(f"{what}: {ending.cause}")
        self._actions.output.note(cause)
        return replace(ending, cause=cause)


def _symbols(serialised: str) -> SerializedSymbolTable | None:
    return SerializedSymbolTable.from_json_str(serialised) if serialised else None


def _values(parameters: dict[str, Parameter]) -> dict[str, model.ParameterValue]:
    return {
        name: model.ParameterValue(type=model.ParameterValueType(each.type), value=each.value)
        for name, each in parameters.items()
    }
