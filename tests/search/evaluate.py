#!/usr/bin/env python3
"""Measures how often `list_skills` ranks a right skill first, and among the first three.

Each line of a query file is a query, a tab, and the ids of the right skills with commas between them.
The queries in this folder are model-written and model-labelled.
"""

import argparse
from pathlib import Path

from support import read_cases, report_ranks, search


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the skillgate to run")
    parser.add_argument("root", type=Path, help="the project whose skills are searched")
    parser.add_argument("files", type=Path, nargs="+", help="query files")
    parser.add_argument("--misses", action="store_true", help="show each query that missed the top three")
    arguments = parser.parse_args()

    for file in arguments.files:
        cases = [case for case in read_cases(file) if case.right]
        rankings = search(arguments.binary, arguments.root, [case.query for case in cases])
        ids = [[row["id"] for row in rows] for rows in rankings]
        report_ranks(str(file), cases, ids, arguments.misses)


if __name__ == "__main__":
    main()
