"""Parses each line of an OTLP export with the official definitions, and compares it with its event."""

import base64
import importlib
import json
import pkgutil
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

from google.protobuf import json_format
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, LogsData
from opentelemetry.semconv._incubating import attributes as conventions
from opentelemetry.semconv._incubating.attributes.mcp_attributes import McpMethodNameValues

# Where the manual says that a field goes, if not to `skillgate.<field>`.
RENAMED = {
    "hmac": "log.record.uid",
    "session_id": "mcp.session.id",
    "uri": "mcp.resource.uri",
    "prompt_name": "gen_ai.prompt.name",
    "user": "user.name",
    "hostname": "host.name",
}


def standard_names() -> set[str]:
    names = set()
    for module in pkgutil.iter_modules(conventions.__path__):
        constants = vars(importlib.import_module(f"{conventions.__name__}.{module.name}"))
        names.update(value for name, value in constants.items() if name.isupper() and isinstance(value, str))
    return names


def parse(line: bytes) -> tuple[LogRecord, dict[str, Any]]:
    """The line's one record, and its attributes with those of its resource. An unknown member is an error."""
    message = json.loads(line)
    written = message["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0]
    # Here OTLP differs from Protobuf's JSON: ids are in hex and not Base64, and enums must be numbers.
    for member in ("traceId", "spanId"):
        if member in written:
            written[member] = base64.b64encode(bytes.fromhex(written[member])).decode()
    assert isinstance(written["severityNumber"], int), written

    [resource_logs] = json_format.ParseDict(message, LogsData()).resource_logs
    [scope_logs] = resource_logs.scope_logs
    [record] = scope_logs.log_records
    pairs = [*resource_logs.resource.attributes, *record.attributes]
    attributes = {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}
    assert len(attributes) == len(pairs), f"a key is there twice: {line!r}"
    return record, attributes


def compare(event: dict[str, Any], record: LogRecord, attributes: dict[str, Any]) -> None:
    time = datetime.fromisoformat(event.pop("ts").replace("Z", "+00:00"))
    # A gap has the time of its export.
    if event["action"] != "audit_export_gap":
        assert record.time_unix_nano == round(time.timestamp() * 1000) * 1_000_000, event
    assert record.trace_id.hex() == event.pop("trace_id", ""), event
    assert record.span_id.hex() == event.pop("span_id", ""), event
    assert record.event_name == f"skillgate.{event['action']}", event
    for field, value in event.items():
        assert attributes.get(RENAMED.get(field, f"skillgate.{field}"), "") == value, (field, event)


def main() -> None:
    events, lines = (Path(path).read_bytes().splitlines() for path in sys.argv[1:])
    keys, methods, traces = set(), set(), 0
    for event, line in zip(events, lines, strict=True):
        record, attributes = parse(line)
        compare(json.loads(event), record, attributes)
        keys.update(attributes)
        methods.add(attributes.get("mcp.method.name"))
        traces += len(record.trace_id) == 16

    unknown = {key for key in keys if not key.startswith("skillgate.")} - standard_names()
    assert not unknown, f"the semantic conventions don't have {unknown}"
    expected = (McpMethodNameValues.TOOLS_CALL, McpMethodNameValues.PROMPTS_GET, McpMethodNameValues.RESOURCES_READ)
    assert methods == {None, *(method.value for method in expected)}, methods
    missing = {*RENAMED.values(), "skillgate.cost_usd", "skillgate.count", "skillgate.detail"} - keys
    assert not missing, f"no record has {missing}"
    assert traces == 1, traces
    print(f"{len(lines)} OTLP records match their events")


if __name__ == "__main__":
    main()
