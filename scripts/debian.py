"""Fetches packages of any Debian suite from this machine's mirror. Nothing is installed, and apt's lists stay."""
from __future__ import annotations

import shutil
import subprocess
from pathlib import Path
from typing import Iterator

import cache

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
EXIT_UNAVAILABLE = 77


class UnavailableError(Exception):
    """This machine cannot fetch Debian's packages."""


def output(*command: str | Path, folder: Path | None = None) -> str:
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def mirrors() -> Iterator[str]:
    """Yield the sources in apt's configuration that are Debian's own archive, the surest first."""
    targets = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Identifier: Packages", "Component: main"]
    yield from output(*targets, "Label: Debian").split()
    # Labels are known only after an `apt-get update`. Until then, the name of the suite has to tell.
    for release in ("bookworm", "trixie", "stable", "oldstable", "testing", "unstable", "sid"):
        yield from output(*targets, "--no-release-info", f"Release: {release}").split()


def find_mirror() -> str:
    if not shutil.which("apt-get") or not KEYRING.exists():
        raise UnavailableError(f"this needs Debian's packages, which takes apt-get and {KEYRING}")
    for mirror in mirrors():
        return mirror
    raise UnavailableError("apt's sources name no Debian mirror")


def configure_apt(state: Path, suite: str) -> Path:
    """Write settings for an apt with nothing installed. The machine's own, such as a proxy, still lie beneath."""
    for folder in ("lists/partial", "archives/partial", "none"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(f"deb [signed-by={KEYRING}] {find_mirror()} {suite} main\n")
    settings = {
        "Dir::Etc::sourcelist": state / "sources.list", "Dir::Etc::sourceparts": state / "none",
        "Dir::Etc::preferences": state / "none/preferences", "Dir::Etc::preferencesparts": state / "none",
        "Dir::State::lists": state / "lists", "Dir::State::status": state / "status",
        "Dir::State::extended_states": state / "extended_states",
        "Dir::Cache": state, "Dir::Cache::archives": state / "archives", "Dir::Cache::pkgcache": state / "packages.bin",
        "APT::Install-Recommends": "false", "APT::Default-Release": "", "Acquire::Languages": "none",
        "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false", "Acquire::Retries": "3",
    }
    # The machine's hooks would refresh its own package services.
    hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
    lines = [f'{name} "{value}";' for name, value in settings.items()] + [f"#clear APT::Update::{h};" for h in hooks]
    (state / "apt.conf").write_text("\n".join(lines) + "\n")
    return state / "apt.conf"


def unpack(package: Path, root: Path, *only: str) -> None:
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as archive:
        subprocess.run(["tar", "-xC", root, "--keep-directory-symlink", "--exclude=./usr/share/doc", *only],
                       stdin=archive.stdout, check=True)
    if archive.returncode:
        raise cache.SetupError(f"cannot unpack {package.name}")
