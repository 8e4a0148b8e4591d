"""The page's buttons and fields, in place of the commands and flags that a message names."""

import re

# Whole phrases, since a message may also hold a job's name, or what a task has printed.
_CONTROLS_BY_PHRASE = {
    "mend the cause, then `sqi resume` it": "mend the cause, then press Resume",
    "look at them, then `sqi resume` it": "look at them, then press Approve on its page",
    "`sqi retry` or `sqi skip` there": "press Retry or Skip there",
    "make the job lighter and `sqi retry` it": "make the job lighter and press Retry",
    "`sqi requeue` moves it": "Render again moves it",
    "`sqi edit --timeout` sets a limit": "Edit sets a time limit",
    "`sqi edit JOB --timeout DURATION` changes that": "Edit changes the job's time limit",
    "`sqi edit JOB --stall-timeout DURATION` changes that": "Edit changes the job's silence limit",
    "that dependency, or remove it with `sqi edit`": "that dependency, or remove it under Edit",
    "remove that dependency with `sqi edit`": "remove that dependency under Edit",
    "move it with `sqi edit --queue`": "choose a queue under Edit",
    "use --depends-on to wait for": "use After jobs to wait for",
    "`sqi workers` lists their names": "the Workers page lists their names",
    "`sqi workers enable` puts them back": "Enable, on a worker's page, puts it back",
    "`sqi workers release` ends that": "Release, on a worker's page, ends that",
    "; `sqi tasks` lists the present ones": "; the grid shows the present ones",
    "; `sqi tasks` lists what there is": "; the grid shows what there is",
    "; name another with --queue": "; choose another",
    " (--max-workers)": "",
}
_PHRASE = re.compile("|".join(map(re.escape, _CONTROLS_BY_PHRASE)))
_POOL_COMMAND = re.compile(r"(define|enlarge) it with `sqi pools set .+? --seats N`")
_CHOICE = re.compile(r"(?:^|(?<=ruled out by )|(?<= that ))--(only|exclude) ")
_SECOND_CHOICE = re.compile(r"(“Only these workers” .*? and )--exclude ")
_CHOICE_LABELS = {"only": "“Only these workers” ", "exclude": "“Never these workers” "}


def with_controls(message: str) -> str:
    message = _PHRASE.sub(lambda found: _CONTROLS_BY_PHRASE[found[0]], message)
    message = _POOL_COMMAND.sub(r"\1 it in Settings", message)
    message = _CHOICE.sub(lambda found: _CHOICE_LABELS[found[1]], message, count=1)
    return _SECOND_CHOICE.sub(rf"\1{_CHOICE_LABELS['exclude']}", message, count=1)
