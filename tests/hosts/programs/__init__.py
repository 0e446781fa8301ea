"""The vendors' agent programs: how to set each up, start it, and call tools in it."""

from .claude import Claude
from .codex import Codex, CodexInCodeMode, CodexWithToolSearch
from .gemini import Gemini
from .opencode import OpenCode
from .program import Program

CLAUDE = Claude()
CODEX = CodexInCodeMode()
CODEX_TOOL_SEARCH = CodexWithToolSearch()
CODEX_UNKNOWN_MODEL = Codex()
GEMINI = Gemini()
OPENCODE = OpenCode()

__all__ = ["CLAUDE", "CODEX", "CODEX_TOOL_SEARCH", "CODEX_UNKNOWN_MODEL", "GEMINI", "OPENCODE", "Program"]
