#!/usr/bin/env python3
"""Print the folder of a pinned environment, creating it first if it is missing or its pins have changed.

Environments live in $WHYMEM_CACHE, by default $XDG_CACHE_HOME/whymem or ~/.cache/whymem; the pins in scripts/pins.
"""
from __future__ import annotations

import argparse
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Callable, Iterator

PINS = Path(__file__).resolve().parent / "pins"
STAMP = ".pins"


class SetupError(Exception):
    """An environment could not be made."""


def cache_root() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("WHYMEM_CACHE") or Path(base, "whymem")).resolve()


def read_pins(name: str) -> list[str]:
    lines = (line.strip() for line in (PINS / name).read_text().splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def is_current(folder: Path, pins: list[str], program: str = "bin/python") -> bool:
    stamp = folder / STAMP
    # A venv's python is a link, which dangles once the interpreter that made it is removed.
    return (folder / program).exists() and stamp.exists() and stamp.read_text().splitlines() == pins


def ensure(name: str, pins: list[str], create: Callable[[Path], None], program: str = "bin/python") -> Path:
    """Return the environment `name`, calling `create` on an absent folder unless it was completed with these pins."""
    folder = cache_root() / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_current(folder, pins, program):
            return folder
        print(f"creating {folder}", file=sys.stderr)
        # Environments hold their own path, so they cannot be built aside and renamed.
        # The stamp goes first and returns last, so an interrupted attempt is redone.
        if (folder / STAMP).exists():
            (folder / STAMP).unlink()
        if folder.exists():
            shutil.rmtree(folder)
        create(folder)
        (folder / STAMP).write_text("".join(f"{pin}\n" for pin in pins))
    return folder


def run(*command: str | Path, env: dict[str, str] | None = None) -> None:
    words = [str(word) for word in command]
    # Our callers read stdout, so installers write to stderr.
    status = subprocess.run(words, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False).returncode
    if status:
        raise SetupError(f"exit status {status} from: {' '.join(words)}")


def conda_client() -> str | None:
    return shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")


def conda_create(folder: Path, specs: list[str]) -> None:
    client = conda_client()
    if not client:
        raise SetupError("no micromamba, mamba or conda on PATH")
    run(client, "create", "--yes", "--quiet", "--prefix", folder, "--override-channels", "-c", "conda-forge", *specs)


def pip_install(folder: Path, specs: list[str]) -> None:
    run(folder / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *specs)


def candidates(version: str) -> Iterator[Path]:
    name = f"python{version}"
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    # pyenv's shims are shell scripts whose target depends on the working directory.
    yield from (Path(folder, name) for folder in os.get_exec_path() if Path(folder).name != "shims")
    yield from sorted(pyenv.glob(f"versions/{version}.*/bin/{name}"), reverse=True)
    if is_current(cache_root() / name, [f"python={version}"]):
        yield cache_root() / name / "bin" / name


def find_python(version: str) -> Path | None:
    """Return a working CPython of this version, such as "3.12", from PATH, pyenv or the cache."""
    identify = "import sys; print(sys.implementation.name, '%d.%d' % sys.version_info[:2])"
    for path in candidates(version):
        try:
            said = subprocess.run([str(path), "-I", "-c", identify], capture_output=True, text=True, check=False)
        except OSError:
            continue
        if said.stdout.split() == ["cpython", version]:
            return path.absolute()
    return None


def install_python(version: str) -> Path:
    pins = [f"python={version}"]
    return ensure(f"python{version}", pins, lambda folder: conda_create(folder, pins)) / f"bin/python{version}"


def create_venv(folder: Path, specs: list[str]) -> None:
    found = (find_python(version) for version in ("3.12", "3.13", "3.11"))
    run(next(filter(None, found), sys.executable), "-m", "venv", folder)
    pip_install(folder, specs)


def tools() -> Path:
    wheels, commands = read_pins("tools.txt"), read_pins("tools-go.txt")

    def create(folder: Path) -> None:
        create_venv(folder, wheels)
        for command in commands:
            run("go", "install", command, env=dict(os.environ, GOBIN=str(folder / "bin"), CGO_ENABLED="0"))

    return ensure("tools", wheels + commands, create)


def packaging() -> Path:
    wheels = read_pins("packaging.txt")
    return ensure("packaging", wheels, lambda folder: create_venv(folder, wheels))


def notebook() -> Path:
    wheels = read_pins("notebook.txt")
    return ensure("notebook", wheels, lambda folder: create_venv(folder, wheels))


def cases() -> Path:
    specs, wheels = read_pins("cases-conda.txt"), read_pins("cases-wheels.txt")

    def create(folder: Path) -> None:
        conda_create(folder, specs)
        pip_install(folder, ["--no-deps", *wheels])

    if conda_client() or is_current(cache_root() / "cases", specs + wheels):
        return ensure("cases", specs + wheels, create)
    print("no micromamba, mamba or conda on PATH: using pip, whose other versions can change a case", file=sys.stderr)
    fallback = read_pins("cases-pip.txt") + wheels
    return ensure("cases-pip", fallback, lambda folder: create_venv(folder, fallback))


def profilers() -> Path:
    """Return the cases' environment with other memory profilers on top."""
    base, wheels = cases(), read_pins("profilers.txt")

    def create(folder: Path) -> None:
        run(base / "bin/python", "-m", "venv", folder)
        (libraries,) = base.glob("lib/python3.??/site-packages")
        (folder / libraries.relative_to(base) / "cases.pth").write_text(f"{libraries}\n")
        pip_install(folder, wheels)

    return ensure("profilers", [str(base), *wheels], create)


def nvml() -> Path:
    """Return a folder with NVIDIA's nvml.h, whose licence keeps it out of the repository."""
    specs, wheels = read_pins("nvml-conda.txt"), read_pins("nvml-pip.txt")

    def create(folder: Path) -> None:
        if conda_client():
            conda_create(folder, specs)
        else:
            create_venv(folder, wheels)
        header = next(folder.rglob("nvml.h"), None)
        if not header:
            raise SetupError(f"no nvml.h in {folder}")
        shutil.copy(header, folder)

    return ensure("nvml", specs + wheels, create, "nvml.h")


def cuda() -> Path:
    """Return an environment with PyPI's torch for CUDA, and with NVIDIA's headers but none of its libraries."""
    alone, others, headers = read_pins("cuda.txt"), read_pins("cuda-others.txt"), read_pins("cuda-headers.txt")

    def create(folder: Path) -> None:
        # Compiling every module would take longer than the tests, which import a tenth of them.
        create_venv(folder, ["--no-compile", *others])
        pip_install(folder, ["--no-compile", "--no-deps", *alone])
        pip_install(folder, ["--no-deps", "--target", str(folder / "headers"), *headers])

    return ensure("cuda", alone + others + headers, create)


def services() -> Path:
    """Return a folder with the programs that jobs run in and beside: gunicorn, uvicorn, Apptainer and Prometheus."""
    specs, wheels = read_pins("services-conda.txt"), read_pins("services-pip.txt")

    def create(folder: Path) -> None:
        conda_create(folder, specs)
        pip_install(folder, wheels)

    return ensure("services", specs + wheels, create)


def promtool() -> Path:
    """Return a folder with Debian's promtool, which conda-forge lacks. To install its package would start a server."""

    def create(folder: Path) -> None:
        # It has had a package of its own since Debian 13.
        is_split = subprocess.run(["apt-cache", "show", "promtool"], capture_output=True, check=False).stdout
        folder.mkdir()
        run("env", "-C", folder, "apt-get", "-qq", "download", "promtool" if is_split else "prometheus")
        for package in folder.glob("*.deb"):
            run("dpkg-deb", "--extract", package, folder)
            package.unlink()

    return ensure("promtool", ["debian"], create, "usr/bin/promtool")


def main() -> int:
    environments = {
        "tools": tools, "packaging": packaging, "cases": cases, "profilers": profilers, "nvml": nvml,
        "services": services, "promtool": promtool, "notebook": notebook, "cuda": cuda,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=environments)
    name = parser.parse_args().name
    try:
        print(environments[name]())
    except (SetupError, OSError) as error:
        print(f"create the {name} environment: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
