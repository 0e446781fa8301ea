#!/usr/bin/env python3
"""Measures `list_skills` on the SkillsBench tasks, as kept in github.com/UCSB-NLP-Chang/Skill-Usage.

The catalog is the skills of all the tasks, and those in the other folders. A skill is right for a
task if it has the slug of one that comes with the task. Each task is asked whole, as its short
queries together, and as each short query alone.
"""

import argparse
import json
from pathlib import Path

from support import Case, has_strong_row, report_ranks, search_among, skill_files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the skillgate to run")
    parser.add_argument("checkout", type=Path, help="a checkout of Skill-Usage")
    parser.add_argument("others", type=Path, nargs="*", help="folders with other skills")
    parser.add_argument("--misses", action="store_true", help="show each query that missed the top three")
    arguments = parser.parse_args()

    files = skill_files([arguments.checkout / "tasks", *arguments.others])
    print(f"{len(files)} skills")
    for label, cases in read_tasks(arguments.checkout).items():
        rankings = search_among(arguments.binary, files, [case.query for case in cases])
        report_ranks(label, cases, [[row["slug"] for row in rows] for rows in rankings], arguments.misses)
        print(f"  with a strong row: {sum(map(has_strong_row, rankings)) / len(cases):.1%}")


def read_tasks(checkout: Path) -> dict[str, list[Case]]:
    """The cases for each way of asking."""
    short_queries = json.loads((checkout / "data/task_queries.json").read_text(encoding="utf-8"))
    whole, together, alone = [], [], []
    for name, queries in sorted(short_queries.items()):
        task = checkout / "tasks" / name
        right = frozenset(file.parent.name for file in task.glob("environment/skills/*/SKILL.md"))
        whole.append(Case((task / "instruction.md").read_text(encoding="utf-8"), right))
        together.append(Case(", ".join(queries), right))
        alone.extend(Case(query, right) for query in queries)
    return {"whole tasks": whole, "short queries together": together, "each short query alone": alone}


if __name__ == "__main__":
    main()
