"""Claude Code."""

import json

from model import Conversation, ToolCall
from model.messages import Json
from project import Project

from .program import Program, installed, offered_call


class Claude(Program):
    name = "claude"
    ide = "claude"

    def configure(self, project: Project, model_url: str) -> None:
        project.put_on_path("claude", installed("@anthropic-ai/claude-code-linux-x64/claude"))
        project.environment |= {
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def trust(self, project: Project) -> None:
        trusted = {"projects": {str(project.root): {"hasTrustDialogAccepted": True}}}
        project.write_json(project.home / ".claude.json", trusted)
        personal = project.root / ".claude/settings.local.json"
        settings = json.loads(personal.read_text(encoding="utf-8")) if personal.exists() else {}
        project.write_json(personal, settings | {"enabledMcpjsonServers": ["skillgate"]})

    def command(self, prompt: str, *options: str) -> list[str]:
        return ["claude", "--print", prompt, "--allowedTools", "mcp__skillgate,Bash", *options]

    def slash_command(self, prompt_name: str, words: str) -> list[str]:
        return self.command(f"/mcp__skillgate__{prompt_name} {words}".strip())

    def skillgate_call(self, conversation: Conversation, tool: str, arguments: Json) -> ToolCall:
        return offered_call(conversation, f"mcp__skillgate__{tool}", arguments)

    def shell_call(self, conversation: Conversation, command: str) -> ToolCall:
        return offered_call(conversation, "Bash", {"command": command})
