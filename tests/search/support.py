"""What the evaluation scripts share: query files, catalogs of public skills, and running searches."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

CLIENT = "00000000000000e1"
SETTINGS = {
    "mcp_client_registry": {CLIENT: {"handlers": ["list_skills"]}},
    "mcp_rate_limits": {CLIENT: {"readonly": {"rpm": 1_000_000, "burst": 1_000_000}}},
    "skillgate": {"client": CLIENT},
}
# In place of ids, for a query that no skill fits.
NOTHING = "-"

Row = dict[str, str]


class Case(NamedTuple):
    query: str
    # Empty if no skill fits.
    right: frozenset[str]


def read_cases(file: Path) -> list[Case]:
    """Each line is a query, a tab, and the ids of the right skills with commas between them."""
    cases = []
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), start=1):
        if not line.strip():
            continue
        query, _, ids = line.partition("\t")
        if not ids.strip():
            sys.exit(f"{file}:{number}: expected a query, a tab and ids")
        cases.append(Case(query, frozenset(skill.strip() for skill in ids.split(",")) - {NOTHING}))
    if not cases:
        sys.exit(f"{file}: no queries")
    return cases


def skill_files(folders: list[Path]) -> list[Path]:
    """Each SKILL.md below the folders, without copies."""
    by_content: dict[bytes, Path] = {}
    for folder in folders:
        files = sorted(folder.rglob("SKILL.md"))
        if not files:
            sys.exit(f"{folder}: no skills")
        for file in files:
            by_content.setdefault(file.read_bytes(), file)
    return list(by_content.values())


def search_among(binary: Path, files: list[Path], queries: list[str], argument: str = "query") -> list[list[Row]]:
    """As `search`, in a project of these SKILL.md files. Each keeps its folder's name as its slug."""
    with tempfile.TemporaryDirectory() as root:
        for number, file in enumerate(files):
            folder = Path(root, "skills", f"{number:05}", file.parent.name)
            folder.mkdir(parents=True)
            (folder / "SKILL.md").write_bytes(file.read_bytes())
        return search(binary, Path(root), queries, argument)


def search(binary: Path, root: Path, queries: list[str], argument: str = "query") -> list[list[Row]]:
    """The three best skills for each query, from one run of the server. `argument` may be `prompt`."""
    requests = [
        {"jsonrpc": "2.0", "id": number, "method": "list_skills", "params": {argument: query, "limit": 3}}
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
        rankings.append(reply["result"]["skills"])
    return rankings


def has_strong_row(rows: list[Row]) -> bool:
    return any(row.get("match") == "strong" for row in rows)


def report_ranks(label: str, cases: list[Case], rankings: list[list[str]], show_misses: bool) -> None:
    """Prints how often a right skill is first, and among the first three."""
    top_1 = top_3 = 0
    for (query, right), ranking in zip(cases, rankings, strict=True):
        top_1 += not right.isdisjoint(ranking[:1])
        top_3 += not right.isdisjoint(ranking)
        if show_misses and right.isdisjoint(ranking):
            print(f"{query[:200]!r}\n  wanted {', '.join(sorted(right))}\n  got    {', '.join(ranking)}")
    print(f"{label}: {len(cases)} queries, top-1 {top_1 / len(cases):.1%}, top-3 {top_3 / len(cases):.1%}")
