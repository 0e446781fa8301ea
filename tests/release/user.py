"""A new user with a scratch home and a project, and the main job that every install must do."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 300
# Programs on Windows don't start without these.
SYSTEM_VARIABLES = ["SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP"]
SKILLS = {
    "release-notes": "Write the notes for a release, from the commits since the last tag.",
    "slow-queries": "Find out why a database query is slow.",
}


class User:
    def __init__(self, scratch: Path) -> None:
        self.home, self.project = scratch / "home", scratch / "shop"
        # The one folder on the user's PATH that can have skillgate.
        self.programs = self.home / ".local/bin"
        self.programs.mkdir(parents=True)
        (self.project / ".git").mkdir(parents=True)
        for name, description in SKILLS.items():
            folder = self.project / ".claude/skills" / name
            folder.mkdir(parents=True)
            (folder / "SKILL.md").write_bytes(skill_text(name, description).encode())
        self.environment = {name: os.environ[name] for name in SYSTEM_VARIABLES if name in os.environ}
        self.environment |= {name: str(self.home) for name in ["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"]}
        self.environment["PATH"] = os.pathsep.join([str(self.programs), os.defpath])

    def run(self, program: str | Path, *arguments: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Runs a program in the project. It must succeed."""
        found = shutil.which(str(program), path=self.environment["PATH"])
        assert found, f"{program} isn't on the user's PATH"
        done = subprocess.run(
            [found, *arguments],
            cwd=self.project,
            env=self.environment,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        if done.returncode != 0:
            sys.exit(f"{done.args} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def do_main_job(self, version: str) -> None:
        """Sets the project up with the installed program, and starts it by the entry that it wrote."""
        init = self.run("skillgate", "init", "--ide", "claude")
        assert init.stderr == "", init.stderr
        self.run("skillgate", "doctor", "--strict")
        entry = json.loads((self.project / ".mcp.json").read_bytes())["mcpServers"]["skillgate"]
        self.search_and_read([entry["command"], *entry["args"]], version)
        self.check_audit_log(["skillgate"])

    def search_and_read(self, server: list[str | Path], version: str) -> None:
        client = {"name": "release-test", "version": "1"}
        messages: list[dict[str, Any]] = [
            {
                "id": "handshake",
                "method": "initialize",
                "params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client},
            },
            {"method": "notifications/initialized"},
            tool_call("list_skills", {"query": "why is this query slow"}),
            tool_call("get_skill", {"slug": "slow-queries"}),
        ]
        requests = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
        replies = map(json.loads, self.run(*server, stdin=requests).stdout.splitlines())
        results = {reply["id"]: reply["result"] for reply in replies}
        assert results["handshake"]["serverInfo"]["version"] == version, results
        assert results["list_skills"]["structuredContent"]["skills"][0]["slug"] == "slow-queries", results
        content = results["get_skill"]["structuredContent"]["content"]
        assert content == skill_text("slow-queries", SKILLS["slow-queries"]), results

    def check_audit_log(self, skillgate: list[str | Path]) -> None:
        self.run(*skillgate, "audit", "verify")
        events = map(json.loads, self.run(*skillgate, "audit", "export").stdout.splitlines())
        reads = [event["skill"] for event in events if event.get("handler") == "get_skill"]
        assert reads == ["slow-queries"], reads


def skill_text(name: str, description: str) -> str:
    return f"---\nname: {name}\ndescription: {description}\n---\nTake one step at a time.\n"


def tool_call(name: str, arguments: dict[str, str]) -> dict[str, Any]:
    return {"id": name, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
