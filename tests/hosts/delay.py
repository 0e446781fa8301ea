"""Measures the delay that a suggestion adds in each host. Start it with `run --delay`.

It is a measurement and no test, so give it a release binary and an idle machine.
"""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from programs import CLAUDE, CODEX, GEMINI, OPENCODE, Program
from rig import Rig
from scenarios.sources import pin_skill_with_script
from scenarios.suggestions import PROMPT, SUGGESTION, add_skills, start

SIZES = [1_000, 10_000]
RUNS = 3


@contextmanager
def project(program: Program, size: int, *init_options: str) -> Iterator[Rig]:
    scratch = Path(tempfile.mkdtemp(prefix="skillgate-delay-")).resolve()
    rig = Rig(program.name, scratch)
    try:
        program.configure(rig.project, rig.model.url)
        pin_skill_with_script(rig.project)
        rig.project.run("skillgate", "init", "--ide", program.ide, *init_options)
        program.trust(rig.project)
        program.allow_hooks(rig.project)
        add_skills(rig, size - 1)
        yield rig
    finally:
        rig.project.stop_processes()
        rig.model.close()
        shutil.rmtree(scratch)


def median_ms(action: Callable[[], object]) -> float:
    times = []
    for _ in range(RUNS):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def first_request_ms(rig: Rig, program: Program, is_suggested: bool) -> float:
    """From the host's start until the model has the prompt."""
    started = time.perf_counter()
    host, conversation = start(rig, program, PROMPT)
    waited = time.perf_counter() - started
    assert (SUGGESTION in conversation.request.text()) == is_suggested
    conversation.say("Done.")
    host.output()
    return 1000 * waited


def own_times(rig: Rig) -> str:
    """What no host has a part in: `grep -r`, the command, and the call of a running server."""
    where = {"cwd": rig.project.root, "env": rig.project.environment, "text": True}
    grep = median_ms(lambda: subprocess.run(["grep", "-r", "harbour", "skills"], **where, check=False))

    def run_hook() -> None:
        event = json.dumps({"hook_event_name": "BeforeAgent", "prompt": PROMPT})
        assert SUGGESTION in subprocess.check_output(["skillgate", "hook", "suggest"], input=event, **where)

    command = median_ms(run_hook)
    with subprocess.Popen(
        ["skillgate", "--client", "ide"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, **where
    ) as server:

        def call() -> None:
            params = {"name": "suggest_skills", "arguments": {"prompt": PROMPT}}
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}),
                file=server.stdin,
                flush=True,
            )
            assert SUGGESTION in server.stdout.readline()

        warm = median_ms(call)
    return f"grep -r {grep:.0f}, the command {command:.0f}, a running server {warm:.1f}"


def main() -> None:
    print(f"Milliseconds, each the median of {RUNS} runs")
    for size in SIZES:
        with project(GEMINI, size) as rig:
            print(f"\n{size} skills: {own_times(rig)}", flush=True)
        for program in (CLAUDE, CODEX, GEMINI, OPENCODE):
            with project(program, size) as on, project(program, size, "--no-suggest") as off:
                # A host's first start in a new home is slower, and is left out.
                pairs = [
                    (first_request_ms(on, program, True), first_request_ms(off, program, False))
                    for _ in range(RUNS + 1)
                ][1:]
            without = statistics.median(other for _, other in pairs)
            added = sorted(one - other for one, other in pairs)
            spread = f"{added[0]:+.0f} to {added[-1]:+.0f}"
            print(
                f"  {program.ide}: {statistics.median(added):+.0f} ({spread}) on a first prompt of {without:.0f}",
                flush=True,
            )
