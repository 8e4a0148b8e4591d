"""The optional libraries, and the command that adds them to the environment that is running."""

import shlex
import subprocess
import sys

# As in pyproject.toml. They are named themselves, because no package index has this project.
EXTRAS = {
    "exr": ("numpy>=1.26", "openexr>=3.3"),
    "kubernetes": ("kubernetes>=37",),
    "notify": ("apprise>=2.4",),
    "postgres": ("psycopg[binary]>=3.2",),
    "s3": ("obstore>=0.8",),
}


def describe_missing_extra(feature: str, extra: str) -> str:
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    libraries = " ".join(f'"{library}"' for library in EXTRAS[extra])
    command = f"{join([sys.executable])} -m pip install {libraries}"
    return f"{feature} needs the extra {extra}; on this machine, run: {command}"
