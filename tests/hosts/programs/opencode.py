"""OpenCode."""

from model import Conversation, ToolCall
from model.messages import Json
from project import Project

from .program import Program, installed, offered_call


class OpenCode(Program):
    name = "opencode"
    ide = "opencode"

    def configure(self, project: Project, model_url: str) -> None:
        project.put_on_path("opencode", installed("opencode-linux-x64/bin/opencode"))
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{model_url}/v1", "apiKey": "dummy"},
            "models": {"scripted": {}},
        }
        config = {"autoupdate": False, "model": "scripted/scripted", "provider": {"scripted": provider}}
        project.write_json(project.home / ".config/opencode/opencode.json", config)
        for feature in ("MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"):
            project.environment[f"OPENCODE_DISABLE_{feature}"] = "1"
        # With a plugin it first installs a package, and offline it would try that for 70 seconds.
        project.environment["npm_config_fetch_retries"] = "0"

    def trust(self, project: Project) -> None:
        """OpenCode starts a project's servers without asking."""

    def command(self, prompt: str, *options: str) -> list[str]:
        return ["opencode", "run", "--pure", *options, prompt]

    def with_hooks(self, prompt: str, resume: bool = False) -> list[str]:
        return [word for word in super().with_hooks(prompt, resume) if word != "--pure"]

    def slash_command(self, prompt_name: str, words: str) -> list[str]:
        return ["opencode", "run", "--pure", "--command", f"skillgate:{prompt_name}", *words.split()]

    def skillgate_call(self, conversation: Conversation, tool: str, arguments: Json) -> ToolCall:
        return offered_call(conversation, f"skillgate_{tool}", arguments)

    def shell_call(self, conversation: Conversation, command: str) -> ToolCall:
        return offered_call(conversation, "bash", {"command": command, "description": "Run a command"})
