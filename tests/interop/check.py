"""Drives the server with the official Python client. Arguments: the server's command line."""

import asyncio
import json
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.extensions.skills.client import SkillsClientExtension

CALLS = json.loads(Path(__file__).with_name("calls.json").read_text(encoding="utf-8"))


async def check_tools(client: Client) -> None:
    names = [tool.name for tool in (await client.list_tools()).tools]
    assert names == [call["tool"] for call in CALLS] + ["spawn_agent", "get_spawn", "cancel_spawn"], names
    for call in CALLS:
        result = await client.call_tool(call["tool"], call["arguments"])
        assert not result.is_error, result
        assert call["expected"] in result.content[0].text, result
        assert call["expected"] in json.dumps(result.structured_content), result
    assert (await client.call_tool("get_skill", {"slug": "none"})).is_error


async def check_spawn(client: Client) -> None:
    messages = []

    async def on_progress(_progress: float, _total: float | None, message: str | None) -> None:
        messages.append(message)

    task = {"description": "Shout", "prompt": "hello"}
    spawned = (await client.call_tool("spawn_agent", task, progress_callback=on_progress)).structured_content
    assert spawned["output"] == "HELLO", spawned
    assert spawned["cost_usd"] > 0, spawned
    assert messages, "no progress was reported"
    fetched = await client.call_tool("get_spawn", {"spawn_id": spawned["spawn_id"]})
    assert fetched.structured_content == spawned, fetched


async def check_skills(client: Client) -> int:
    """Verifies every file of every skill, and returns how many there are."""
    skills = client.extension(SkillsClientExtension)
    listed = (await skills.list_skills()).skills
    total = (await client.call_tool("list_skills", {"limit": 1})).structured_content["total"]
    assert len(listed) == total, f"the client accepted {len(listed)} of {total} skills"
    for skill in listed:
        assert (await skills.get_skill(skill.uri)).skill == skill
        assert (await skills.read_directory(skill.uri.removesuffix("/SKILL.md"))).resources
        for resource in skill.resources:
            await skills.read_file(skill, resource.uri)
    for prompt in (await client.list_prompts()).prompts:
        messages = (await client.get_prompt(prompt.name, {"task": "Begin"})).messages
        assert messages[0].content.text.endswith("Begin"), messages
    return sum(len(skill.resources) for skill in listed)


async def main() -> None:
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:])
    for mode, revision in [("legacy", "2025-11-25"), ("auto", "2026-07-28")]:
        async with Client(server, mode=mode, extensions=[SkillsClientExtension()]) as client:
            assert client.protocol_version == revision, client.protocol_version
            await check_tools(client)
            await check_spawn(client)
            files = await check_skills(client)
        print(f"Python client, {revision}: every tool called, {files} skill files verified")


if __name__ == "__main__":
    asyncio.run(main())
