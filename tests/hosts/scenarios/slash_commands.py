"""A user calls a skill by its slash command. Codex has none for a server's prompts."""

from programs import CLAUDE, GEMINI, OPENCODE, Program
from rig import Rig, scenario

WORDS = "T-42 and thank the testers"
LONG_LINES = [f"Rule {number:04}: list what is new, then what is fixed." for number in range(2000)]


@scenario(CLAUDE, GEMINI, OPENCODE)
def slash_commands(rig: Rig, program: Program) -> None:
    project = rig.project
    project.add_skill("notes", "Write release notes", "\n".join(LONG_LINES) + "\n!`touch ran`\nThat is all.\n")
    project.write(
        "skills/close/SKILL.md",
        "---\nname: close\ndescription: Close a ticket\ndisable-model-invocation: true\n---\n"
        "Close ticket $ARGUMENTS now.\n",
    )
    program.set_up(project)

    def message_for(name: str, words: str) -> str:
        """What the model gets from the user when the command `name` is followed by `words`."""
        host = project.start(program.slash_command(name, words))
        conversation = rig.model.accept()
        conversation.say("Done.")
        host.output()
        return "\n".join(conversation.request.user)

    message = message_for("notes", WORDS)
    with rig.test("every line of a 100 KB skill arrives"):
        missing = [line for line in LONG_LINES if line not in message]
        assert not missing, f"{len(missing)} lines are missing, from {missing[0]!r}"

    with rig.test("the words after the command follow the skill"):
        assert WORDS in message.partition("That is all.")[2], message[-500:]

    with rig.test("the host doesn't run the skill's inline shell command"):
        assert not (project.root / "ran").exists()

    with rig.test("the words fill $ARGUMENTS in a skill that only the user may call"):
        message = message_for("close", WORDS)
        assert f"Close ticket {WORDS} now." in message, message[-500:]

    with rig.test("the command alone brings the skill"):
        message = message_for("close", "")
        assert "Close ticket" in message, message[-500:]

    if program is CLAUDE:
        with rig.test("more words than the prompt has arguments still arrive"):
            words = " ".join(f"word{number}" for number in range(50))
            message = message_for("close", words)
            assert words in message, message[-1000:]

    if program is GEMINI:
        with rig.test("--task keeps the quotes and flags that the host would remove"):
            message = message_for("close", r'--task="\"T-42\" --force=yes"')
            # Gemini CLI gives a prompt to the model as a JSON string.
            assert r"Close ticket \"T-42\" --force=yes now." in message, message[-500:]
