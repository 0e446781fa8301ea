"""Asks `signals.rs` what the product's search sees."""

import json
import subprocess
from pathlib import Path


def ask(program: Path, requests: list[object]) -> list:
    """One reply for each request."""
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    replies = subprocess.run([program], input=lines, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    return [json.loads(line) for line in replies.removesuffix("\n").split("\n")]
