#!/usr/bin/env python3
"""Prints config/search/weights.json. Needs NumPy, SciPy and PyYAML.

A question should give its skill a high score, above the other skills of its catalog. A real prompt
should give a low score to every skill of another field. Both are tried on catalogs of many sizes.
"""

import argparse
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import public_data
from product import ask
from public_data import Question, Skill
from scipy.optimize import minimize
from scipy.special import expit
from support import read_cases

# One fit depends on where it starts, so the mean of several is kept.
FITS = 4
CURVES = 8
# How much large weights count against a fit.
PENALTY = 1e-3
# How much the order of a catalog's skills counts, beside the score of each.
ORDER_WEIGHT = 2.0
# How much a wrong skill from the question's own catalog counts. It is often a near miss.
NEAR_MISS_WEIGHT = 0.05
SIZES = (1, 5, 50, 343, 1000)
# For each source of questions, how many are drawn for each size.
DRAWS = {"nvidia": 600, "skillsbench": 90, "ceo": 450, "marketing": 100, "ready": 200, "magnus": 150, "golang": 60}
# No programmer's prompt calls for these. Skills of other sources may be right for one.
OTHER_FIELDS = ("nvidia", "scientific", "marketing")
# For a source of questions, sources of skills that have nothing for them.
FIELDS_APART = {
    "nvidia": ("marketing", "golang", "ready"),
    "marketing": ("nvidia", "scientific", "golang"),
    "golang": OTHER_FIELDS,
    "ceo": ("nvidia", "scientific"),
    "ready": ("nvidia", "golang"),
    "skillsbench": ("marketing", "golang", "ready"),
}


class Trial(NamedTuple):
    question: Question
    # Numbers of skills.
    among: list[int]
    right: list[int]
    weight: float


class Library:
    """Every skill by its number. Each also has a thin copy, as a team that is in a hurry writes it."""

    def __init__(self, data: Path) -> None:
        self.skills: list[Skill] = []
        self.numbers: dict[str, list[int]] = {}
        for source in public_data.SKILL_SOURCES:
            skills = public_data.skills(data, source)
            self.numbers[source] = list(range(len(self.skills), len(self.skills) + len(skills)))
            self.skills += skills
        self.thin = len(self.skills)
        self.skills += [thinned(skill, number) for number, skill in enumerate(self.skills)]

    def of(self, *sources: str) -> list[int]:
        return [number for source in sources for number in self.numbers[source]]


def thinned(skill: Skill, number: int) -> Skill:
    description = " ".join(skill.description.split()[: (12, 18, 25)[number % 3]])
    return skill._replace(description=description, body=skill.body[: (0, 60, 200, 800)[number % 4]])


def words_of(text: str) -> set[str]:
    return set(re.findall("[a-z]{3,}", text.lower())) - {"the", "and", "for", "with", "this", "that", "when", "from"}


