"""A bridge on loopback that serves a scratch project, and the recipe for signing requests to it."""

import hmac
import json
import os
import secrets
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

REPOSITORY = Path(__file__).resolve().parents[2]
CLIENT_ID = "00000000000000a1"
TIMEOUT_SECONDS = 30
HANDLERS = ["list_skills", "get_skill", "list_agents", "list_pitfalls", "spawn_agent"]

T = TypeVar("T")


class Project:
    """A project with one client, whose rate limits are too high to be reached."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary = binary
        self.home = folder
        self.root = folder / "project"
        self.key = secrets.token_hex(32).encode()
        self.key_file = self.write(f"state/mcp_client_secrets/{CLIENT_ID}.key", self.key.decode())
        self.key_file.chmod(0o600)
        self.environment = {"HOME": str(folder), "PATH": os.environ["PATH"]}
        self.configure()

    def write(self, path: str, text: str) -> Path:
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def add_skill(self, name: str) -> None:
        head = f"---\nname: {name}\ndescription: How to do {name}\n---\n"
        self.write(f"skills/{name}/SKILL.md", head + f"Take care with {name}.\n" * 40)

    def configure(self, origins: tuple[str, ...] = (), runner: tuple[str, ...] = ("cat",)) -> None:
        unlimited = {"rpm": 4_000_000, "burst": 4_000_000}
        settings = {
            "mcp_client_registry": {CLIENT_ID: {"handlers": HANDLERS, "cors_origins": origins}},
            "mcp_rate_limits": {CLIENT_ID: {"readonly": unlimited, "spawn": unlimited}},
            "skillgate": {"spawn": {"runner": "local", "runners": {"local": {"command": runner}}}},
        }
        self.write(".agent-project-settings.yml", json.dumps(settings))
        approve = [self.binary, "approve", "--yes", "--root", self.root]
        subprocess.run(approve, env=self.environment, check=True, stdout=subprocess.DEVNULL)

    def sign(self, body: bytes) -> dict[str, str]:
        timestamp, nonce = str(time.time_ns() // 1_000_000), secrets.token_hex(16)
        return {
            "X-MCP-Kernel": CLIENT_ID,
            "X-MCP-Timestamp": timestamp,
            "X-MCP-Nonce": nonce,
            "X-MCP-Signature": self.mac(f"{timestamp}:{nonce}:".encode() + body),
        }

    def mac(self, message: bytes) -> str:
        return hmac.digest(self.key, message, "sha256").hex()


@dataclass
class Bridge:
    project: Project
    port: int
    pid: int
    child_pid: int


@contextmanager
def bridge(profile: str = "dev") -> Iterator[Bridge]:
    """Runs the bridge of the binary in TESTED_BINARY, or else of one that it builds in a cargo profile."""
    binary = Path(os.environ.get("TESTED_BINARY") or build(profile))
    with tempfile.TemporaryDirectory() as folder:
        project, log = Project(binary, Path(folder)), Path(folder) / "bridge.log"
        command = [binary, "bridge", "--listen", "127.0.0.1:0", "--root", project.root]
        environment = project.environment | {"SKILLGATE_TRANSPORT": "http"}
        with running(command, environment, log) as process:
            port = logged_number(log, "listening on http://127.0.0.1:")
            yield Bridge(project, port, process.pid, logged_number(log, "runs as process "))


@contextmanager
def running(command: list[str | Path], environment: dict[str, str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    with (
        log.open("w") as stderr,
        subprocess.Popen(command, env=environment, stderr=stderr) as process,
    ):
        try:
            yield process
        except BaseException:
            print(log.read_text())
            raise
        finally:
            process.terminate()


def eventually(what: str, poll: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (found := poll()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"never happened: {what}")
        time.sleep(0.01)
    return found


def build(profile: str) -> Path:
    command = ["cargo", "build", "--locked", "--features=bridge", f"--profile={profile}"]
    command.append("--message-format=json-render-diagnostics")
    messages = map(json.loads, subprocess.check_output(command, cwd=REPOSITORY).splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def logged_number(log: Path, start: str) -> int:
    """Waits for `start` to appear in the log, and returns the number after it."""
    return int(eventually(start, lambda: log.read_text().partition(start)[2].split())[0])
