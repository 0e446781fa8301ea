"""A spawned subagent is held to its file, and a follow-up remembers and pays for its own turn."""

import json
import math

from model import Conversation, ToolCall, Usage
from programs import CLAUDE, Program
from rig import Rig, scenario
from spawning import Spawning

REVIEWER = """---
name: reviewer
description: Reviews changes
tools: Read, Grep
model: haiku
skills: [house-style]
---
Report every fault, and change nothing.
"""


@scenario(CLAUDE)
def read_only_subagent(rig: Rig, program: Program) -> None:
    project = rig.project
    project.write(".claude/agents/reviewer.md", REVIEWER)
    project.add_skill("house-style", "How code looks here", "Indent with seven spaces.")
    spawning = Spawning(project, program, {"allow_edits": True})
    file = project.root / "written.txt"

    def try_to_write(conversation: Conversation) -> None:
        conversation.call(ToolCall("Write", {"file_path": str(file), "content": "text"}))
        conversation.say("Done.")

    spawn = spawning.start("Review it.", agent_name="reviewer", access="edit")
    conversation = rig.model.accept("Review it.")
    request = conversation.request
    try_to_write(conversation)
    result = spawn.result()

    with rig.test("the model gets the subagent's instructions and skill, once each"):
        counts = [request.text().count(part) for part in ("Report every fault", "seven spaces")]
        assert counts == [1, 1], counts

    with rig.test("the model is the subagent's"):
        assert "haiku" in request.model, request.model

    with rig.test("it has only the subagent's tools"):
        assert sorted(tool.name for tool in request.tools) == ["Grep", "Read"], request.tools

    with rig.test("it can't write, even with access: edit"):
        assert not file.exists(), result

    spawn = spawning.start("Write it.")
    try_to_write(rig.model.accept("Write it."))
    result = spawn.result()

    with rig.test("an agent that was denied its edit is a warning"):
        assert (result["status"], result["denied_tools"]) == ("warning", ["Write"]), result

    spawn = spawning.start("Try again.", resume=result["spawn_id"], access="edit")
    try_to_write(rig.model.accept("Try again."))
    result = spawn.result()

    with rig.test("resumed with access: edit, it writes"):
        assert file.exists(), result


@scenario(CLAUDE)
def follow_up(rig: Rig, program: Program) -> None:
    spawning = Spawning(rig.project, program)

    def turn(prompt: str, answer: str, tokens: int, **arguments: str) -> tuple[str, str, float]:
        """Returns the spawn's id, all that the model was sent, and the cost."""
        spawn = spawning.start(prompt, **arguments)
        conversation = rig.model.accept(prompt)
        conversation.say(answer, Usage(input=tokens, output=tokens // 10))
        result = spawn.result()
        assert result["state"] == "completed", result
        return result["spawn_id"], json.dumps(conversation.request.body), result["cost_usd"]

    first, _, first_cost = turn("Think of a word.", "Quince.", 1000)
    _, second_request, second_cost = turn("Think of another.", "Medlar.", 2000, resume=first)
    _, third_request, third_cost = turn("Name both.", "Done.", 3000, resume=first)

    with rig.test("a follow-up remembers the first answer"):
        assert "Quince." in second_request

    with rig.test("it pays for its own tokens alone"):
        assert math.isclose(second_cost, 2 * first_cost, rel_tol=0.001), (first_cost, second_cost)

    with rig.test("the first id, given again, leads to the whole conversation"):
        assert "Medlar." in third_request

    with rig.test("that turn too pays for its own tokens alone"):
        assert math.isclose(third_cost, 3 * first_cost, rel_tol=0.001), (first_cost, third_cost)

    cut_off = spawning.start("Count for ever.", resume=first)
    read = ToolCall("Read", {"file_path": str(rig.project.write("numbers.txt", "1 2 3"))})
    rig.model.accept("Count for ever.").call(read, Usage(input=20_000))
    cut_off.process.child.terminate()
    cut_off.process.wait()
    _, _, last_cost = turn("Stop counting.", "Done.", 1000, resume=first)

    with rig.test("the turn after one that was cut off doesn't pay for that one again"):
        assert math.isclose(last_cost, first_cost, rel_tol=0.1), (first_cost, last_cost)
