"""An OpenJD session for one step: enter its environments, run tasks, leave."""

import math
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from openjd.expr import SerializedSymbolTable
from openjd.model import v0 as model
from openjd.model.v0 import v2023_09 as spec  # type: ignore[attr-defined]
from openjd.sessions import PathMappingRule, Session, SessionState

from sqi.model.paths import PathRule, Place, find_unmapped, path_values
from sqi.model.plan import Parameter
from sqi.model.states import Outcome
from sqi.protocol.link import Assign, Finished
from sqi.worker.execution.runner.actions import ActionResult, Actions, Phase, RunRequest, one_line
from sqi.worker.execution.runner.announcements import Announcements
from sqi.worker.execution.runner.blame import Blame
from sqi.worker.execution.runner.daemons import with_relayed_entry
from sqi.worker.execution.runner.messages import Hindered, SessionClosed, SessionKept
from sqi.worker.execution.runner.patterns import PatternWatch
from sqi.worker.execution.runner.polling import SHORT_TASK_S, set_timer_slack
from sqi.worker.execution.runner.time_limits import DEFAULT_EXIT_TIMEOUT_S, TimeLimits, limits_of
from sqi.worker.execution.temporary_folders import VARIABLES, make_temporary_folder
from sqi.worker.folders import remove_folder

# The library leaves a few files in the session's folder for each task, until the session ends.
MAX_TASKS_PER_SESSION = 1000
MAX_TASKS_PER_SESSION_WITH_ENVIRONMENTS = 10_000

_SYSTEM = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")


class Sessions:
    """A runner's sessions, one after another. The supervisor decides which task reuses one."""

    def __init__(self, actions: Actions, temporary_root: Path) -> None:
        self._actions = actions
        self._temporary_root = temporary_root
        self._output = actions.output
        self._kept: tuple[StepSession, RunRequest] | None = None

    def run(self, request: RunRequest) -> Finished | Hindered | SessionKept:
        with self._output.spooling_to(Path(request.command.log_path)):
            if request.command.note:
                self._output.note(request.command.note)
            return self._run(request)

    def close(self) -> SessionClosed:
        assert self._kept is not None
        (session, request), self._kept = self._kept, None
        with self._output.spooling_to(Path(request.command.log_path)):
            return SessionClosed(session.close(request))

    def _run(self, request: RunRequest) -> Finished | Hindered | SessionKept:
        attempt_id, plan = request.command.assign.attempt_id, request.command.assign.plan
        kept, self._kept = self._kept, None
        if cause := _unmapped_path(request.command.assign):
            self._output.note(cause)
            if kept:
                kept[0].close(request)
            return Finished(attempt_id, Outcome.FAILED, message=cause)
        if kept and not kept[0].is_reusable:  # its folder has been deleted meanwhile
            kept[0].close(request)
            kept = None
        blame = Blame(self._actions.tree.sessions_dir, self._temporary_root)
        try:
            self._output.fail_watch = PatternWatch(plan.fail_patterns)
            self._output.retry_watch = PatternWatch(plan.retry_patterns)
            session = kept[0] if kept else StepSession(request, self._actions, self._temporary_root)
        except (OSError, RuntimeError, ValueError) as error:
            cause = one_line(f"cannot open a session on this worker: {error}")
            if isinstance(error, ValueError):
                self._output.note(cause)
                return Finished(attempt_id, Outcome.FAILED, message=cause)
            return Hindered(Finished(attempt_id, Outcome.RETURNED, message=cause))
        self._output.announcements = Announcements(request.command.assign.frame)
        result = (None if kept else session.enter(request)) or session.run_task(request)
        report = self._output.announcements.report()
        if result.outcome is Outcome.SUCCEEDED and session.is_reusable and not request.cancel:
            self._kept = session, request
            is_open = session.needs_exit
            return SessionKept(
                Finished(
                    attempt_id,
                    result.outcome,
                    result.exit_code,
                    session_is_open=is_open,
                    report=report,
                )
            )
        verdict = None
        if result.outcome is Outcome.FAILED:
            verdict = blame.judge(
                result.cause,
                is_hindered=result.is_hindered,
                has_started=request.has_started,
                temporary_dir=session.temporary_dir,
                log_bytes=self._output.written_bytes,
            )
        if verdict:
            result = ActionResult(verdict[0], result.exit_code, one_line(verdict[1]))
        elif result.is_deferrable and (line := self._output.retry_watch.line) is not None:
            result = ActionResult(Outcome.DEFERRED, result.exit_code, one_line(line))
            self._output.note(f"a retry pattern matched, so the task waits: {result.cause}")
        # A failed clean-up is reported, but does not undo a task whose work is done.
        exit_error = session.close(request)
        message = result.cause or exit_error
        finished = Finished(
            attempt_id,
            result.outcome,
            result.exit_code,
            message,
            report=report,
            is_stalled=result.is_stalled,
        )
        return Hindered(finished) if verdict else finished


