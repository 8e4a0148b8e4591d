"""The machine that this process runs on. Native libraries load only when they are asked."""

import errno
import os
import platform
import shutil
import sys

from sqi.capabilities.host import Host


def current_system() -> str:
    return "windows" if sys.platform == "win32" else sys.platform.rstrip("0123456789")


class RealHost(Host):
    is_running = True

    def __init__(self) -> None:
        super().__init__(current_system(), os.environ)

    def local_path(self, path: str) -> str:
        return path

    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def is_executable(self, path: str) -> bool:
        return super().is_executable(path) and os.access(path, os.X_OK)

    def usable_cpu_count(self) -> int:
        if sys.platform == "linux":
            return len(os.sched_getaffinity(0))
        count = os.cpu_count() or 1
        # An affinity mask describes one processor group, which holds at most 64.
        if sys.platform == "win32" and count <= 64:
            import psutil

            return len(psutil.Process().cpu_affinity() or ()) or count
        return count

    def machine(self) -> str:
        if sys.platform == "win32":
            # platform.machine() may start a shell here.
            wow64_native = self.getenv("PROCESSOR_ARCHITEW6432")
            return wow64_native or self.getenv("PROCESSOR_ARCHITECTURE") or ""
        return platform.machine()

    def free_disk_bytes(self, path: str) -> int:
        return shutil.disk_usage(path).free

    def sysctl(self, name: str) -> bytes:
        import ctypes

        call = ctypes.CDLL(None, use_errno=True).sysctlbyname
        pointer = ctypes.c_void_p
        call.argtypes = [ctypes.c_char_p, pointer, pointer, pointer, ctypes.c_size_t]
        buffer = ctypes.create_string_buffer(256)
        size = ctypes.c_size_t(len(buffer))
        if call(name.encode(), buffer, ctypes.byref(size), None, 0) != 0:
            code = ctypes.get_errno() or errno.EIO
            raise OSError(code, os.strerror(code))
        return buffer.raw[: size.value]

    if sys.platform == "win32":

        def windows_version(self) -> tuple[int, int, int]:
            from sqi.capabilities import windows

            return windows.version()

        def windows_memory_bytes(self) -> int:
            from sqi.capabilities import windows

            return windows.memory_bytes()

        def registry_key_exists(self, key: str) -> bool:
            from sqi.capabilities import windows

            return windows.registry_key_exists(key)

        def registry_subkeys(self, key: str) -> list[str]:
            from sqi.capabilities import windows

            return windows.registry_subkeys(key)

        def registry_values(self, key: str) -> dict[str, object]:
            from sqi.capabilities import windows

            return windows.registry_values(key)