def trials(data: Path, library: Library, chance: random.Random) -> Iterator[Trial]:
    def trial(question: Question, own: list[int], others: list[int], size: int, weight: float) -> Trial:
        right = [number for number in own if library.skills[number].slug in question.right][:size]
        near = [number for number in own if library.skills[number].slug not in question.right]
        among = right + chance.sample(near, min(len(near), size - len(right)))
        others = sorted(set(others).difference(own)) if len(among) < size else []
        among += chance.sample(others, min(len(others), size - len(among)))
        offset = library.thin if size <= 50 and chance.random() < 0.4 else 0
        return Trial(question, [it + offset for it in among], [it + offset for it in right], weight)

    def draw(questions: list[Question], count: int) -> list[Question]:
        questions = [question for question in questions if not question.is_held_out]
        return chance.sample(questions * (count // len(questions) + 1), count)

    questions = {it: public_data.questions(data, it, [library.skills[n] for n in library.of(it)]) for it in DRAWS}
    typed = [prompt for source in ("cli", "amytis", "cc-backend") for prompt in public_data.prompts(data, source)]
    unrelated = read_cases(Path(__file__).with_name("match-tuning.tsv"))
    unrelated = [Question(case.query, frozenset(), False) for case in unrelated if not case.right]
    short = [prompt for prompt in typed if len(prompt.text) < 60]
    everyday, far = library.of("wshobson", "copilot", "ready", "ceo"), library.of(*OTHER_FIELDS)
    # A team's few skills share far more words with its prompts than a few skills drawn by chance do.
    # So these catalogs get a skill of another field that has a word of the prompt.
    words = {number: words_of(library.skills[number + library.thin].description) for number in far}
    for prompt in draw(typed, 2500) + draw(short, 1500) + draw(unrelated, 300) + draw(questions["golang"], 200):
        of_prompt = words_of(prompt.text)
        alike = [number for number in far if words[number] & of_prompt]
        if alike:
            among = {chance.choice(alike), *chance.sample(far, chance.choice((0, 2, 4, 9, 24)))}
            offset = library.thin if chance.random() < 0.7 else 0
            yield Trial(prompt, sorted(number + offset for number in among), [], 1.0)
    for size in SIZES:
        for source, count in DRAWS.items():
            others = library.of(*(it for it in ("scientific", "wshobson", "copilot", "nvidia") if it != source))
            for question in draw(questions[source], count):
                yield trial(question, library.of(source), others, size, 1.0)
        for prompt in draw(typed, 1500):
            yield trial(
                prompt,
                library.of("nvidia") if chance.random() < 0.7 else far,
                far + library.of("skillsbench"),
                size,
                1.0,
            )
        for prompt in (
            draw(short, 500) + draw(unrelated, 200) + draw([it for it in unrelated if len(it.text) > 200], 100)
        ):
            yield trial(prompt, everyday, [], size, 1.0)
        # Some of these skills do fit a prompt, but far fewer than share its words.
        for prompt in draw(typed, 700 if size == SIZES[-1] else 200):
            yield trial(prompt, everyday + far, [], size, 0.7)
        # Written questions have a style of their own, which must not pass for a match.
        for source, fields in FIELDS_APART.items():
            for question in draw(questions[source], 120):
                yield trial(question._replace(right=frozenset()), library.of(*fields), [], size, 1.0)
        # Much of a team's work is in the field of its skills, and still has none.
        for source in ("nvidia", "ceo", "ready", "magnus", "marketing") if size <= 50 else ():
            for question in draw(questions[source], 100):
                rest = [it for it in library.of(source) if library.skills[it].slug not in question.right]
                yield trial(question._replace(right=frozenset()), rest, [], size, 0.3)


class Table(NamedTuple):
    """A row for each skill that was measured in a trial."""

    signals: np.ndarray
    is_right: np.ndarray
    trial: np.ndarray
    weight: np.ndarray


def measure(program: Path, library: Library, all_trials: list[Trial]) -> Table:
    requests: list[object] = [{"skill": {**skill._asdict(), "file": None}} for skill in library.skills]
    for question, among, right, _ in all_trials:
        requests.append(
            {"measure": {"prompt": question.text, "among": among, "right": right, "best": 8 if right else 3}}
        )
    rows = []
    for index, (trial, measured) in enumerate(
        zip(all_trials, ask(program, requests)[len(library.skills) :], strict=True)
    ):
        for number, signals in measured:
            is_right = number in trial.right
            weight = 1 / len(trial.right) if is_right else NEAR_MISS_WEIGHT if trial.right else 1.0
            rows.append((signals, is_right, index, trial.weight * weight))
    return Table(*map(np.array, zip(*rows, strict=True)))


def fit(table: Table, names: list[str]) -> dict[str, object]:
    mean, spread = table.signals.mean(0), table.signals.std(0)
    inputs = np.column_stack([(table.signals - mean) / spread, np.ones(len(table.signals))])
    width, total = inputs.shape[1], table.weight[table.is_right].sum()
    has_right = (np.bincount(table.trial, table.is_right) > 0)[table.trial]

    def unpack(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The straight sum followed by those of the curves, and the curves' heights."""
        return weights[:-CURVES].reshape(1 + CURVES, width), weights[-CURVES:]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        sums, heights = unpack(weights)
        curves = np.tanh(inputs @ sums[1:].T)
        scores = inputs @ sums[0] + curves @ heights
        value = table.weight @ np.logaddexp(0, np.where(table.is_right, -scores, scores))
        slopes = table.weight * (expit(scores) - table.is_right)
        odds = np.exp(scores.clip(-40, 40)) * has_right
        of_all, of_right = (np.bincount(table.trial, it) + 1e-30 for it in (odds, odds * table.is_right))
        value += ORDER_WEIGHT * np.log(of_all / of_right).sum()
        slopes += ORDER_WEIGHT * odds * (1 / of_all[table.trial] - table.is_right / of_right[table.trial])
        of_curves = (slopes[:, None] * heights * (1 - curves**2)).T @ inputs
        gradient = np.concatenate([slopes @ inputs, of_curves.ravel(), slopes @ curves])
        return value / total + PENALTY * weights @ weights, gradient / total + 2 * PENALTY * weights

    # With no negative factor for evidence, a better match never has a lower score.
    bounds = [(0 if name.startswith("+") else None, None) for name in [*names, ""]] * (1 + CURVES) + [
        (0, None)
    ] * CURVES
    straight, curves = np.zeros(width), []
    for seed in range(FITS):
        start = np.random.default_rng(seed).normal(0, 0.3, len(bounds))
        start = np.where([low == 0 for low, _ in bounds], abs(start), start)
        found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 400})
        sums, heights = unpack(found.x)
        straight += sums[0] / FITS
        curves += [(height / FITS, row) for height, row in zip(heights, sums[1:], strict=True) if height > 0.01]

    def as_stored(row: np.ndarray) -> dict[str, object]:
        factors = row[:-1] / spread
        return {"constant": round(row[-1] - factors @ mean, 4), "factors": factors.round(4).tolist()}

    stored_curves = [[round(height, 4), as_stored(row)] for height, row in curves]
    return {"signals": names, "straight": as_stored(straight), "curves": stored_curves}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the example `search-signals`")
    parser.add_argument("data", type=Path, help="the folder that public_data.py describes")
    arguments = parser.parse_args()

    library = Library(arguments.data)
    table = measure(arguments.program, library, list(trials(arguments.data, library, random.Random(1))))
    weights = fit(table, ask(arguments.program, ["names"])[0])
    print(json.dumps(weights).replace("]}], ", "]}],\n").replace(', "straight"', ',\n"straight"'))


if __name__ == "__main__":
    main()
