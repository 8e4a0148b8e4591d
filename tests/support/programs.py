"""Programs and data that tests need but that a machine may lack."""

import os
import shutil
from pathlib import Path

import pytest

PROJECT_DIR = Path(__file__).resolve().parents[2]


def missing(reason):
    """Skip the test, or fail it where everything is meant to be installed."""
    if os.environ.get("SQI_TEST_REQUIRE_PROGRAMS") == "1":
        pytest.fail(reason)
    pytest.skip(reason)


def require_program(name, also_in=None):
    found = shutil.which(name) or shutil.which(name, path=also_in)
    return found or missing(f"{name} is not installed")


def require_public_data(name):
    """A folder of public test files, which the project does not carry."""
    root = os.environ.get("SQI_TEST_DATA_DIR")
    if not root or not (Path(root) / name).is_dir():
        pytest.skip(f"SQI_TEST_DATA_DIR does not name a folder that holds {name}")
    return Path(root) / name
