"""How a user's commands find that user's own server without any configuration."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
import platformdirs

DEFAULT_SERVER_URL = "http://127.0.0.1:8080"

# Files in a server's data directory. The URL file appears once the server answers.
ADMIN_TOKEN_FILE = "admin-token"
JOIN_TOKEN_FILE = "join-token"
URL_FILE = "url"
PIN_FILE = "local-pin"  # this one and the next are there only with TLS
AUTHORITY_FILE = "ca.pem"


class LocalServer(msgspec.Struct, frozen=True):
    url: str
    data_dir: str

    def read_token(self, file_name: str) -> str | None:
        try:
            return (Path(self.data_dir) / file_name).read_text(encoding="utf-8").strip() or None
        except (OSError, ValueError):
            return None

    def read_pin(self) -> str:
        return (self.read_token(PIN_FILE) or "") if self.url.startswith("https:") else ""


def user_data_dir() -> Path:
    return platformdirs.user_data_path("sqi", appauthor=False)


def private_opener(name: str, flags: int) -> int:
    """For `open`: a file that it creates is readable by its owner alone."""
    return os.open(name, flags, 0o600)


def make_private_folder(path: Path) -> None:
    """Each folder that this creates is closed to other users. Existing ones stay as they are."""
    try:
        path.mkdir(mode=0o700, exist_ok=True)
    except FileNotFoundError:
        if path.parent == path:
            raise
        make_private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)


def write_private_file(path: Path, content: bytes) -> None:
    """Replace a file in one durable step, readable by its owner alone. An OSError names it."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(draft, "wb", opener=private_opener) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from error


def update_private_file(path: Path, content: bytes) -> None:
    """Write it only if it differs, so that the usual case needs no room on the disk."""
    with suppress(OSError):
        if path.read_bytes() == content:
            return
    write_private_file(path, content)


def announce_local_server(server: LocalServer) -> None:
    update_private_file(_pointer_path(), msgspec.json.encode(server))


def find_local_server() -> LocalServer | None:
    """The server that this user started last, which may since have stopped."""
    try:
        return msgspec.json.decode(_pointer_path().read_bytes(), type=LocalServer)
    except (OSError, msgspec.DecodeError):
        return None


def _pointer_path() -> Path:
    return user_data_dir() / "local-server.json"
