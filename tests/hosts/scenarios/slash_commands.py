"""A user calls a skill by its slash command. Codex has none for a server's prompts."""

from programs import CLAUDE, GEMINI, OPENCODE, Program
from rig import Rig, scenario

BODY = "List what is new, then what is fixed."
WORDS = "cover version 2.1 and thank the testers"


@scenario(CLAUDE, GEMINI, OPENCODE)
def slash_commands(rig: Rig, program: Program) -> None:
    rig.project.add_skill("release-notes", "Write release notes", f"{BODY}\n")
    program.set_up(rig.project)

    def message_for(words: str) -> str:
        """What the model gets from the user when the command is followed by `words`."""
        host = rig.project.start(program.slash_command("release-notes", words))
        conversation = rig.model.accept()
        conversation.say("Done.")
        host.output()
        return "\n".join(conversation.request.user)

    with rig.test("the command alone brings the skill"):
        message = message_for("")
        assert BODY in message, message[-1000:]

    with rig.test("the words after the command follow the skill"):
        message = message_for(WORDS)
        assert WORDS in message.partition(BODY)[2], message[-1000:]
