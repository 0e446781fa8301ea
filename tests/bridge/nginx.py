"""nginx with the manual's configuration, changed only in its ports and its certificate."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deployment import REPOSITORY, Bridge, eventually, running

TEMP_PATH_KINDS = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]


@contextmanager
def in_front_of(bridge: Bridge, program: str) -> Iterator[tuple[str, Path]]:
    """Yields the URL, and the certificate to trust."""
    folder, port = bridge.project.home, free_port()
    certificate, key = make_certificate(folder)
    manual = (REPOSITORY / "docs/bridge.md").read_text()
    server = manual.split("```nginx\n")[1].split("```")[0]
    for documented, actual in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "127.0.0.1:9000": f"127.0.0.1:{bridge.port}",
        "/etc/ssl/skills.crt": str(certificate),
        "/etc/ssl/skills.key": str(key),
    }.items():
        assert documented in server, documented
        server = server.replace(documented, actual)
    paths = "".join(f"{name}_temp_path {folder / name};" for name in TEMP_PATH_KINDS)
    configuration, pid_file = folder / "nginx.conf", folder / "nginx.pid"
    configuration.write_text(
        f"daemon off; master_process off; pid {pid_file}; events {{}}\nhttp {{ access_log off; {paths}\n{server} }}"
    )
    command = [program, "-e", "stderr", "-p", folder, "-c", configuration]
    with running(command, bridge.project.environment, folder / "nginx.log"):
        eventually("nginx listens", pid_file.exists)
        yield f"https://127.0.0.1:{port}", certificate


def make_certificate(folder: Path) -> tuple[Path, Path]:
    certificate, key = folder / "tls.crt", folder / "tls.key"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=bridge"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
