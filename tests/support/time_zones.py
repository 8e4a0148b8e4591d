"""This process in another time zone."""

import os
import time
from contextlib import contextmanager
from datetime import datetime
from unittest import mock

import pytest

# Spelt as rules, so that they need no database of zones.
NEW_YORK = "EST5EDT,M3.2.0,M11.1.0"
KATHMANDU = "NPT-5:45"
SANTIAGO = "CLT4CLST,M9.1.6/24,M4.1.6/24"  # its clocks change at midnight


@contextmanager
def time_zone(rule):
    if not hasattr(time, "tzset"):
        pytest.skip("this system cannot change a process's time zone")
    try:
        with mock.patch.dict(os.environ, TZ=rule):
            time.tzset()
            yield
    finally:
        time.tzset()


def at(text):
    """A local time, in seconds since the epoch."""
    return datetime.fromisoformat(text).timestamp()
