#!/usr/bin/env python3
"""Measures how well `match` tells real tasks from queries that no skill fits.

The labelled skills are dealt at random into catalogs of each size, which are filled up from the
other folders. A real task is put to each catalog that has a right skill, and a query that nothing
fits to all of them. The queries in this folder are model-written and model-labelled.
"""

import argparse
import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from support import Case, has_strong_row, read_cases, search_among, skill_files

SIZES = [20, 200, 1_000]
# How many times the skills are dealt for each size.
DEALS = 3
# A query of more words than this counts as long.
SHORT_WORDS = 40


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the skillgate to run")
    parser.add_argument("labelled", type=Path, help="the folder with the skills that the queries name")
    parser.add_argument("files", type=Path, nargs="+", help="query files")
    parser.add_argument("--others", type=Path, nargs="+", required=True, help="folders with other skills")
    arguments = parser.parse_args()

    cases = [case for file in arguments.files for case in read_cases(file)]
    labelled, others = skill_files([arguments.labelled]), skill_files(arguments.others)
    if len(labelled) + len(others) < max(SIZES):
        sys.exit(f"the folders hold fewer than {max(SIZES)} skills")
    for size in SIZES:
        outcomes: dict[str, list[bool]] = defaultdict(list)
        for files in catalogs(labelled, others, size):
            slugs = {file.parent.name for file in files}
            asked = [case for case in cases if not case.right or has_right_skill(case, slugs)]
            rankings = search_among(arguments.binary, files, [case.query for case in asked])
            for case, rows in zip(asked, rankings, strict=True):
                outcomes[kind_of(case)].append(has_strong_row(rows) == bool(case.right))
        for kind, are_right in sorted(outcomes.items()):
            print(f"{size} skills, {kind}: {sum(are_right) / len(are_right):.1%} of {len(are_right)} searches")


def catalogs(labelled: list[Path], others: list[Path], size: int) -> Iterator[list[Path]]:
    chance = random.Random(size)
    for _ in range(DEALS):
        shuffled = chance.sample(labelled, len(labelled))
        for start in range(0, len(shuffled), size):
            files = shuffled[start : start + size]
            yield files + chance.sample(others, size - len(files))


def has_right_skill(case: Case, slugs: set[str]) -> bool:
    return any(skill.rpartition("/")[2] in slugs for skill in case.right)


def kind_of(case: Case) -> str:
    length = "long" if len(case.query.split()) > SHORT_WORDS else "short"
    return f"{length} real tasks with a strong row" if case.right else f"{length} unfit queries without one"


if __name__ == "__main__":
    main()
