"""Starts a command on Linux in a mount namespace in which some folders are empty.

    python hiding.py KEPT FOLDER... -- [COMMAND...]

KEPT stays as it is, even within a FOLDER. Without a command, this only tries. It is a program of
its own, with no import of ours, because only a process with one thread can enter a user namespace.
"""

import ctypes
import os
import sys
from pathlib import Path

assert sys.platform == "linux"

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_SLAVE = 0x1, 0x20, 0x1000, 0x4000, 0x80000
_PR_CAPBSET_DROP = 24
# With these, root could open a file by its handle, look through /proc/PID/root, or unmount.
_CAP_DAC_READ_SEARCH, _CAP_SYS_PTRACE, _CAP_SYS_ADMIN = 2, 19, 21

_libc = ctypes.CDLL(None, use_errno=True)


def hide(folders: list[Path], kept: Path) -> None:
    uid, gid = os.geteuid(), os.getegid()
    # From within a user namespace, /proc/PID/{root,environ,mem} of processes outside are closed.
    _call("unshare", _CLONE_NEWNS | (_CLONE_NEWUSER if uid else 0))
    if uid:
        Path("/proc/self/setgroups").write_bytes(b"deny")
        Path("/proc/self/uid_map").write_bytes(b"%d %d 1" % (uid, uid))
        Path("/proc/self/gid_map").write_bytes(b"%d %d 1" % (gid, gid))
    _mount("none", Path("/"), _MS_REC | _MS_SLAVE)  # shares that are mounted later still arrive
    kept_fd = os.open(kept, os.O_PATH)
    for folder in folders:
        _mount("tmpfs", folder, 0, b"tmpfs")
        if kept.is_relative_to(folder):
            kept.mkdir(parents=True)
            _mount(f"/proc/self/fd/{kept_fd}", kept, _MS_BIND | _MS_REC)
        # What a task wrote here would be lost without a word.
        _mount("none", folder, _MS_REMOUNT | _MS_BIND | _MS_RDONLY)
    os.close(kept_fd)
    if not uid:
        for capability in (_CAP_DAC_READ_SEARCH, _CAP_SYS_PTRACE, _CAP_SYS_ADMIN):
            _call("prctl", _PR_CAPBSET_DROP, *map(ctypes.c_ulong, (capability, 0, 0, 0)))


def _mount(source: str, target: Path, flags: int, kind: bytes | None = None) -> None:
    options = b"mode=700" if kind else None
    _call("mount", source.encode(), bytes(target), kind, ctypes.c_ulong(flags), options)


def _call(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), name)


def main(arguments: list[str]) -> None:
    end = arguments.index("--")
    kept, *folders = map(Path, arguments[:end])
    try:
        hide(folders, kept)
    except OSError as error:
        sys.exit(f"{error.filename or 'user namespace'}: {error.strerror}")
    if command := arguments[end + 1 :]:
        os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
