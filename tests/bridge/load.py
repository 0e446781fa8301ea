"""Loads a release build of the bridge with concurrent callers. Needs Linux and cargo.

Each has a connection and a skill of its own, and all use the same request id. Anything but a
signed reply with the caller's own skill, or a signed 429, stops the run.
"""

import argparse
import asyncio
import json
import os
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import deployment
from deployment import Bridge
from signing_proxy import read_message, with_headers

REPORT_ROWS = 6


async def call_repeatedly(bridge: Bridge, slug: str, pause: float, statuses: Counter[int], served: set[str]) -> None:
    params = {"name": "get_skill", "arguments": {"slug": slug}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    start = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", bridge.port)
    with closing(writer):
        while True:
            headers = bridge.project.sign(body)
            writer.write(with_headers(start, headers) + body)
            head, reply = await read_message(reader)
            signature = bridge.project.mac(f"reply:{headers['X-MCP-Nonce']}:".encode() + reply)
            assert f"x-mcp-signature: {signature}".encode() in head, head
            status = int(head.split()[1])
            statuses[status] += 1
            if status != 429:
                assert json.loads(reply)["result"]["structuredContent"]["slug"] == slug, reply
                served.add(slug)
            if pause:
                await asyncio.sleep(pause)


async def measure(bridge: Bridge, slugs: list[str], seconds: float, pause: float) -> None:
    statuses: Counter[int] = Counter()
    served: set[str] = set()
    print("seconds  answers/s  429/s  bridge MiB  child MiB")
    callers = asyncio.gather(*(call_repeatedly(bridge, slug, pause, statuses, served) for slug in slugs))
    start = time.monotonic()
    for _ in range(REPORT_ROWS):
        before, since = statuses.copy(), time.monotonic()
        if (await asyncio.wait([callers], timeout=seconds / REPORT_ROWS))[0]:
            callers.result()
        new, now = statuses - before, time.monotonic()
        rates = f"{new[200] / (now - since):9.0f}  {new[429] / (now - since):5.0f}"
        memory = f"{resident_mib(bridge.pid):10.1f}  {resident_mib(bridge.child_pid):9.1f}"
        print(f"{now - start:7.0f}  {rates}  {memory}", flush=True)
    callers.cancel()
    with suppress(asyncio.CancelledError):
        await callers
    print(f"{statuses[200]} answers to {len(served)} of {len(slugs)} callers, {statuses[429]} refused")
    for name, pid in {"bridge": bridge.pid, "child": bridge.child_pid, "load": os.getpid()}.items():
        print(f"{name}: {cpu_seconds(pid):.1f} s of CPU")


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--callers", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--pause", type=float, default=0, help="seconds that a caller waits after each reply")
    arguments = parser.parse_args()
    slugs = [f"skill-{number}" for number in range(arguments.callers)]
    with deployment.bridge("release") as bridge:
        for slug in slugs:
            bridge.project.add_skill(slug)
        asyncio.run(measure(bridge, slugs, arguments.seconds, arguments.pause))


if __name__ == "__main__":
    main()
