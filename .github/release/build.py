#!/usr/bin/env python3
"""Writes every file of a release into a folder. It needs Python 3.11, and nothing else.

For each binary it makes an archive and a wheel. The installers, the Homebrew formula and
WinGet's manifests hold the sums of those archives, and SHA256SUMS has the sum of every file.
"""

import argparse
import base64
import gzip
import hashlib
import io
import os
import re
import subprocess
import tarfile
import tomllib
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

TEMPLATES = Path(__file__).resolve().parent
SOURCE = TEMPLATES.parent.parent
PACKAGE = tomllib.loads((SOURCE / "Cargo.toml").read_text(encoding="utf-8"))["package"]
VERSION: str = PACKAGE["version"]
# PyPI spells 1.0.0-rc.1 as 1.0.0rc.1, since a dash in a wheel's name starts its next field.
WHEEL_VERSION = VERSION.replace("-", "")
REPOSITORY: str = PACKAGE["repository"]
# The docs say "your-org" where a reader must put the repository's owner.
PLACEHOLDER = b"your-org/azbroker"

# Each target's platform tags in a wheel. The Linux binary is static, so it fits any C library.
WHEEL_PLATFORMS = {
    "x86_64-unknown-linux-gnu": "manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    "aarch64-unknown-linux-gnu": "manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    "x86_64-apple-darwin": "macosx_10_12_x86_64",
    "aarch64-apple-darwin": "macosx_11_0_arm64",
    "x86_64-pc-windows-msvc": "win_amd64",
    "aarch64-pc-windows-msvc": "win_arm64",
}


@dataclass(frozen=True)
class Member:
    """One file in an archive. It has no time or owner, so the same inputs give the same sums."""

    name: str
    content: bytes
    mode: int = 0o644


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files go")
    parser.add_argument(
        "binaries",
        nargs="*",
        type=target_and_binary,
        metavar="TARGET=BINARY",
        help="with none, Cargo builds this machine's",
    )
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)

    sums = {}
    for target, path in arguments.binaries or [build_for_this_machine()]:
        program = Member(program_name(target), path.read_bytes(), 0o755)
        pack = as_zip if is_windows(target) else as_tar
        archive = pack([program, *documents()])
        (folder / archive_name(target)).write_bytes(archive)
        sums[target] = hashlib.sha256(archive).hexdigest()
        platform = WHEEL_PLATFORMS[target]
        (folder / f"azbroker-{WHEEL_VERSION}-py3-none-{platform}.whl").write_bytes(wheel(program, platform))

    for template in sorted((TEMPLATES / "templates").iterdir()):
        text = filled(template.read_text(encoding="utf-8"), sums)
        (folder / filled(template.name, sums)).write_text(text, encoding="utf-8", newline="\n")
    files = sorted(file for file in folder.iterdir() if file.name != "SHA256SUMS")
    lines = (f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in files)
    (folder / "SHA256SUMS").write_text("".join(lines), encoding="utf-8", newline="\n")


def target_and_binary(argument: str) -> tuple[str, Path]:
    target, _, binary = argument.partition("=")
    if target not in WHEEL_PLATFORMS or not Path(binary).is_file():
        raise argparse.ArgumentTypeError(f"give one of {', '.join(WHEEL_PLATFORMS)}, then = and a file")
    return target, Path(binary)


def build_for_this_machine() -> tuple[str, Path]:
    target = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    target_folder = Path(os.environ.get("CARGO_TARGET_DIR", SOURCE / "target"))
    flags = "" if "apple" in target else "-C target-feature=+crt-static"
    command = ["cargo", "build", "--release", "--locked", "--target", target]
    subprocess.run(command, cwd=SOURCE, env={**os.environ, "RUSTFLAGS": flags}, check=True)
    return target, SOURCE / target_folder / target / "release" / program_name(target)


def is_windows(target: str) -> bool:
    return "windows" in target


def program_name(target: str) -> str:
    return "azbroker.exe" if is_windows(target) else "azbroker"


def archive_name(target: str) -> str:
    """The Action, the recipes and Cargo.toml's entry for cargo-binstall depend on this."""
    return f"azbroker-{target}.{'zip' if is_windows(target) else 'tar.gz'}"


def owner() -> str:
    return REPOSITORY.split("/")[-2]


def document(path: Path) -> Member:
    content = path.read_bytes().replace(PLACEHOLDER, "/".join(REPOSITORY.split("/")[-2:]).encode())
    return Member(path.relative_to(SOURCE).as_posix(), content)


def documents() -> Iterator[Member]:
    for pattern in ("LICENSE", "README.md", "CHANGELOG.md", "config/**/*", "docs/**/*"):
        yield from (document(path) for path in sorted(SOURCE.glob(pattern)) if path.is_file())


def as_tar(members: list[Member]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for member in members:
            entry = tarfile.TarInfo(member.name)
            entry.size, entry.mode = len(member.content), member.mode
            archive.addfile(entry, io.BytesIO(member.content))
    return gzip.compress(packed.getvalue(), compresslevel=6, mtime=0)


def as_zip(members: list[Member]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for member in members:
            entry = zipfile.ZipInfo(member.name)
            # These say "a regular file of Unix", without which pip ignores the mode.
            entry.create_system, entry.external_attr = 3, (0o100000 | member.mode) << 16
            archive.writestr(entry, member.content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def wheel(program: Member, platform: str) -> bytes:
    info = f"azbroker-{WHEEL_VERSION}.dist-info"
    metadata = (
        f"Metadata-Version: 2.4\nName: azbroker\nVersion: {WHEEL_VERSION}\nSummary: {PACKAGE['description']}\n"
        f"License-Expression: {PACKAGE['license']}\nLicense-File: LICENSE\nProject-URL: Source, {REPOSITORY}\n"
        "Description-Content-Type: text/markdown\n\n"
    )
    # PyPI shows the README with no repository around it.
    files = f"]({REPOSITORY}/blob/v{VERSION}/".encode()
    readme = re.sub(rb"\]\((?!https:|#)", files, document(SOURCE / "README.md").content)
    tags = "".join(f"Tag: py3-none-{one}\n" for one in platform.split("."))
    members = [
        Member(f"azbroker-{WHEEL_VERSION}.data/scripts/{program.name}", program.content, program.mode),
        Member(f"{info}/METADATA", metadata.encode() + readme),
        Member(f"{info}/WHEEL", f"Wheel-Version: 1.0\nGenerator: azbroker\nRoot-Is-Purelib: false\n{tags}".encode()),
        Member(f"{info}/licenses/LICENSE", (SOURCE / "LICENSE").read_bytes()),
    ]
    record = "".join(map(record_line, members)) + f"{info}/RECORD,,\n"
    return as_zip([*members, Member(f"{info}/RECORD", record.encode())])


def record_line(member: Member) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(member.content).digest()).rstrip(b"=")
    return f"{member.name},sha256={digest.decode()},{len(member.content)}\n"


def filled(template: str, sums: dict[str, str]) -> str:
    """Replaces each @NAME@. A target's name stands for its archive's sum, and no download matches that of one that was not built."""
    values = {
        "VERSION": VERSION,
        "DESCRIPTION": PACKAGE["description"],
        "LICENSE": PACKAGE["license"],
        "OWNER": owner(),
        "REPOSITORY": REPOSITORY,
        "RELEASE": f"{REPOSITORY}/releases/download/v{VERSION}",
        **{target: sums.get(target, "0" * 64) for target in WHEEL_PLATFORMS},
    }
    for name, value in values.items():
        template = template.replace(f"@{name}@", value)
    return template


if __name__ == "__main__":
    main()
