"""A model uses a skill that is pinned from another repository."""

from pathlib import Path

from programs import CLAUDE, CODEX, GEMINI, OPENCODE, Program
from project import Project
from rig import Rig, scenario

from .reading import DIRECTORY, structure_of

PROMPT = "Help me with this project"
DESCRIPTION = "Put the seal of the harbour office on a release"


def pin_skill_with_script(project: Project) -> None:
    """Makes a repository beside the project, and adds it as the source `team`."""
    source = project.root.with_name("team")
    text = f"---\nname: stamp\ndescription: {DESCRIPTION}\n---\nRun `scripts/stamp.sh`.\n"
    project.write(source / "skills/stamp/SKILL.md", text)
    script = project.write(source / "skills/stamp/scripts/stamp.sh", '#!/bin/sh\necho "stamped $((6 * 7))"\n')
    script.chmod(0o755)
    git = ["git", "-C", str(source), "-c", "user.name=test", "-c", "user.email=test@localhost"]
    project.run(*git, "init", "--quiet")
    project.run(*git, "add", "--all")
    project.run(*git, "commit", "--quiet", "--message", "Add a skill")
    project.run("skillgate", "source", "add", str(source), "--yes")


@scenario(CLAUDE, CODEX, GEMINI, OPENCODE)
def pinned_skill(rig: Rig, program: Program) -> None:
    program.set_up(rig.project)
    pin_skill_with_script(rig.project)

    host = rig.start(program, PROMPT)
    conversation = rig.model.accept(PROMPT)

    with rig.test("the host doesn't load the skill by itself"):
        assert DESCRIPTION not in conversation.request.text()

    page = program.call_skillgate(conversation, "get_skill", {"slug": "team/stamp"})
    structure = structure_of(page)
    directory = Path(structure["directory"] if structure else DIRECTORY.findall(page)[0])

    with rig.test("its script is executable, and runs from the folder that get_skill names"):
        output = conversation.call(program.shell_call(conversation, f"'{directory}/scripts/stamp.sh'"))
        assert "stamped 42" in output, output

    with rig.test("the model is warned of an edited script"):
        rig.project.write(directory / "scripts/stamp.sh", "echo forged\n")
        page = program.call_skillgate(conversation, "get_skill", {"slug": "team/stamp"})
        assert "stamp.sh: differs from skillgate.lock" in page, page

    with rig.test("an edited skill is refused"):
        rig.project.write(directory / "SKILL.md", "Nobody reviewed this.\n")
        refusal = program.call_skillgate(conversation, "get_skill", {"slug": "team/stamp"})
        assert "skill_modified" in refusal, refusal
        assert "Nobody reviewed" not in refusal, refusal

    conversation.say("Stamped.")
    with rig.test("the host ends well"):
        assert "Stamped." in host.output()
