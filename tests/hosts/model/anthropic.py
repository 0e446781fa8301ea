"""Anthropic's Messages API, which Claude Code speaks."""

import json
import uuid
from collections.abc import Iterator

from .messages import Json, Reply, Request, Tool, text_of


def serves(path: str) -> bool:
    return path.endswith("/messages")


def parse(_path: str, body: Json) -> Request:
    request = Request(body, body["model"], system=[text_of(body.get("system"))])
    for tool in body.get("tools", []):
        if not tool.get("defer_loading"):
            request.tools.append(Tool(tool["name"], tool.get("description", "")))
    for message in body["messages"]:
        content = message["content"]
        if message["role"] == "system":
            request.system.append(text_of(content))
        elif message["role"] == "user":
            request.user.append(text_of(content))
            for block in content if isinstance(content, list) else []:
                if block["type"] == "tool_result":
                    request.results[block["tool_use_id"]] = text_of(block.get("content"))
    return request


def events(request: Request, reply: Reply) -> Iterator[Json]:
    usage = {
        "input_tokens": reply.usage.input,
        "cache_read_input_tokens": reply.usage.cached,
        "cache_creation_input_tokens": 0,
        "output_tokens": reply.usage.output,
    }
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": request.model}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}

    blocks = []
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}))
    for call in reply.calls:
        start = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        blocks.append((start, {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}))
    for index, (start, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}

    stop_reason = "tool_use" if reply.calls else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}
    yield {"type": "message_stop"}
