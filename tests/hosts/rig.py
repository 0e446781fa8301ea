"""Scenarios, and what each one is given: a scratch project, a scripted model and a way to report."""

import shutil
import tempfile
import textwrap
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import environ
from pathlib import Path

from model import Model
from programs import Program
from project import Process, Project


class Rig:
    """What one scenario runs in. Nothing is shared between scenarios."""

    def __init__(self, name: str, scratch: Path) -> None:
        self.name = name
        self.project = Project(scratch)
        self.model = Model(scratch / "requests", is_anyone_running=self.project.has_running_process)
        self.results: list[bool] = []

    def start(self, program: Program, prompt: str, *options: str) -> Process:
        """Starts `program` headless in the project, as if a user had typed `prompt`."""
        return self.project.start(program.command(prompt, *options))

    @contextmanager
    def test(self, claim: str) -> Iterator[None]:
        """Reports the block as one test. If an assertion in it fails, the scenario goes on."""
        try:
            yield
        except AssertionError:
            self.report_failure(claim)
        else:
            self.results.append(True)
            print(f"ok    {self.name}: {claim}", flush=True)

    def report_failure(self, claim: str) -> None:
        self.results.append(False)
        print(f"FAIL  {self.name}: {claim}")
        print(textwrap.indent(traceback.format_exc()[:3000].rstrip(), "      "), flush=True)


Body = Callable[[Rig, Program], None]


@dataclass
class Scenario:
    name: str
    body: Body
    program: Program

    def run(self) -> list[bool]:
        """Returns whether each of its tests passed."""
        scratch = Path(tempfile.mkdtemp(prefix="skillgate-hosts-")).resolve()
        rig = Rig(self.name, scratch)
        try:
            self.program.configure(rig.project, rig.model.url)
            self.body(rig, self.program)
            assert rig.results, "the scenario has no test"
        except Exception:  # noqa: BLE001 - whatever ends one scenario, the others still run.
            rig.report_failure("runs to its end")
        finally:
            rig.project.stop_processes()
            rig.model.close()

        if not all(rig.results):
            print(textwrap.indent(rig.project.processes[-1].describe(), "      "))
        if all(rig.results) and not environ.get("HOSTS_KEEP"):
            shutil.rmtree(scratch)
        else:
            print(f"      The project, the programs' output and every request to the model are in {scratch}")
        return rig.results


SCENARIOS: list[Scenario] = []


def scenario(*programs: Program) -> Callable[[Body], Body]:
    """Makes a function a scenario named `<function>/<program>`, once for each of `programs`."""

    def register(body: Body) -> Body:
        SCENARIOS.extend(Scenario(f"{body.__name__}/{program.name}", body, program) for program in programs)
        return body

    return register
