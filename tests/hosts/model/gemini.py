"""Google's `streamGenerateContent`, which Gemini CLI speaks."""

from collections.abc import Iterator

from .messages import Json, Reply, Request, Tool, text_of


def serves(path: str) -> bool:
    return path.endswith(":streamGenerateContent")


def parse(path: str, body: Json) -> Request:
    model = path.rpartition("/")[2].partition(":")[0]
    request = Request(body, model, system=[text_of(body.get("systemInstruction", {}).get("parts"))])
    for group in body.get("tools", []):
        for tool in group.get("functionDeclarations", []):
            request.tools.append(Tool(tool["name"], tool.get("description", "")))
    for message in body["contents"]:
        if message["role"] != "user":
            continue
        request.user.append(text_of(message["parts"]))
        for part in message["parts"]:
            if result := part.get("functionResponse"):
                request.results[result["id"]] = "\n".join(map(str, result["response"].values()))
    return request


def events(request: Request, reply: Reply) -> Iterator[Json]:
    parts: list[Json] = [{"text": reply.text}] if reply.text else []
    for call in reply.calls:
        parts.append({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}})
    prompt_tokens = reply.usage.input + reply.usage.cached
    yield {
        "modelVersion": request.model,
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": prompt_tokens,
            "cachedContentTokenCount": reply.usage.cached,
            "candidatesTokenCount": reply.usage.output,
            "totalTokenCount": prompt_tokens + reply.usage.output,
        },
    }
