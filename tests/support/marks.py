"""A pytest plugin that keeps the marks `farm` and `process` true, since `make` selects by them.

A test gets them from the fixtures that it uses, or by hand. One that does what a mark stands for,
and lacks it, fails.
"""

import sys

import pytest

_FARM_FIXTURES = {"shared_server", "idle_farm", "module_farm", "browser_farm"}
_STARTING_EVENTS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system"}
# Reading any template needs this child. It starts once, and then serves every test.
_TEMPLATE_READER = "from sqi.templates.confinement import"

_current_test = None
_messages = []


def require_mark(name, reason):
    """The test fails only at its end: an exception here could make an event loop hang."""
    if _current_test and not _current_test.get_closest_marker(name):
        _messages.append(f"this test {reason}; mark it with @pytest.mark.{name}")


def _notice_process(event, arguments):
    if event in _STARTING_EVENTS and _TEMPLATE_READER not in str(arguments[1:2]):
        require_mark("process", f"starts a process ({arguments[0] if arguments else event})")


def pytest_configure():
    sys.addaudithook(_notice_process)


def pytest_itemcollected(item):
    if _FARM_FIXTURES.intersection(item.fixturenames):
        item.add_marker("farm")
    uses_postgres = "postgres" in item.fixturenames or item.config.getoption("postgres")
    if uses_postgres or item.get_closest_marker("farm"):
        item.add_marker("process")
    # Otherwise each of xdist's processes would start the module's farm.
    if "module_farm" in item.fixturenames and not item.get_closest_marker("xdist_group"):
        item.add_marker(pytest.mark.xdist_group(item.module.__name__))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global _current_test
    _current_test = item
    _messages.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    result = yield
    if _messages:
        pytest.fail(_messages[0], pytrace=False)
    return result


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown():
    """The fixtures that end with a test may be those of earlier ones."""
    global _current_test
    _current_test = None
