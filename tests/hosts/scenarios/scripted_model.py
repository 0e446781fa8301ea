"""The scripted model itself, in each of its APIs."""

import re

from model import Usage
from programs import CLAUDE, CODEX, GEMINI, OPENCODE, Program
from rig import Rig, scenario

JSON_OUTPUT = {
    CLAUDE: ["--output-format", "json"],
    CODEX: ["--json"],
    GEMINI: ["--output-format", "json"],
    OPENCODE: ["--format", "json"],
}
# Codex counts cached tokens as part of the input.
INPUT_TOKENS = {CLAUDE: 1100, CODEX: 3300, GEMINI: 1100, OPENCODE: 1100}


@scenario(*JSON_OUTPUT)
def scripted_model(rig: Rig, program: Program) -> None:
    program.trust(rig.project)
    first_run = rig.start(program, "First task", *JSON_OUTPUT[program])
    first = rig.model.accept("First task")
    second_run = rig.start(program, "Second task", *JSON_OUTPUT[program])
    second = rig.model.accept("Second task")

    with rig.test("a second conversation ends while the first waits"):
        second.say("Second answer")
        assert "Second answer" in second_run.output()

    with rig.test("the program reports the tokens that the script chose"):
        first.say("First answer", Usage(input=1100, cached=2200, output=330))
        numbers = {int(number) for number in re.findall(r'": ?(\d+)', first_run.output())}
        assert {INPUT_TOKENS[program], 2200, 330} <= numbers, numbers
