"""A server on the official Python SDK with one tool and no gates.

Usage: python server.py PAYLOAD, where the file holds the result of get_skill.
"""

import sys
from functools import cache
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult

server = MCPServer("python", log_level="WARNING")


# The SDK would send a plain function to a worker thread, which is slower.
@server.tool()
async def get_skill(slug: str) -> CallToolResult:
    """Read a skill."""
    if slug != "sample":
        raise ToolError("no such skill")
    return read_payload()


@cache
def read_payload() -> CallToolResult:
    """Read on the first call, so that it doesn't count against the time to start."""
    return CallToolResult.model_validate_json(Path(sys.argv[1]).read_bytes())


if __name__ == "__main__":
    server.run()
