"""A real nginx in front of a farm, with the configuration that the manual gives."""

import re
import socket
import subprocess
from contextlib import contextmanager

from cryptography.hazmat.primitives.serialization import Encoding

from sqi.server.security.certificates import issue_certificate, make_authority
from tests.support.farm import kill_tree, wait_until
from tests.support.programs import PROJECT_DIR, require_program

_TEMPORARY_FOLDERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def tls_proxy(folder, server_url):
    """Yields the proxy's URL. The certificate of its authority is `folder / "ca.pem"`."""
    program = require_program("nginx", also_in="/usr/sbin")
    authority = make_authority()
    (folder / "ca.pem").write_bytes(authority.certificate.public_bytes(Encoding.PEM))
    (folder / "proxy.pem").write_text(issue_certificate(authority, ["127.0.0.1"]).to_pem())
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    manual = (PROJECT_DIR / "docs/admin/proxy.md").read_text(encoding="utf-8")
    (site,) = re.findall(r"```nginx\n(.*?)```", manual, re.DOTALL)
    for example, actual in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/nginx/farm-chain.pem": folder / "proxy.pem",
        "/etc/nginx/farm-key.pem": folder / "proxy.pem",
        "http://127.0.0.1:8080": server_url,
    }.items():
        assert site.count(example) == 1, example
        site = site.replace(example, str(actual))
    paths = "".join(f"{name}_temp_path {folder / name};\n" for name in _TEMPORARY_FOLDERS)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder / 'nginx.pid'};\n"
        f"events {{}}\nhttp {{\naccess_log off;\n{paths}{site}}}\n"
    )

    process = subprocess.Popen([program, "-e", "stderr", "-c", folder / "nginx.conf"])
    try:
        # It writes this file once it listens.
        wait_until(lambda: (folder / "nginx.pid").exists() or process.poll() is not None, "nginx")
        assert process.poll() is None, "nginx did not start"
        yield f"https://127.0.0.1:{port}"
    finally:
        kill_tree(process)
