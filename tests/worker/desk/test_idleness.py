import math
import os
import signal
import subprocess
import threading
import time
from contextlib import closing, suppress

import pytest
from jeepney import HeaderFields, MessageType, message_bus, new_method_return
from jeepney.io.blocking import open_dbus_connection

from sqi.capabilities.idleness import macos, x11
from sqi.capabilities.idleness.probe import IdlenessProbe
from sqi.capabilities.idleness.reading import Report
from sqi.capabilities.image_host import ImageHost
from sqi.capabilities.probes.battery import probe_battery
from sqi.capabilities.real_host import RealHost
from sqi.worker.desk import Desk
from tests.support.farm import TIMEOUT_S, command_path, freeze, wait_until
from tests.support.programs import require_program
from tests.support.x_server import XServer

pytestmark = pytest.mark.process
ANA = 54321


@pytest.fixture(autouse=True)
def no_desktop(monkeypatch, tmp_path):
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", f"unix:path={tmp_path}/bus")
    for name in ("DISPLAY", "XAUTHORITY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def x_server(tmp_path, monkeypatch):
    with XServer(tmp_path) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def sessions(tmp_path):
    """Those that a stand-in for logind lists, on a real bus."""
    listed = []
    address = os.environ["DBUS_SYSTEM_BUS_ADDRESS"]
    command = [require_program("dbus-daemon"), "--session", "--print-address", "--address", address]

    def answer():
        with suppress(OSError), bus:
            while call := bus.receive():
                fields = call.header.fields
                if call.header.message_type != MessageType.method_call:
                    continue
                if fields[HeaderFields.member] == "ListSessions":
                    rows = [(str(n), ANA, "ana", "seat0", f"/{n}") for n in range(len(listed))]
                    bus.send(new_method_return(call, "a(susso)", (rows,)))
                else:
                    facts = listed[int(fields[HeaderFields.path][1:])]
                    bus.send(new_method_return(call, "a{sv}", (facts,)))

    with subprocess.Popen(command, stdout=subprocess.PIPE) as daemon:
        daemon.stdout.readline()
        bus = open_dbus_connection(address)
        bus.send_and_get_reply(message_bus.RequestName("org.freedesktop.login1"))
        threading.Thread(target=answer, daemon=True).start()
        yield listed
        daemon.terminate()


def session(kind, *, idle=False, ago_s=None, role="user", state="active", seat="seat0"):
    return {
        "User": ("(uo)", (ANA, "/")),
        "Name": ("s", "ana"),
        "Type": ("s", kind),
        "Class": ("s", role),
        "State": ("s", state),
        "Seat": ("(so)", (seat, "/")),
        "Display": ("s", ""),
        "IdleHint": ("b", idle),
        "IdleSinceHintMonotonic": ("t", int((time.monotonic() - ago_s) * 1e6) if ago_s else 0),
    }


def read_once(*reports):
    with closing(IdlenessProbe(RealHost())) as probe:
        return probe.read(reports)


def test_x11_counts_from_the_last_key_and_outlives_its_server(x_server, monkeypatch):
    monkeypatch.setattr(x11, "_TIMEOUT_S", 0.5)
    with closing(IdlenessProbe(RealHost())) as probe:
        wait_until(lambda: (probe.read([]).seconds or 0) > 0.1, "idleness")
        pressed_at = time.monotonic()
        x_server.press_key()
        seconds, detail = probe.read([])
        assert seconds <= time.monotonic() - pressed_at + 0.01
        assert detail == f"X display {x_server.env['DISPLAY']}"

        freeze(x_server.process.pid)
        frozen = probe.read([])
        x_server.process.send_signal(signal.SIGCONT)
        assert frozen.seconds is None
        wait_until(lambda: probe.read([]).seconds is not None, "a new connection")
        x_server.stop()
        assert [probe.read([]).seconds for _ in range(2)] == [None, None]


def test_a_display_that_cannot_tell_says_why(x_server, monkeypatch):
    for name, value, cause in [
        ("XAUTHORITY", "/nowhere", "set XAUTHORITY"),
        ("WAYLAND_DISPLAY", "wayland-0", "Xwayland"),
        ("DISPLAY", "localhost:10.0", "no screen of this machine"),
        ("DISPLAY", "", "set DISPLAY"),
    ]:
        monkeypatch.setenv(name, value)
        seconds, detail = read_once()
        assert seconds is None
        assert cause in detail


def test_the_helper_speaks_for_a_display_until_it_falls_silent(x_server, tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY")
    desk = Desk(tmp_path)
    assert desk.idleness().seconds is None
    command = [command_path("sqi-worker"), "report-idleness", "--data-dir", tmp_path]
    helper = subprocess.Popen(command, env=os.environ | x_server.env)
    try:
        wait_until(lambda: "the helper" in desk.idleness().detail, "a report")
    finally:
        helper.kill()
        helper.wait(TIMEOUT_S)
    later = time.time() + 5
    monkeypatch.setattr(time, "time", lambda: later)
    assert desk.idleness().seconds is None


def test_logind_tells_of_each_kind_of_session(sessions):
    def seconds_with(*listed, reports=()):
        sessions[:] = listed
        return read_once(*reports).seconds

    away = session("wayland", idle=True, ago_s=2)
    assert 2 <= seconds_with(away) < 2 + TIMEOUT_S
    assert 2 <= seconds_with(session("tty", ago_s=2)) < 2 + TIMEOUT_S
    assert seconds_with(away, session("wayland", ago_s=2)) == 0
    assert seconds_with(away, session("wayland")) is None
    assert "never told logind" in read_once().detail

    ssh, greeter = session("tty", seat=""), session("wayland", role="greeter")
    assert seconds_with(ssh, greeter, session("x11", state="online")) == math.inf

    assert seconds_with(session("x11"), reports=[Report(ANA, 7)]) == 7
    assert seconds_with(session("x11"), reports=[Report(ANA + 1, 7)]) is None
    assert "no helper reports from the X11 session of ana" in read_once().detail


def test_macos_is_read_from_a_stand_in_for_iokit(tmp_path):
    source = """
    #include <string.h>
    void *IOServiceMatching(char *name) { return strcmp(name, "IOHIDSystem") ? 0 : "match"; }
    unsigned IOServiceGetMatchingService(unsigned port, char *m) { return *m == 'm' ? 7 : 0; }
    void *CFStringCreateWithCString(void *a, char *text, unsigned e) { return strdup(text); }
    long long idle = 90500000000;
    void *IORegistryEntryCreateCFProperty(unsigned s, char *key, void *a, unsigned o) {
        return s == 7 && !strcmp(key, "HIDIdleTime") ? &idle : 0; }
    _Bool CFNumberGetValue(long long *n, long kind, long long *to) { *to = *n; return kind == 4; }
    void CFRelease(void *value) {}
    int IOObjectRelease(unsigned service) { return 0; }
    """
    probe = IdlenessProbe(ImageHost(tmp_path, "darwin", {}))
    assert probe.read([]).seconds is None
    for name in (macos.IOKIT, macos.CORE_FOUNDATION):
        (library := tmp_path / name[1:]).parent.mkdir(parents=True)
        command = [require_program("gcc"), "-shared", "-fPIC", "-xc", "-", "-o", library]
        subprocess.run(command, input=source, text=True, check=True)
    assert probe.read([]).seconds == 90.5


DRAINING = {"type": "Battery", "status": "Discharging"}


@pytest.mark.parametrize(
    ("supplies", "expected"),
    [
        ({}, False),
        ({"hidpp_battery_0": {**DRAINING, "scope": "Device"}}, False),
        ({"BAT0": DRAINING, "AC": {"type": "Mains", "online": "0"}}, True),
        ({"BAT0": DRAINING, "ucsi": {"type": "USB", "online": "1"}}, False),
        ({"BAT0": {"type": "Battery", "status": "Not charging"}}, False),
    ],
)
def test_only_the_machines_own_battery_counts(tmp_path, supplies, expected):
    for name, facts in supplies.items():
        (folder := tmp_path / "sys/class/power_supply" / name).mkdir(parents=True)
        for fact, text in facts.items():
            (folder / fact).write_text(text + "\n")
    assert probe_battery(ImageHost(tmp_path, "linux", {})).value is expected
