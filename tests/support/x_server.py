"""A real X server without a screen, which admits only who has its cookie."""

import os
import struct
import subprocess

from tests.support.farm import TIMEOUT_S
from tests.support.programs import require_program


class XServer:
    def __init__(self, folder):
        authority = folder / "Xauthority"
        fields = (b"", b"", b"MIT-MAGIC-COOKIE-1", os.urandom(16))  # for any host and display
        authority.write_bytes(b"\xff\xff" + b"".join(struct.pack(">H", len(f)) + f for f in fields))
        options = ["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "64x64x24"]
        self.process = subprocess.Popen(
            [require_program("Xvfb"), *options, "-auth", authority, "-extension", "GLX"],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        number = int(self.process.stdout.readline())
        self.env = {"DISPLAY": f":{number}", "XAUTHORITY": str(authority)}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
            self.process.communicate(timeout=TIMEOUT_S)

    def press_key(self):
        command = [require_program("xdotool"), "key", "shift"]
        subprocess.run(command, env=self.env, check=True, timeout=TIMEOUT_S)
