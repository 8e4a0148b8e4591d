"""Debian's own Chromium and Firefox, started so that they contact nothing but loopback."""

import socket
from contextlib import contextmanager

from examples.demo.chromium_flags import OFFLINE_FLAGS
from tests.support.programs import require_program


@contextmanager
def launch_chromium(playwright):
    program = require_program("chromium")
    # With the flags alone it still looks up its maker's hosts.
    flags = [*OFFLINE_FLAGS, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with playwright.chromium.launch(executable_path=program, args=flags) as browser:
        yield browser


@contextmanager
def launch_firefox(playwright):
    """The channel has Playwright speak WebDriver BiDi, for which Firefox needs no patches."""
    program = require_program("firefox-esr")
    # Firefox has too many services to turn off by name. All that is not for loopback goes to a
    # proxy, whose port is held here and refuses every connection.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        preferences = {
            "network.proxy.type": 1,
            "network.proxy.socks": "127.0.0.1",
            "network.proxy.socks_port": closed.getsockname()[1],
            "network.proxy.socks5_remote_dns": True,
            "network.proxy.allow_bypass": False,
            "network.proxy.failover_direct": False,
            "network.dns.disabled": True,
            "network.trr.mode": 5,  # no DNS over HTTPS
        }
        with playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, firefox_user_prefs=preferences
        ) as browser:
            yield browser


def is_firefox(page):
    return page.context.browser.browser_type.name == "firefox"
