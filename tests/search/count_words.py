#!/usr/bin/env python3
"""Prints config/search/word-shares.txt."""

import argparse
from collections import Counter
from pathlib import Path

import public_data
from product import ask

HEADER = """\
# A stem, then how many of 10,000 real prompts have it, and how many of 10,000 public skills.
# Made by tests/search/count_words.py, from the sources credited in tests/search/public_data.py."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the example `search-signals`")
    parser.add_argument("data", type=Path, help="the folder that public_data.py describes")
    arguments = parser.parse_args()

    def shares(texts: list[str]) -> dict[str, float]:
        stems = ask(arguments.program, [{"stems": text} for text in texts])
        return {
            stem: 10_000 * count / len(texts) for stem, count in Counter(s for it in stems for s in set(it)).items()
        }

    projects = [
        shares([prompt.text for prompt in public_data.prompts(arguments.data, source) if not prompt.is_held_out])
        for source in public_data.PROMPT_SOURCES
        if source not in public_data.HELD_OUT_PROMPT_SOURCES
    ]
    # Without NVIDIA's skills, the figures for them hold for a catalog that was never seen.
    sources = [source for source in public_data.SKILL_SOURCES if source != "nvidia"]
    in_skills = shares(
        [it.description + it.body for source in sources for it in public_data.skills(arguments.data, source)]
    )

    print(HEADER)
    for stem in sorted(set(in_skills).union(*projects)):
        # The project that uses a word most is left out, so that no project's own subject counts as small talk.
        others = sorted(project.get(stem, 0) for project in projects)[:-1]
        in_prompts = round(sum(others) / len(others))
        if stem.isascii() and (in_prompts >= 3 or in_skills.get(stem, 0) >= 100):
            print(stem, in_prompts, round(in_skills.get(stem, 0)))


if __name__ == "__main__":
    main()
