"""A cloud of shell scripts. A machine is a folder, and a process that runs its user data."""

import os
import signal
from contextlib import contextmanager, nullcontext, suppress

from tests.support.fleets.proof import write_program

_CLOUD = """#!/bin/sh
cd "$(dirname "$0")" || exit
machine=machines/$SQI_LAUNCH
case $1 in
start)
    mkdir "$machine" && cat > "$machine/user-data" || exit
    echo "$SQI_LAUNCH" >> history
    echo "PROVISIONING no capacity yet" > "$machine/state"
    setsid env -i PATH="$PATH" HOME="$HOME" "$0" boot "$machine" &
    ;;
boot)
    say() { echo "$2" > "$1/draft" && mv "$1/draft" "$1/state"; }
    for _ in $(seq 2400); do [ -e held ] && [ -d "$2" ] && sleep 0.1 || break; done
    [ -d "$2" ] || exit
    sh "$2/user-data" > "$2/console" 2>&1 &
    echo $! > "$2/pid"
    say "$2" RUNNING
    if wait $!; then state=TERMINATED; else state="ERROR $(tail -n 1 "$2/console")"; fi
    rm "$2/pid"
    say "$2" "$state"
    ;;
list)
    for machine in machines/*; do
        read -r state 2> /dev/null < "$machine/state" && echo "${machine#*/} $state"
    done
    true
    ;;
stop)
    mv "$machine" removed/ || exit
    [ ! -e "removed/$SQI_LAUNCH/pid" ] || kill "$(cat "removed/$SQI_LAUNCH/pid")"
    ;;
esac
"""


class CommandRig:
    title = "the cloud"
    pending_words = "no capacity yet"

    def __init__(self, folder):
        self._folder = folder

    def __enter__(self):
        for name in ("machines", "removed"):
            (self._folder / name).mkdir()
        (self._folder / "history").touch()
        self._cloud = str(write_program(self._folder / "cloud", _CLOUD))
        return self

    def __exit__(self, *exception):
        for machine in (self._folder / "machines").iterdir():
            with suppress(OSError):
                self.preempt(machine.name)

    def entry(self, worker_command):
        commands = {key: [self._cloud, key] for key in ("start", "list", "stop")}
        return {"provider": "command", **commands, "worker_command": [worker_command]}

    def reached(self):
        return nullcontext()

    @contextmanager
    def held(self):
        (self._folder / "held").touch()
        try:
            yield
        finally:
            (self._folder / "held").unlink()

    def out_of_reach(self, worker_command):
        refusal = "echo 'No route to the cloud. You sent:' >&2; cat >&2; exit 255"
        commands = dict.fromkeys(("start", "list", "stop"), refusal)
        return nullcontext({**self.entry(worker_command), **commands})

    def add_foreign(self, name):
        machine = self._folder / "machines" / name
        machine.mkdir()
        (machine / "state").write_text("RUNNING\n")
        return machine.exists

    def preempt(self, name):
        os.kill(int((self._folder / "machines" / name / "pid").read_text()), signal.SIGTERM)

    def history(self):
        return (self._folder / "history").read_text().split()

    def listings(self):
        states = self._folder.glob("machines/*/state")
        return "".join(f"{it.parent.name} {it.read_text()}" for it in states)
