"""After a plain `init`, the model is told of the skill that fits a prompt, and of no other."""

import json
import re

from model import Conversation
from programs import CLAUDE, CODEX, GEMINI, OPENCODE, Program
from project import Process
from rig import Rig, scenario

from .sources import DESCRIPTION, pin_skill_with_script

PROMPT = 'Stamp this release with the "harbour office" seal,\nplease'
SUGGESTION = "wants them followed"
CALL = re.compile(r"Read it: (\w+)\((\{.*?\})\)")
LOCAL_SETTINGS = "agents/settings/.agent-settings.local.yml"


def set_up(rig: Rig, program: Program) -> None:
    pin_skill_with_script(rig.project)
    program.set_up(rig.project)
    program.allow_hooks(rig.project)


def start(rig: Rig, program: Program, prompt: str, resume: bool = False) -> tuple[Process, Conversation]:
    host = rig.project.start(program.with_hooks(prompt, resume))
    return host, rig.model.accept(prompt.split()[-1])


def suggestions_for(rig: Rig, program: Program, prompt: str, resume: bool = False) -> int:
    """How many suggestions the model has in its first request. The host must end well."""
    host, conversation = start(rig, program, prompt, resume)
    conversation.say("Done.")
    assert "Done." in host.output()
    return conversation.request.text().count(SUGGESTION)


def add_skills(rig: Rig, count: int) -> None:
    """Skills of about 2 KB, with some words of their own."""
    for number in range(count):
        words = [f"topic{number * step % 5003}" for step in range(1, 220)]
        rig.project.add_skill(f"skill-{number}", f"Look after {' '.join(words[:8])}", " ".join(words))


@scenario(CLAUDE, CODEX, GEMINI, OPENCODE)
def suggestion(rig: Rig, program: Program) -> None:
    set_up(rig, program)
    # The binary is a debug build, and the machine may be busy.
    rig.project.write(LOCAL_SETTINGS, "skillgate: {suggest: {timeout_ms: 4000}}")
    with rig.test("doctor finds nothing in the way"):
        assert "suggest" not in rig.project.run("skillgate", "doctor")

    host, conversation = start(rig, program, PROMPT)
    told = conversation.request.text()
    with rig.test("a pinned skill is suggested once, with a call that reads it"):
        assert DESCRIPTION in told
        [(tool, arguments)] = CALL.findall(told)
        call = program.skillgate_call(conversation, "get_skill", json.loads(arguments))
        assert tool == call.name or f"tools.{tool}(" in call.arguments, tool
        assert "scripts/stamp.sh" in conversation.call(call)
    conversation.say("Stamped.")
    host.output()

    with rig.test("the log counts it as suggested and then read"):
        stats = json.loads(rig.project.run("skillgate", "audit", "stats", "--json"))
        assert stats["suggestions"] == [{"skill": "team/stamp", "suggested": 1, "then_read": 1}], stats

    with rig.test("small talk adds nothing"):
        assert suggestions_for(rig, program, "Good morning, how are you today") == 0

    with rig.test("a prompt survives a catalog that isn't read in time"):
        add_skills(rig, 2_000)
        rig.project.write(LOCAL_SETTINGS, "skillgate: {suggest: {timeout_ms: 1}}")
        # A server that has been asked for its slash commands has read the catalog already.
        assert suggestions_for(rig, program, PROMPT) <= 1
        assert '"suggest_skills"' in rig.project.run("skillgate", "audit", "export")

    with rig.test("a prompt survives broken settings"):
        rig.project.write(LOCAL_SETTINGS, "skillgate: [")
        assert suggestions_for(rig, program, PROMPT) == 0

    with rig.test("a prompt survives a missing binary"):
        rig.project.take_off_path("skillgate")
        assert suggestions_for(rig, program, PROMPT) == 0
        assert "not found" not in rig.project.processes[-1].describe()
