"""Job templates made from a seed, whose actions print all that a session has given them."""

import json
import random
import shlex

from sqi.model.paths import PathRule

RULES = (
    PathRule("POSIX", "/mnt/proj", "/here/proj"),
    PathRule("POSIX", "/mnt/proj/tex/", "/cache/"),
    PathRule("WINDOWS", "Z:\\Proj", "/here/z"),
)

_EXTENSIONS = ("EXPR", "FEATURE_BUNDLE_1", "REDACTED_ENV_VARS", "TASK_CHUNKING", "WRAP_ACTIONS")
_TEXTS = (
    "plain",
    "two  words",
    "it's",
    'a "b"',
    "$HOME `x` \\n",
    "é 場面",
    "-n",
    "*",
    "a=b",
    "{x}",
)
_PATHS = ("/mnt/proj/a.blend", "/mnt/proj/tex/b c/", "/mnt/project", "/mnt/proj", "/x/./y//z.0.exr")
_NAMES = ("VAR_A", "VAR_B", "var_c")
_VALUES = {
    "STRING": _TEXTS,
    "INT": ("0", "-3", "007", "12"),
    "FLOAT": ("1.50", "2", "-0.25", "1e3"),
    "PATH": _PATHS,
}
_EXPR_VALUES = {
    "BOOL": ("true", "no"),
    "RANGE_EXPR": ("1,2,3", "10-1:-3", "5"),
    "LIST[STRING]": ("[]", json.dumps(_TEXTS[:4])),
    "LIST[INT]": ("[3, 1, 2]",),
    "LIST[FLOAT]": ("[0.5, 2]",),
    "LIST[BOOL]": ("[true, false]",),
    "LIST[PATH]": ("[]", json.dumps(_PATHS[:3])),
    "LIST[LIST[INT]]": ("[[1], [2, 3]]",),
}
# What may be done with a value of each type, which X stands for.
_EXPRESSIONS = {
    "STRING": ("X.upper()", "repr_sh(X)", "len(X)", "X.split(' ')", "null if X == 'plain' else X"),
    "INT": ("X * 2 + 1", "X / 4", "zfill(X, 4)", "[X, X + 1]", "24 // X if X != -3 else null"),
    "FLOAT": ("X + 1", "round(X)", "string(X)", "X > 1"),
    "PATH": ("X.name", "X.parent / 'out'", "X.with_suffix('.png')", "repr_py(X)", "X.parts"),
    "BOOL": ("not X", "'--on' if X else null"),
    "RANGE_EXPR": ("list(X)", "len(X)", "X[0]"),
    "LIST[STRING]": ("len(X)", "repr_json(X)", "[it + '!' for it in X]"),
    "LIST[INT]": ("sorted(X)", "sum(X)"),
    "LIST[FLOAT]": ("max(X)",),
    "LIST[BOOL]": ("any(X)",),
    "LIST[PATH]": ("[it.name for it in X]", "repr_py(X)"),
    "LIST[LIST[INT]]": ("flatten(X)",),
}
_SHOW = (
    'for it; do printf "[%s]\\n" "$it"; done; '
    + "".join(f'printf "%s\\n" "{name}=${{{name}-unset}}"; ' for name in _NAMES)
    + 'test "$PWD" = "$OPENJD_SESSION_WORKING_DIR" && test . -ef "$PWD" && echo home; cat; '
)
_OUTPUTS = (
    r"printf 'a\r\nb\rc\n\n'",
    r"printf '\227 \303\251\n'",
    "echo error >&2",
    "printf '%070000d\\n' 0",
    "echo openjd_progress: 50",
    "echo openjd_progress: most",
    "echo openjd_status: busy",
    "echo openjd_fail: perhaps",
    "echo hunter2 and hunter2hunter2",
)


def generate_job(seed):
    """A template with one step, and values for its parameters."""
    return _Generator(random.Random(seed)).job()


