"""Runs the conformance suite through the signing proxy, and checks the scenarios that apply."""

import asyncio
import json
import shutil
import subprocess
import sys
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

import deployment
import signing_proxy

SUITE = deployment.REPOSITORY / "target/conformance"
RESULTS = SUITE / "results"
RUNS = [
    ("2025-11-25", "--requirements=2025-11-25"),
    ("2026-07-28", "--requirements=2026-07-28"),
    ("skills extension", "--scenario=sep-2640-skills-directory"),
    ("skills extension", "--scenario=sep-2640-skills-enumeration"),
    ("skills extension", "--scenario=sep-2640-skills-manifest"),
]
NEED_FIXTURES = [
    "tools-call-*",
    "prompts-get-*",
    "resources-read-*",
    "resources-templates-read",
    "json-schema-2020-12",
    "server-sse-polling",
]
NEED_FEATURES = [
    "elicitation-*",
    "http-custom-header-server-validation",
    "input-required-result-*",
    "logging-set-level",
    "resources-subscribe",
    "resources-unsubscribe",
    "tasks-*",
]
# The checks of `server-stateless` that call the suite's own tools.
CHECKS_WITH_FIXTURES = [
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
    "sep-2575-server-sends-prompts-list-changed-on-subscription",
    "sep-2575-server-sends-tools-list-changed-on-subscription",
]


async def run_suite(bridge: deployment.Bridge) -> None:
    proxy = await signing_proxy.start(bridge)
    origin = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    bridge.project.configure(origins=(origin,))
    for group, selection in RUNS:
        command = [SUITE / "node_modules/.bin/conformance", "server", f"--url={origin}/mcp"]
        command += [selection, f"--output-dir={RESULTS / group}"]
        # Its exit code counts the scenarios that don't apply, so its result files are read instead.
        suite = await asyncio.create_subprocess_exec(
            *command, env=bridge.project.environment, stdout=subprocess.DEVNULL
        )
        await suite.wait()


def scenario_verdict(folder: Path) -> str:
    scenario = folder.name.removeprefix("server-")[: -len("-2026-01-01T00-00-00-000Z")]
    checks = json.loads((folder / "checks.json").read_text())
    failures = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
    if any(fnmatch(scenario, pattern) for pattern in NEED_FIXTURES + NEED_FEATURES):
        verdict = "don't apply"
        failures = [check for check in failures if check["id"] == "wire-schema-valid"]
    else:
        verdict = "pass" if any(check["status"] == "SUCCESS" for check in checks) else "fail"
        failures = [check for check in failures if check["id"] not in CHECKS_WITH_FIXTURES]
    for check in failures:
        print(f"{scenario}: {check['id']}: {check.get('errorMessage')}")
    return "fail" if failures else verdict


def main() -> int:
    shutil.rmtree(RESULTS, ignore_errors=True)
    with deployment.bridge() as bridge:
        bridge.project.add_skill("mail")
        bridge.project.write("skills/mail/references/rates.md", "A letter costs one stamp.\n")
        asyncio.run(run_suite(bridge))
    counts = {group: Counter(map(scenario_verdict, (RESULTS / group).glob("*"))) for group in dict(RUNS)}
    for group, count in counts.items():
        print(f"{group}:", ", ".join(f"{count[verdict]} {verdict}" for verdict in sorted(count)))
    return any(count["fail"] or not count["pass"] for count in counts.values())


if __name__ == "__main__":
    sys.exit(main())