class StepSession:
    """After `enter`, it can run tasks of its step for as long as they succeed."""

    def __init__(self, request: RunRequest, actions: Actions, temporary_root: Path) -> None:
        plan = request.command.assign.plan
        self._id = request.command.assign.attempt_id
        self._actions = actions
        self._step_name = plan.step_name
        self._symbols = _symbols(plan.symbols)
        self._script = model.parse_model(
            model=spec.StepScript, obj=plan.script, supported_extensions=list(plan.extensions)
        )
        self._environments = {
            f"environment-{index}": (
                _environment(environment.definition, environment.extensions),
                _symbols(environment.symbols),
            )
            for index, environment in enumerate(plan.environments)
        }
        self._tasks_left = (
            MAX_TASKS_PER_SESSION_WITH_ENVIRONMENTS if plan.environments else MAX_TASKS_PER_SESSION
        )
        extensions = set(plan.extensions).union(*(each.extensions for each in plan.environments))
        self._may_be_wrapped = "WRAP_ACTIONS" in extensions
        self._task_limits = self._limits(self._script, "onRun", self._symbols)
        actions.output.secrets.forget()
        actions.output.on_started = self._on_started
        self._has_short_tasks = False
        self.temporary_dir = make_temporary_folder(temporary_root, actions.tree.sessions_dir)
        self._session = Session(
            session_id=self._id,
            job_name=plan.job_name,
            job_parameter_values=_values(plan.job_parameters),
            path_mapping_rules=[_rule(each) for each in request.command.assign.path_rules],
            callback=actions.on_status,
            os_env_vars=dict.fromkeys(VARIABLES, str(self.temporary_dir))
            | request.command.variables,
            session_root_directory=actions.tree.sessions_dir,
            revision_extensions=model.RevisionExtensions(
                spec_rev=model.SpecificationRevision.v2023_09,
                supported_extensions=sorted(extensions),
            ),
        )

    @property
    def is_reusable(self) -> bool:
        return (
            self._tasks_left > 0
            and self._session.state is SessionState.READY
            and self._session.files_directory.is_dir()  # a task may have emptied its folder
            and self.temporary_dir.is_dir()
        )

    @property
    def needs_exit(self) -> bool:
        """Whether it has an onExit action, or a daemon that an onEnter left running."""
        scripts = [environment.script for environment, _ in self._environments.values()]
        has_exits = any(script and script.actions.onExit for script in scripts)
        return has_exits or bool(self._actions.tree.members())

    def enter(self, request: RunRequest) -> ActionResult | None:
        """Enter every environment, and return the result of the first that does not succeed."""
        plan = request.command.assign.plan
        for identifier, planned in zip(self._environments, plan.environments, strict=True):
            environment, symbols = self._environments[identifier]
            pipe = self._session.files_directory / f"{identifier}-output"
            # A wrapping environment would get the relay's command line, and might run it elsewhere.
            if not self._may_be_wrapped and (
                relayed := with_relayed_entry(planned.definition, pipe)
            ):
                with suppress(ValueError):  # a folder's name has what no argument may hold
                    environment = _environment(relayed, planned.extensions)
            start = partial(
                self._session.enter_environment,
                environment=environment,
                identifier=identifier,
                resolved_symtab=symbols,
            )
            limits = self._limits(environment.script, "onEnter", symbols)
            result = self._actions.run(self._session, self._id, request, Phase.ENTER, start, limits)
            if result.outcome is not Outcome.SUCCEEDED:
                return self._with_context(
                    result, f"environment {environment.name!r} failed to start"
                )
        return None

    def run_task(self, request: RunRequest) -> ActionResult:
        def start() -> None:
            self._session.run_task(
                step_script=self._script,
                task_parameter_values=_values(request.command.assign.task_parameters),
                step_name=self._step_name,
                resolved_symtab=self._symbols,
                log_task_banner=False,
            )

        self._tasks_left -= 1
        started_s = time.monotonic()
        result = self._actions.run(
            self._session, self._id, request, Phase.TASK, start, self._task_limits
        )
        self._has_short_tasks = time.monotonic() - started_s < SHORT_TASK_S
        if not result.is_in_log:
            self._actions.output.note(result.cause)
        return result

    def close(self, request: RunRequest) -> str:
        """Exit the environments and clean up. Returns the cause of the first failed exit."""
        failures = []
        for identifier in reversed(self._session.environments_entered):
            environment, symbols = self._environments[identifier]
            start = partial(
                self._session.exit_environment, identifier=identifier, resolved_symtab=symbols
            )
            limits = self._limits(environment.script, "onExit", symbols)
            result = self._actions.run(self._session, self._id, request, Phase.EXIT, start, limits)
            if result.outcome is not Outcome.SUCCEEDED:
                what = f"environment {environment.name!r} failed to exit"
                failures.append(self._with_context(result, what))
        self._actions.tree.kill()
        self._actions.tree.reap()
        folder = self._session.working_directory
        self._session.cleanup()
        remove_folder(folder)  # the library leaves what is read-only
        remove_folder(self.temporary_dir)
        return failures[0].cause if failures else ""

    def _limits(self, script: Any, name: str, symbols: SerializedSymbolTable | None) -> TimeLimits:
        if script is None or self._may_be_wrapped:  # a wrapper's own limits would apply
            return TimeLimits()
        default_timeout_s = DEFAULT_EXIT_TIMEOUT_S if name == "onExit" else math.inf
        return limits_of(getattr(script.actions, name), symbols, default_timeout_s)

    def _on_started(self, action_pid: int) -> None:
        if not self._has_short_tasks:
            set_timer_slack(action_pid)

    def _with_context(self, result: ActionResult, what: str) -> ActionResult:
        if result.outcome is Outcome.CANCELED:
            return result
        cause = one_line(f"{what}: {result.cause}")
        self._actions.output.note(cause)
        return replace(result, cause=cause)


def _unmapped_path(assign: Assign) -> str:
    paths = chain(path_values(assign.plan.job_parameters), path_values(assign.task_parameters))
    unmapped = find_unmapped(paths, assign.path_rules, Place("", _SYSTEM).form)
    return one_line(unmapped.describe("this worker", _SYSTEM)) if unmapped else ""


def _rule(rule: PathRule) -> PathMappingRule:
    return PathMappingRule.from_dict(
        {
            "source_path_format": rule.source_form,
            "source_path": rule.source,
            "destination_path": rule.destination,
        }
    )


def _environment(definition: dict[str, Any], extensions: tuple[str, ...]) -> Any:
    return model.parse_model(
        model=spec.Environment, obj=definition, supported_extensions=list(extensions)
    )


def _symbols(serialised: str) -> SerializedSymbolTable | None:
    return SerializedSymbolTable.from_json_str(serialised) if serialised else None


def _values(parameters: dict[str, Parameter]) -> dict[str, model.ParameterValue]:
    return {
        name: model.ParameterValue(type=model.ParameterValueType(each.type), value=each.value)
        for name, each in parameters.items()
    }