class _Generator:
    def __init__(self, chance):
        self.chance = chance
        self.extensions = {name for name in _EXTENSIONS if chance.random() < 0.5}
        if "WRAP_ACTIONS" in self.extensions:
            self.extensions.add("EXPR")
        self.has_expr = "EXPR" in self.extensions
        self.has_bundle = "FEATURE_BUNDLE_1" in self.extensions
        self.let_count = 0

    def some(self, items, most):
        return self.chance.sample(list(items), self.chance.randint(0, min(most, len(items))))

    def job(self):
        choices = _VALUES | (_EXPR_VALUES if self.has_expr else {})
        types = {f"P{n}": kind for n, kind in enumerate(["PATH", *self.some(choices, 5)])}
        values = {name: self.chance.choice(choices[kind]) for name, kind in types.items()}
        symbols = {"Session.WorkingDirectory": "", "Session.HasPathMappingRules": ""}
        symbols |= self.parameter_symbols(types, "")
        if self.has_expr:
            symbols |= {"Job.Name": "STRING", "apply_path_mapping('z:/PROJ/a')": "PATH"}
        environments = [
            self.environment(f"E{n}", symbols) for n in range(self.chance.randint(0, 3))
        ]
        if "WRAP_ACTIONS" in self.extensions:
            environments.insert(self.chance.randint(0, len(environments)), self.wrapper(symbols))
        split = self.chance.randint(0, len(environments))
        definitions = [{"name": name, "type": kind} for name, kind in types.items()]
        template = {
            "specificationVersion": "jobtemplate-2023-09",
            "name": "Job",
            "extensions": sorted(self.extensions),
            "parameterDefinitions": [*definitions, {"name": "Limit", "type": "INT", "default": 90}],
            "jobEnvironments": environments[:split],
            "steps": [self.step(symbols, environments[split:])],
        }
        return _without_empty(template), values

    def parameter_symbols(self, types, prefix):
        symbols = {f"{prefix}Param.{name}": kind for name, kind in types.items()}
        return symbols | {f"{prefix}RawParam.{name}": "" for name in types}

    def step(self, symbols, environments):
        types = {f"T{n}": kind for n, kind in enumerate(self.some(_VALUES, 2))}
        definitions = [
            {"name": name, "type": kind, "range": self.chance.sample(_VALUES[kind], 2)}
            for name, kind in types.items()
        ]
        if "TASK_CHUNKING" in self.extensions:
            chunks = {
                "defaultTaskCount": self.chance.randint(1, 3),
                "rangeConstraint": self.chance.choice(["CONTIGUOUS", "NONCONTIGUOUS"]),
            }
            chunk = {"name": "Chunk", "type": "CHUNK[INT]", "range": "1-4,9", "chunks": chunks}
            definitions.append(chunk)
            types["Chunk"] = ""
        step = {"name": "Step one", "stepEnvironments": environments}
        symbols = symbols | self.parameter_symbols(types, "Task.")
        if self.has_expr:
            step["let"] = ["double = Param.Limit * 2"]
            symbols |= {"double": "INT", "Step.Name": "STRING"}
        step["parameterSpace"] = definitions and {"taskParameterDefinitions": definitions}
        step["script"] = self.script("Task", ["onRun"], symbols)
        return _without_empty(step)

    def environment(self, name, symbols):
        # The library defines this one only after it has resolved the variables.
        early = {key: kind for key, kind in symbols.items() if key != "Session.HasPathMappingRules"}
        variables = {name: self.text(early) for name in self.some(_NAMES, 2)}
        actions = self.chance.choice([["onEnter"], ["onEnter", "onExit"], []])
        script = self.script("Env", actions, symbols) if actions else None
        variables = variables or ({} if script else {"VAR_A": "only"})
        return _without_empty({"name": name, "variables": variables, "script": script})

    def wrapper(self, symbols):
        # In the library a wrapper's file replaces the wrapped action's of the same name.
        script = self.script("Env", ["onEnter", "onExit"], symbols, stem="wrapper")
        told = "Environment", "Timeout", "Cancelation.Mode", "Cancelation.NotifyPeriodInSeconds"
        for hook in ("onWrapEnvEnter", "onWrapTaskRun", "onWrapEnvExit"):
            name = "WrappedStep.Name" if hook == "onWrapTaskRun" else "WrappedEnv.Name"
            facts = "|".join(f"{{{{WrappedAction.{fact}}}}}" for fact in told)
            arguments = ["-c", 'printf "%s\\n" "$1"; shift; exec "$@"', "sh"]
            arguments += [f"{hook} {{{{{name}}}}} {facts}"]
            arguments += ["{{WrappedAction.Command}}", "{{WrappedAction.Args}}"]
            script["actions"][hook] = {"command": "sh", "args": arguments}
        return {"name": "Wrapper", "script": script}

    def script(self, prefix, actions, symbols, stem="shared"):
        symbols, bindings, files = dict(symbols), [], []
        for _ in range(self.chance.randint(0, 2) * self.has_expr):
            self.let_count += 1
            bindings.append(f"v{self.let_count} = {self.expression(symbols)}")
            symbols[f"v{self.let_count}"] = ""
        for number in range(self.chance.randint(0, 2)):
            data = self.text(symbols) + self.chance.choice(["\n", "\r\n"]) + "end"
            file = {"name": f"F{number}", "type": "TEXT", "data": data}
            file["filename"] = self.chance.choice([None, f"{stem} {number}.txt"])
            file["runnable"] = self.chance.random() < 0.5
            if self.has_bundle:
                file["endOfLine"] = self.chance.choice(["LF", "CRLF", "AUTO", None])
            files.append(_without_empty(file))
        paths = [f"'{{{{{prefix}.File.{file['name']}}}}}'" for file in files]
        made = {name: self.action(name, symbols, paths) for name in actions}
        return _without_empty({"let": bindings, "embeddedFiles": files, "actions": made})

    def action(self, name, symbols, files):
        commands = [f"echo {name}", *self.some(_OUTPUTS, 3)]
        for file in files:
            commands += [f"tr '\\r' R <{file}; echo", f"test -x {file} && echo runnable"]
            commands += self.some([f"echo spoilt >>{file}", f"chmod +x {file}"], 1)
        if self.chance.random() < 0.3:
            commands.append("tr -d ' ' <'{{Session.PathMappingRulesFile}}'; echo")
        # Unlike the library, the runner tells a wrap hook of a task's changes.
        if name != "onRun" or "WRAP_ACTIONS" not in self.extensions:
            commands += [self.change() for _ in range(self.chance.randint(0, 3))]
        endings = {"printf unended": 2, "true": 20, "exit 3": 2, "kill -KILL $$": 1}
        commands += self.chance.choices(list(endings), list(endings.values()))
        arguments = [self.text(symbols) for _ in range(self.chance.randint(0, 4))]
        action = {"command": "sh", "args": ["-c", _SHOW + "; ".join(commands), "sh", *arguments]}
        limit = "{{Param.Limit}}" if self.has_bundle else 90
        action["timeout"] = self.chance.choice([None, 70, limit])
        notice = {"mode": "NOTIFY_THEN_TERMINATE"}
        action["cancelation"] = self.chance.choice(
            [None, {"mode": "TERMINATE"}, notice, notice | {"notifyPeriodInSeconds": limit}]
        )
        return _without_empty(action)

    def change(self):
        name, value = self.chance.choice(_NAMES), self.chance.choice(_TEXTS)
        several_lines = json.dumps(f"{name}={value}\nmore")
        line = self.chance.choice(
            [
                f"openjd_env: {name}={value}",
                f"openjd_env:  {name}=",
                f"openjd_env: {several_lines}",
                f"openjd_unset_env: {name}",
                f"openjd_redacted_env: {name}=hunter2",
            ]
        )
        # In octal, since the runner also hides a declaration that a wrap hook or a shell echoes.
        return f"printf '\\157%s\\n' {shlex.quote(line[1:])}"

    def text(self, symbols):
        shape = self.chance.choice(["{}", "{}", "<{}>", "{}{}", "text"])
        return shape.format(*(f"{{{{ {self.expression(symbols)} }}}}" for _ in range(2)))

    def expression(self, symbols):
        symbol = self.chance.choice(list(symbols))
        forms = _EXPRESSIONS.get(symbols[symbol], ()) if self.has_expr else ()
        return self.chance.choice(["X", *forms]).replace("X", symbol)


def _without_empty(mapping):
    return {key: value for key, value in mapping.items() if value}
