"""Writing the archive and the wheel."""

import base64
import hashlib
import io
import stat
import tarfile
import time
import zipfile
from pathlib import Path
from typing import Any

# The content of each file, by its path with `/`.
Files = dict[str, bytes]
# The system that a zip entry names. Its mode counts only if that is Unix.
ZIP_UNIX = 3


def write_archive(output: Path, name: str, binary: Path, files: Files, as_zip: bool) -> Path:
    """Writes an archive that unpacks into the one folder `name`."""
    program = f"{name}/{binary.name}"
    entries = {program: binary.read_bytes()} | {f"{name}/{path}": content for path, content in files.items()}
    if as_zip:
        return write_zip(output / f"{name}.zip", entries, program)
    return write_tar(output / f"{name}.tar.gz", entries, program)


def write_wheel(
    output: Path, package: dict[str, Any], platforms: list[str], binary: Path, man_page: bytes, licences: Files
) -> Path:
    """Writes a wheel whose script is the binary itself, so that no Python runs when it starts."""
    name = f"{package['name']}-{package['version']}"
    program, info = f"{name}.data/scripts/{binary.name}", f"{name}.dist-info"
    entries = {program: binary.read_bytes(), f"{name}.data/data/share/man/man1/skillgate.1": man_page}
    entries |= {f"{info}/licenses/{path}": content for path, content in licences.items()}
    entries[f"{info}/METADATA"] = as_lines(
        "Metadata-Version: 2.4",
        f"Name: {package['name']}",
        f"Version: {package['version']}",
        f"Summary: {package['description']}",
        f"Keywords: {','.join(package['keywords'])}",
        f"License-Expression: {package['license']}",
        *(f"License-File: {path}" for path in licences),
    )
    entries[f"{info}/WHEEL"] = as_lines(
        "Wheel-Version: 1.0",
        "Generator: skillgate",
        "Root-Is-Purelib: false",
        *(f"Tag: py3-none-{platform}" for platform in platforms),
    )
    rows = [record_row(path, content) for path, content in entries.items()]
    entries[f"{info}/RECORD"] = as_lines(*rows, f"{info}/RECORD,,")
    return write_zip(output / f"{name}-py3-none-{'.'.join(platforms)}.whl", entries, program)


def record_row(path: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(content)}"


def as_lines(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def write_tar(file: Path, entries: Files, program: str) -> Path:
    with tarfile.open(file, "w:gz") as archive:
        for path, content in entries.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(content)
            entry.mtime = int(time.time())
            entry.mode = 0o755 if path == program else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return file


def write_zip(file: Path, entries: Files, program: str) -> Path:
    with zipfile.ZipFile(file, "w") as archive:
        for path, content in entries.items():
            entry = zipfile.ZipInfo(path, time.localtime()[:6])
            entry.create_system = ZIP_UNIX
            entry.external_attr = (stat.S_IFREG | (0o755 if path == program else 0o644)) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return file
