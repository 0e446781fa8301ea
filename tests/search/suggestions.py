#!/usr/bin/env python3
"""Measures how often the binary suggests the right skill, and how often it speaks when it shouldn't.

It uses only the questions and prompts that no weight was fitted on, except where a line says `all`.
"""

import argparse
import random
from pathlib import Path

import public_data
from public_data import Question, Skill
from support import search_among


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the skillgate to run")
    parser.add_argument("data", type=Path, help="the folder that public_data.py describes")
    arguments = parser.parse_args()
    data, chance = arguments.data, random.Random(1)
    skills = {source: public_data.skills(data, source) for source in public_data.SKILL_SOURCES}

    def report(label: str, catalogs: list[list[Skill]], questions: list[Question], prompts: list[Question]) -> None:
        """Each catalog gets the questions for its skills, and an equal share of the prompts."""
        found, spoke = [], []
        for number, catalog in enumerate(catalogs):
            slugs = {skill.slug for skill in catalog}
            asked = [it for it in questions if it.right & slugs] + prompts[number :: len(catalogs)]
            files, texts = [skill.file for skill in catalog], [it.text for it in asked]
            for question, rows in zip(asked, search_among(arguments.binary, files, texts, "prompt"), strict=True):
                if question.right:
                    found.append(any(row["slug"] in question.right for row in rows))
                else:
                    spoke.append(bool(rows))
        shares = [
            f"{name} {sum(it) / len(it):.1%} of {len(it)}" for name, it in (("right", found), ("any", spoke)) if it
        ]
        print(f"{label}: {', '.join(shares)}")

    def held_out(questions: list[Question]) -> list[Question]:
        return [question for question in questions if question.is_held_out]

    def questions_of(source: str) -> list[Question]:
        return public_data.questions(data, source, skills[source])

    nvidia, questions, prompts = skills["nvidia"], questions_of("nvidia"), public_data.prompts(data, "cli")
    dealt = chance.sample(nvidia, len(nvidia))
    for size in (1, 5, 50, len(nvidia)):
        # The last catalog is filled up from the first.
        catalogs = [(dealt + dealt)[start : start + size] for start in range(0, len(dealt), size)]
        report(f"NVIDIA in catalogs of {size}", catalogs, held_out(questions), held_out(prompts))
    report("NVIDIA, all", [nvidia], questions, prompts)
    others = [prompt for source in public_data.HELD_OUT_PROMPT_SOURCES for prompt in public_data.prompts(data, source)]
    report("NVIDIA, other people's prompts", [nvidia], [], others)
    general = skills["scientific"] + skills["wshobson"] + skills["copilot"]
    report(
        "NVIDIA among 1,000 with programmers' skills",
        [(nvidia + general)[:1000]],
        held_out(questions),
        held_out(prompts),
    )
    far = nvidia + skills["scientific"] + skills["marketing"] + skills["skillsbench"] + skills["ceo"]
    report(f"NVIDIA among {len(far)} of other fields", [far], held_out(questions), held_out(prompts))

    tasks = questions_of("skillsbench")
    for size in (5, 50):
        catalogs = []
        for task in held_out(tasks):
            right = [skill for skill in skills["skillsbench"] if skill.slug in task.right][:size]
            catalogs.append(right + chance.sample(general, size - len(right)))
        report(f"SkillsBench in catalogs of {size}", catalogs, held_out(tasks), [])
    report("SkillsBench among 932", [skills["skillsbench"] + general], held_out(tasks), [])
    report("SkillsBench among 932, all", [skills["skillsbench"] + general], tasks, [])
    for source in ("skillme", "marketing", "magnus", "ready", "ceo", "golang"):
        report(f"{source}, {len(skills[source])} skills", [skills[source]], held_out(questions_of(source)), [])


if __name__ == "__main__":
    main()
