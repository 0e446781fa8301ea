#!/usr/bin/env python3
"""Measures how often `list_skills` ranks a right skill first, and among the first three.

Each line of a query file is a query, a tab, and the ids of the right skills with commas between them.
The queries in this folder are model-written and model-labelled.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

CLIENT = "00000000000000e1"
SETTINGS = {
    "mcp_client_registry": {CLIENT: {"handlers": ["list_skills"]}},
    "mcp_rate_limits": {CLIENT: {"readonly": {"rpm": 1_000_000, "burst": 1_000_000}}},
    "skillgate": {"client": CLIENT},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the skillgate to run")
    parser.add_argument("root", type=Path, help="the project whose skills are searched")
    parser.add_argument("files", type=Path, nargs="+", help="query files")
    parser.add_argument("--misses", action="store_true", help="show each query that missed the top three")
    arguments = parser.parse_args()

    for file in arguments.files:
        cases = read_cases(file)
        rankings = search(arguments.binary, arguments.root, [query for query, _ in cases])
        top_1 = top_3 = 0
        for (query, right), ranking in zip(cases, rankings, strict=True):
            top_1 += not right.isdisjoint(ranking[:1])
            top_3 += not right.isdisjoint(ranking)
            if arguments.misses and right.isdisjoint(ranking):
                print(f"{query}\n  wanted {', '.join(sorted(right))}\n  got    {', '.join(ranking)}")
        print(f"{file}: {len(cases)} queries, top-1 {top_1 / len(cases):.1%}, top-3 {top_3 / len(cases):.1%}")


def read_cases(file: Path) -> list[tuple[str, set[str]]]:
    """Each query, with the ids that count as right."""
    cases = []
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), start=1):
        if not line.strip():
            continue
        query, _, ids = line.partition("\t")
        if not ids.strip():
            sys.exit(f"{file}:{number}: expected a query, a tab and ids")
        cases.append((query, {skill.strip() for skill in ids.split(",")}))
    if not cases:
        sys.exit(f"{file}: no queries")
    return cases


def search(binary: Path, root: Path, queries: list[str]) -> list[list[str]]:
    """The ids of the three best skills for each query, from one run of the server."""
    requests = [
        {"jsonrpc": "2.0", "id": number, "method": "list_skills", "params": {"query": query, "limit": 3}}
        for number, query in enumerate(queries)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        settings = Path(scratch, "operator.yml")
        settings.write_text(json.dumps(SETTINGS), encoding="utf-8")
        server = subprocess.run(
            [binary.resolve(), "--root", root, "--config", settings],
            input="".join(json.dumps(request) + "\n" for request in requests),
            env={"HOME": scratch, "SKILLGATE_STATE_DIR": str(Path(scratch, "state"))},
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
    if server.returncode != 0:
        sys.exit(f"the server exited with {server.returncode}:\n{server.stderr}")
    rankings = []
    for line in server.stdout.removesuffix("\n").split("\n"):
        reply = json.loads(line)
        if "error" in reply:
            sys.exit(f"the server refused a query: {reply['error']}")
        rankings.append([skill["id"] for skill in reply["result"]["skills"]])
    return rankings


if __name__ == "__main__":
    main()
