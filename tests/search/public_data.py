"""The public skills, questions and prompts that suggestions are fitted and measured on.

The scripts take a folder with a checkout of each source below, under its name here. Half of the
skills with questions, and half of the prompts of `cli`, are held out: no weight or count comes from
them.
"""

import json
import re
import zlib
from pathlib import Path
from typing import NamedTuple

import yaml
from support import read_cases

# Repositories on GitHub, with their commits.
SKILL_SOURCES = {
    "nvidia": "NVIDIA/skills 7149a886d50d",
    "skillsbench": "UCSB-NLP-Chang/Skill-Usage 03446d1",
    "scientific": "K-Dense-AI/claude-scientific-skills 899a51b",
    "wshobson": "wshobson/agents 367cb6a",
    "copilot": "github/awesome-copilot ab7544d0",
    "marketing": "coreyhaines31/marketingskills c21a984",
    "ready": "eugenelim/agent-ready-repo 35c48c10",
    "magnus": "magnus919/agent-skills f7d550b",
    "golang": "samber/cc-skills-golang 053894c",
    "skillme": "shennawardana23/skillme a15131d",
    "ceo": "the npm package ceo-orchestration 1.4.0",
}
# Each has what its developers typed, on the branch `entire/checkpoints/v1`.
PROMPT_SOURCES = {
    "cli": "entireio/cli 394f81fab87f",
    "amytis": "hutusi/amytis 85774ad",
    "cc-backend": "ClusterCockpit/cc-backend aba3a344",
    "bmad-module-skill-forge": "armelhbobdad/bmad-module-skill-forge ca55adef",
    "code-insights": "melagiri/code-insights 8b4d841",
    "brain": "marcus-sa/brain 736359fd",
    "agent-swarm": "desplega-ai/agent-swarm 2d34971f",
    "light-protocol": "Lightprotocol/light-protocol 09f296718",
    "agentv": "EntityProcess/agentv 47dca0eea",
    "context-evaluator": "PackmindHub/context-evaluator 63679d4",
    "oh-my-posh": "JanDeDobbeleer/oh-my-posh 0d1116c02",
    "cipher-box": "FSM1/cipher-box e227f118",
}
HELD_OUT_PROMPT_SOURCES = ("oh-my-posh", "cipher-box")
WRITTEN_BY_HOST = re.compile(
    r"<(task-notification|bash-|command-|local-command|system|teammate)|\[Request interrupted|Operation stopped"
    r"|Base directory for this skill|This session is being continued|Caveat:|Invoke the superpowers|Stop hook|/"
)


class Skill(NamedTuple):
    file: Path
    slug: str
    name: str
    description: str
    body: str


class Question(NamedTuple):
    text: str
    right: frozenset[str]
    is_held_out: bool


def is_held_out(name: str) -> bool:
    return zlib.crc32(name.encode()) % 2 == 1


def skills(data: Path, source: str) -> list[Skill]:
    """Without copies."""
    folder = data / source / {"nvidia": "skills", "skillsbench": "tasks"}.get(source, "")
    by_text = {file.read_text("utf-8", "replace"): file for file in sorted(folder.rglob("SKILL.md"), reverse=True)}
    return [parse_skill(file, text) for text, file in reversed(by_text.items())]


def parse_skill(file: Path, text: str) -> Skill:
    parts = re.match(r"\s*---\s*\n(.*?)\n---\s*\n(.*)", text, re.DOTALL)
    header, body = parts.groups() if parts else ("", text)
    try:
        fields = dict(yaml.load(header, yaml.CSafeLoader))
    except (yaml.YAMLError, TypeError, ValueError):
        fields = dict(re.findall(r"^(\w+): *(.*)$", header, re.MULTILINE))
    description = "\n".join(str(fields.get(key) or "") for key in ("description", "when_to_use", "tags", "keywords"))
    return Skill(file, file.parent.name, str(fields.get("name") or file.parent.name), description, body)


def questions(data: Path, source: str, catalog: list[Skill]) -> list[Question]:
    """What should bring a skill of `catalog`. A question that has a slug with a hyphen is left out."""
    if source == "skillsbench":
        return [
            Question((task / "instruction.md").read_text("utf-8"), slugs_in(task), is_held_out(task.name))
            for task in sorted((data / source / "tasks").iterdir())
            if slugs_in(task)
        ]
    if source == "ceo":
        files = [Path(__file__).with_name(f"{name}.tsv") for name in ("tuning", "extra", "held-out-a", "held-out-b")]
        return [
            Question(case.query, frozenset(skill.split("/")[-1] for skill in case.right), "held-out" in file.name)
            for file in files
            for case in read_cases(file)
        ]
    found, slugs = {}, {skill.slug for skill in catalog}
    for skill in catalog:
        for file in sorted(skill.file.parent.glob("eval*/eval*.json")):
            cases = json.loads(file.read_text("utf-8"))
            for case in cases.get("evals", []) if isinstance(cases, dict) else cases:
                text = case.get("question") or case.get("prompt") or case.get("query")
                slug = case.get("expected_skill", skill.slug)
                is_wanted = text and isinstance(slug, str) and slug in slugs and case.get("should_trigger", True)
                if is_wanted and not ("-" in slug and slug in text.lower()):
                    found[text] = Question(text, frozenset([slug]), is_held_out(slug))
    return list(found.values())


def slugs_in(task: Path) -> frozenset[str]:
    return frozenset(file.parent.name for file in task.glob("environment/skills/*/SKILL.md"))


def prompts(data: Path, source: str) -> list[Question]:
    """What people typed, in under 2,000 characters."""
    found: dict[str, Question] = {}
    for file in sorted((data / source).rglob("prompt.txt")):
        checkpoint = "".join(file.relative_to(data / source).parts[:2])
        held_out = source in HELD_OUT_PROMPT_SOURCES or (source == "cli" and is_held_out(checkpoint))
        for text in map(str.strip, file.read_text("utf-8", "replace").split("\n---\n")):
            if 0 < len(text) < 2000 and not WRITTEN_BY_HOST.match(text):
                found.setdefault(text, Question(text, frozenset(), held_out))
    return list(found.values())
