"""OpenAI's Responses API, which Codex speaks."""

import json
import uuid
from collections.abc import Iterator

from .messages import Json, Reply, Request, Tool, ToolCall, text_of


def serves(path: str) -> bool:
    return path.endswith("/responses")


def parse(_path: str, body: Json) -> Request:
    request = Request(body, body["model"], system=[body.get("instructions", "")])
    request.tools += _tools(body.get("tools", []))
    for item in body["input"]:
        request.tools += _tools(item.get("tools", []))
        if item.get("role") in ("system", "developer"):
            request.system.append(text_of(item.get("content")))
        elif item.get("role") == "user":
            request.user.append(text_of(item["content"]))
        elif item["type"].endswith("_output"):
            request.results[item["call_id"]] = text_of(item.get("output"))
    return request


def _tools(declared: list[Json], namespace: str = "") -> Iterator[Tool]:
    for tool in declared:
        yield Tool(tool.get("name", tool["type"]), tool.get("description", ""), namespace)
        if tool["type"] == "namespace":
            yield from _tools(tool["tools"], tool["name"])


def events(_request: Request, reply: Reply) -> Iterator[Json]:
    response_id = f"resp_{uuid.uuid4().hex}"
    yield {"type": "response.created", "response": {"id": response_id}}

    items = [_item(call) for call in reply.calls]
    if reply.text:
        content = [{"type": "output_text", "text": reply.text}]
        items.insert(0, {"type": "message", "role": "assistant", "id": f"msg_{uuid.uuid4().hex}", "content": content})
    for index, item in enumerate(items):
        yield {"type": "response.output_item.done", "output_index": index, "item": item}

    input_tokens = reply.usage.input + reply.usage.cached
    usage = {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cached_tokens": reply.usage.cached},
        "output_tokens": reply.usage.output,
        "total_tokens": input_tokens + reply.usage.output,
    }
    yield {"type": "response.completed", "response": {"id": response_id, "usage": usage}}


def _item(call: ToolCall) -> Json:
    if call.name == "tool_search":
        return {"type": "tool_search_call", "call_id": call.id, "execution": "client", "arguments": call.arguments}
    item = {"call_id": call.id, "name": call.name}
    if call.namespace:
        item["namespace"] = call.namespace
    if isinstance(call.arguments, str):
        return {**item, "type": "custom_tool_call", "input": call.arguments}
    return {**item, "type": "function_call", "arguments": json.dumps(call.arguments)}
