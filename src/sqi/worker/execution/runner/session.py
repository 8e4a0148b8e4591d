"""An OpenJD session for one step: enter its environments, run tasks, leave."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sqi.model.states import Outcome
from sqi.worker.execution.runner.actions import (
    Action,
    ActionResult,
    Machine,
    Phase,
    RunRequest,
    log_failure,
    one_line,
    start_failure,
)
from sqi.worker.execution.runner.launchers.launcher import Child
from sqi.worker.execution.runner.messages import RunAttempt
from sqi.worker.execution.runner.openjd_lines import ActionState
from sqi.worker.execution.runner.output import SessionOutput
from sqi.worker.execution.runner.patterns import PatternWatch
from sqi.worker.execution.runner.scripts.expressions import FormatString, Value
from sqi.worker.execution.runner.scripts.files import provide_file
from sqi.worker.execution.runner.scripts.path_mapping import PathMapping
from sqi.worker.execution.runner.scripts.script import Command, Script
from sqi.worker.execution.runner.scripts.symbols import Symbols
from sqi.worker.execution.runner.task_log import TaskLog
from sqi.worker.execution.runner.variables import Variables
from sqi.worker.execution.temporary_folders import VARIABLES, make_temporary_folder
from sqi.worker.folders import remove_folder

# What tasks leave in the session's folders stays there until the session ends.
MAX_TASKS_PER_SESSION = 1000
MAX_TASKS_PER_SESSION_WITH_ENVIRONMENTS = 10_000

# Each phase's action, and the hook that replaces it under WRAP_ACTIONS.
_ACTIONS = {
    Phase.ENTER: ("onEnter", "onWrapEnvEnter"),
    Phase.TASK: ("onRun", "onWrapTaskRun"),
    Phase.EXIT: ("onExit", "onWrapEnvExit"),
}
_NOTHING_TO_RUN = ActionResult(Outcome.SUCCEEDED)


class _Environment(NamedTuple):
    name: str
    variables: dict[str, FormatString]
    script: Script


class StepSession:
    """After `enter`, it can run tasks of its step for as long as they succeed."""

    def __init__(
        self, command: RunAttempt, machine: Machine, temporary_root: Path, log: TaskLog
    ) -> None:
        """Raises ValueError for a fault of the plan, and OSError for one of the worker."""
        plan, sessions_dir = command.assign.plan, machine.tree.sessions_dir
        self._machine = machine
        self._folder = os.path.join(sessions_dir, os.urandom(4).hex())
        self._files_folder = os.path.join(self._folder, "embedded_files")
        self._rules_file = os.path.join(self._folder, "path_mapping.json")
        self._mapping = PathMapping(command.assign.path_rules)
        paths = {
            "Session.WorkingDirectory": self._folder,
            "Session.PathMappingRulesFile": self._rules_file,
        }

        def script(
            owner: str, definition: Mapping[str, Any], stored: str, extensions: tuple[str, ...]
        ) -> Script:
            symbols = Symbols(plan, stored, extensions, self._mapping, paths)
            # A wrapper's files are written after those of the action that it replaces.
            is_wrapper = _ACTIONS[Phase.TASK][1] in definition.get("actions", ())
            folder = f"{self._files_folder}_of_wrapper" if is_wrapper else self._files_folder
            return Script(definition, symbols, folder, owner)

        self._step_name = plan.step_name
        self._script = script("task", plan.script, plan.symbols, plan.extensions)
        self._environments = [
            _Environment(
                it.definition["name"],
                {
                    name: FormatString(value)
                    for name, value in (it.definition.get("variables") or {}).items()
                },
                script(f"env{index}", it.definition.get("script") or {}, it.symbols, it.extensions),
            )
            for index, it in enumerate(plan.environments)
        ]
        self._names_rules_file = b"PathMappingRulesFile" in msgspec.json.encode(plan)
        self._entered: list[_Environment] = []
        self._daemon_starters: list[Child] = []
        self._tasks_left = (
            MAX_TASKS_PER_SESSION_WITH_ENVIRONMENTS if plan.environments else MAX_TASKS_PER_SESSION
        )
        extensions = set(plan.extensions).union(*(each.extensions for each in plan.environments))
        self.output = SessionOutput(log, sets_secrets="REDACTED_ENV_VARS" in extensions)
        self.output.fail_watch = PatternWatch(plan.fail_patterns)
        self.output.retry_watch = PatternWatch(plan.retry_patterns)
        os.mkdir(self._folder, 0o700)
        os.mkdir(self._files_folder, 0o700)
        self.temporary_dir = make_temporary_folder(temporary_root, sessions_dir)
        self._variables = Variables(
            dict.fromkeys(VARIABLES, str(self.temporary_dir))
            | command.variables
            | {"OPENJD_SESSION_WORKING_DIR": self._folder}
            | ({} if os.name == "nt" else {"PWD": self._folder})
        )

    @property
    def is_reusable(self) -> bool:
        return (
            self._tasks_left > 0
            and os.access(f"{self._files_folder}/.", os.F_OK)  # a task may have emptied its folder
            and os.access(f"{self.temporary_dir}/.", os.F_OK)
        )

    @property
    def needs_exit(self) -> bool:
        """Whether it has an onExit action, or a daemon that an onEnter left running."""
        has_exits = any("onExit" in each.script.actions for each in self._entered)
        return has_exits or (bool(self._daemon_starters) and bool(self._machine.tree.members()))

    def enter(self, request: RunRequest) -> ActionResult | None:
        """Enter every environment, and return the result of the first that does not succeed."""
        for environment in self._environments:
            if refusal := self._refusal(request):
                return refusal
            self._entered.append(environment)
            self._variables.enter()
            result = self._run(request, Phase.ENTER, environment)
            if result.outcome is not Outcome.SUCCEEDED:
                what = f"environment {environment.name!r} failed to start"
                return self._with_context(result, what)
        return None

    def run_task(self, request: RunRequest) -> ActionResult:
        self._tasks_left -= 1
        result = self._refusal(request) or self._run(request, Phase.TASK)
        if not result.is_in_log:
            self.output.log.note(result.cause)
        return result

    def close(self, request: RunRequest) -> str:
        """Exit the environments and clean up. Returns the cause of the first failed exit."""
        failures = []
        if self._entered:
            with suppress(OSError):  # a task may have removed it, and an onExit may free a licence
                os.mkdir(self._folder, 0o700)
        while self._entered:
            environment = self._entered[-1]
            result = self._run(request, Phase.EXIT, environment)
            self._entered.pop()
            self._variables.leave()
            if result.outcome is not Outcome.SUCCEEDED:
                what = f"environment {environment.name!r} failed to exit"
                failures.append(self._with_context(result, what))
        self._machine.tree.kill()
        self._machine.launcher.drain()
        for child in self._daemon_starters:
            self._machine.launcher.close_output(child)
        remove_folder(Path(self._folder))
        remove_folder(self.temporary_dir)
        return failures[0].cause if failures else ""

    def _refusal(self, request: RunRequest) -> ActionResult | None:
        if request.cancel:
            return ActionResult(Outcome.CANCELED)
        self.output.log.flush()
        error = self.output.log.write_error
        return log_failure(error, None) if error else None

    def _run(
        self, request: RunRequest, phase: Phase, environment: _Environment | None = None
    ) -> ActionResult:
        wrapper = self._wrapper(phase, environment)
        try:
            command = self._prepare(request, phase, environment, wrapper)
        except (OSError, ValueError) as error:
            return start_failure(error, self.output)
        if command is None:
            return _NOTHING_TO_RUN
        if environment:
            self.output.state = ActionState(self._variables.change, is_environment=True)
        else:  # a task changes no variable, but a later wrap hook is told what it asked for
            self.output.state = ActionState(self._variables.declare if wrapper else None)
        action = Action(self._machine, self.output, request, phase, command, self._folder)
        result = action.run(self._variables.for_action(request.command.task_variables))
        if phase is Phase.ENTER and action.child:
            self._daemon_starters.append(action.child)
        return result

    def _wrapper(self, phase: Phase, environment: _Environment | None) -> Script | None:
        hook = _ACTIONS[phase][1]
        for each in self._entered:
            if each is not environment and hook in each.script.actions:
                return each.script
        return None

    def _prepare(
        self,
        request: RunRequest,
        phase: Phase,
        environment: _Environment | None,
        wrapper: Script | None,
    ) -> Command | None:
        action, hook = _ACTIONS[phase]
        script = environment.script if environment else self._script
        if environment and phase is Phase.ENTER:
            for name, value in environment.variables.items():
                self._variables.change(name, value.text(script.symbols.scope))
        if action not in script.actions:
            return None
        if self._names_rules_file:
            provide_file(self._rules_file, self._mapping.file_content)
        parameters = {} if environment else request.command.assign.task_parameters
        command = script.prepare(action, script.symbols.parameters(parameters, "Task."))
        if wrapper is None:
            return command
        named: dict[str, Value] = {"WrappedStep.Name": self._step_name}
        if environment:
            named = {"WrappedEnv.Name": environment.name}
        return wrapper.prepare(hook, command.as_wrapped(self._variables.declared) | named)

    def _with_context(self, result: ActionResult, what: str) -> ActionResult:
        if result.outcome is Outcome.CANCELED:
            return result
        cause = one_line(f"{what}: {result.cause}")
        self.output.log.note(cause)
        return result._replace(cause=cause)
