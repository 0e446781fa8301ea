"""OpenAI's Chat Completions API, which OpenCode speaks to a provider that is compatible with it."""

import json
import uuid
from collections.abc import Iterator

from .messages import Json, Reply, Request, Tool, text_of


def serves(path: str) -> bool:
    return path.endswith("/chat/completions")


def parse(_path: str, body: Json) -> Request:
    request = Request(body, body["model"])
    for tool in body.get("tools", []):
        request.tools.append(Tool(tool["function"]["name"], tool["function"].get("description", "")))
    for message in body["messages"]:
        text = text_of(message.get("content"))
        if message["role"] == "system":
            request.system.append(text)
        elif message["role"] == "user":
            request.user.append(text)
        elif message["role"] == "tool":
            request.results[message["tool_call_id"]] = text
    return request


def events(request: Request, reply: Reply) -> Iterator[Json | str]:
    chunk = {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": "chat.completion.chunk", "model": request.model}
    delta: Json = {"role": "assistant", "content": reply.text}
    for index, call in enumerate(reply.calls):
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        tool_call = {"index": index, "id": call.id, "type": "function", "function": function}
        delta.setdefault("tool_calls", []).append(tool_call)
    yield {**chunk, "choices": [{"index": 0, "delta": delta}]}

    prompt_tokens = reply.usage.input + reply.usage.cached
    usage = {
        "prompt_tokens": prompt_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.usage.cached},
        "completion_tokens": reply.usage.output,
        "total_tokens": prompt_tokens + reply.usage.output,
    }
    finish_reason = "tool_calls" if reply.calls else "stop"
    yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}], "usage": usage}
    yield "[DONE]"
