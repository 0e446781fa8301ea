"""A command's placeholders are filled in, and no host expands or runs anything else in it."""

from programs import CLAUDE, GEMINI, OPENCODE, Program
from rig import Rig, scenario


@scenario(CLAUDE, GEMINI, OPENCODE)
def placeholders(rig: Rig, program: Program) -> None:
    project = rig.project
    project.write(
        ".claude/commands/git/move.md",
        "Move $0 to $1. The branch is !`echo the-output | tr a-z A-Z`.\n",
    )
    program.set_up(project)

    host = project.start(program.slash_command("git-move", "main stable and tag it"))
    conversation = rig.model.accept()
    conversation.say("Done.")
    host.output()
    message = "\n".join(conversation.request.user)

    with rig.test("each numbered placeholder gets one word"):
        assert "Move main to stable. The branch" in message, message[-500:]

    with rig.test("the words that found no place follow the text"):
        assert "main stable and tag it" in message.partition("## Task")[2], message[-500:]

    with rig.test("an inline shell command is not run"):
        assert "THE-OUTPUT" not in message, message[-500:]
