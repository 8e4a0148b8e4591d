"""The farm that `sqi login` remembers."""

from pathlib import Path

import msgspec

from sqi.connect.local import user_data_dir, write_private_file
from sqi.errors import InputError, SqiError


class Login(msgspec.Struct, frozen=True):
    url: str  # or several, separated by commas
    token: str
    pin: str = ""


def read_login() -> Login | None:
    try:
        return msgspec.json.decode(_path().read_bytes(), type=Login)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        # Going on without it could send a job to the wrong farm.
        raise InputError(
            f"cannot read the login in {_path()} ({error}). Run `sqi logout`, and log in again."
        ) from error


def save_login(login: Login) -> None:
    try:
        write_private_file(_path(), msgspec.json.encode(login))
    except OSError as error:
        raise SqiError(f"cannot write {_path()}: {error.strerror}") from error


def forget_login() -> bool:
    """Returns whether there was one."""
    try:
        _path().unlink()
    except FileNotFoundError:
        return False
    except OSError as error:
        raise SqiError(f"cannot remove {_path()}: {error.strerror}") from error
    return True


def _path() -> Path:
    return user_data_dir() / "login.json"
