"""One man page for all commands, made from what the binary prints for `-h`."""

import re
from collections.abc import Callable, Iterator

# Gives the help of a command, such as `["audit", "verify"]`.
HelpOf = Callable[[list[str]], str]
ESCAPES = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"})


class Help:
    """A command's help: a summary, the usage, and paragraphs that may start with a heading."""

    def __init__(self, text: str) -> None:
        self.summary, usage, *paragraphs = text.strip().split("\n\n")
        if not usage.startswith("Usage: "):
            raise ValueError(f"the second paragraph of this help isn't the usage:\n{text}")
        self.usage = usage.removeprefix("Usage: ").replace("skillgate.exe", "skillgate")
        self.sections: dict[str, list[str]] = {}
        self.remarks: list[str] = []
        for paragraph in paragraphs:
            first, *lines = paragraph.splitlines()
            if first.endswith(":"):
                self.sections[first.removesuffix(":")] = lines
            else:
                self.remarks.append(paragraph)

    def commands(self) -> list[str]:
        names = [line.split()[0] for line in self.sections.get("Commands", [])]
        return [name for name in names if name != "help"]


def render(version: str, help_of: HelpOf) -> str:
    top = Help(help_of([]))
    lines = [f'.TH SKILLGATE 1 "" "skillgate {version}" "User Commands"', ".nh", ".ad l"]
    lines += [".SH NAME", r"skillgate \- an MCP server for the skills and agents of a project"]
    lines += [".SH SYNOPSIS", *verbatim([top.usage])]
    lines += [".SH DESCRIPTION", *paragraphs([f"{top.summary}.", *top.remarks])]
    for heading, body in top.sections.items():
        if heading != "Commands":
            lines += [f".SH {heading.upper()}", *section(heading, body)]
    lines.append(".SH COMMANDS")
    for name in top.commands():
        lines += command([name], help_of)
    lines += [".SH SEE ALSO", "The manual starts at README.md, in the archive and in the source."]
    return "\n".join(lines) + "\n"


def command(words: list[str], help_of: HelpOf) -> Iterator[str]:
    """The subsection of a command, and then those of the commands below it."""
    own = Help(help_of(words))
    yield f".SS skillgate {escape(' '.join(words))}"
    yield from verbatim([own.usage])
    yield from paragraphs([f"{own.summary}.", *own.remarks])
    for heading, body in own.sections.items():
        if heading not in ("Commands", "Global options"):
            yield from section(heading, [line for line in body if "-h, --help" not in line])
    for name in own.commands():
        yield from command([*words, name], help_of)


def section(heading: str, body: list[str]) -> Iterator[str]:
    if heading.startswith("Example"):
        yield from verbatim(body)
        return
    for line in body:
        term, *meaning = re.split(r" {2,}", line.strip(), maxsplit=1)
        yield from (".TP", rf"\fB{escape(term)}\fR", *map(escape, meaning))


def paragraphs(texts: list[str]) -> Iterator[str]:
    for text in texts:
        yield from (".PP", escape(text))


def verbatim(lines: list[str]) -> list[str]:
    return [".PP", ".nf", *map(escape, lines), ".fi"]


def escape(text: str) -> str:
    # A line that starts with a dot would be a request to the formatter.
    return re.sub(r"(?m)^\.", r"\\&.", text.translate(ESCAPES))
