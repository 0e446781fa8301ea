"""Builds the archive and the Python wheel of skillgate for one target, each with a checksum.

It runs the binary to get the completions and the man page, so this machine must be able to.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import containers
import man_page
import notices

REPOSITORY = Path(__file__).resolve().parents[2]
# The name under which each shell looks for a program's completions.
COMPLETIONS = {
    "bash": "skillgate.bash",
    "elvish": "skillgate.elv",
    "fish": "skillgate.fish",
    "powershell": "skillgate.ps1",
    "zsh": "_skillgate",
}


class Target(NamedTuple):
    wheel_platforms: list[str]
    # The oldest macOS that the binary is built for. The wheel's platform must say the same.
    oldest_macos: str | None = None


# A static binary needs no C library, so its wheel suits systems with either.
TARGETS = {
    "x86_64-unknown-linux-gnu": Target(["manylinux2014_x86_64", "manylinux_2_17_x86_64", "musllinux_1_1_x86_64"]),
    "aarch64-unknown-linux-gnu": Target(["manylinux2014_aarch64", "manylinux_2_17_aarch64", "musllinux_1_1_aarch64"]),
    "x86_64-apple-darwin": Target(["macosx_10_12_x86_64"], oldest_macos="10.12"),
    "aarch64-apple-darwin": Target(["macosx_11_0_arm64"], oldest_macos="11.0"),
    "x86_64-pc-windows-msvc": Target(["win_amd64"]),
}


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=REPOSITORY, encoding="utf-8")


def compile_binary(target: str, is_host: bool, profile: str) -> Path:
    command = ["cargo", "rustc", "--locked", "--bin=skillgate", f"--profile={profile}"]
    command.append("--message-format=json-render-diagnostics")
    # Naming the host as the target would keep Cargo from using what it has built already.
    if not is_host:
        command.append(f"--target={target}")
    if oldest_macos := TARGETS[target].oldest_macos:
        os.environ["MACOSX_DEPLOYMENT_TARGET"] = oldest_macos
    else:
        # On Windows, this spares users the Visual C++ runtime.
        command += ["--", "-C", "target-feature=+crt-static"]
    messages = map(json.loads, output_of(*command).splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))


def linked_crates(target: str, packages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those of `packages` that the default build is made from, without skillgate itself."""
    tree = output_of("cargo", "tree", "--locked", "--edges=normal", "--prefix=none", f"--target={target}")
    listed = {tuple(line.split()[:2]) for line in tree.splitlines()}
    return [each for each in packages if each["source"] and (each["name"], f"v{each['version']}") in listed]


def manual_files() -> containers.Files:
    pages = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]
    return {page.relative_to(REPOSITORY).as_posix(): page.read_bytes() for page in pages}


def write_checksum(file: Path) -> None:
    """Writes `<file>.sha256`, in the form that `sha256sum --check` reads."""
    line = f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n"
    file.with_name(f"{file.name}.sha256").write_bytes(line.encode())


def parse_arguments(host: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default=host, help=f"one of {', '.join(TARGETS)}; this machine's by default")
    parser.add_argument("--profile", default="release", help="Cargo's profile; release by default")
    parser.add_argument("--output", type=Path, default=REPOSITORY / "target/dist", help="target/dist by default")
    arguments = parser.parse_args()
    if arguments.target not in TARGETS:
        parser.error(f"there is no release for {arguments.target}; the targets are {', '.join(TARGETS)}")
    return arguments


def main() -> None:
    host = output_of("rustc", "--print=host-tuple").strip()
    arguments = parse_arguments(host)
    target = arguments.target
    metadata = output_of("cargo", "metadata", "--locked", "--format-version=1", f"--filter-platform={target}")
    packages = json.loads(metadata)["packages"]
    package = next(each for each in packages if each["name"] == "skillgate")
    if not re.fullmatch(r"\d+\.\d+\.\d+", package["version"]):
        sys.exit(f"Cargo.toml has the version {package['version']}, but a wheel needs one like 1.2.3")

    licences = {"LICENSE": (REPOSITORY / "LICENSE").read_bytes()}
    sysroot = Path(output_of("rustc", "--print=sysroot").strip())
    licences |= notices.files(linked_crates(target, packages), sysroot, has_glibc="linux" in target)

    binary = compile_binary(target, target == host, arguments.profile)
    page = man_page.render(package["version"], lambda words: output_of(binary, *words, "-h")).encode()
    files = {**licences, **manual_files(), "man/skillgate.1": page}
    for shell, name in COMPLETIONS.items():
        files[f"completions/{name}"] = output_of(binary, "completions", shell).encode()

    arguments.output.mkdir(parents=True, exist_ok=True)
    name = f"skillgate-{package['version']}-{target}"
    archive = containers.write_archive(arguments.output, name, binary, files, as_zip="windows" in target)
    wheel = containers.write_wheel(arguments.output, package, TARGETS[target].wheel_platforms, binary, page, licences)
    for file in (archive, wheel):
        write_checksum(file)
        print(file)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
