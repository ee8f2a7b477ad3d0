"""Finds the whymem binary."""

import os
import shutil
import sysconfig
from pathlib import Path


def find_binary() -> str:
    """Prefer the one that was installed with this package, whose folder need not be on PATH."""
    packages = Path(os.path.abspath(__file__)).parents[1]
    folders = [str(packages / "bin")]  # pip install --target
    if packages.name in ("site-packages", "dist-packages"):
        folders.append(str(packages.parent.parent.parent / "bin"))  # beside lib/python3.N/site-packages
    folders += [sysconfig.get_path("scripts"), *os.get_exec_path()]
    found = shutil.which("whymem", path=os.pathsep.join(folders))
    if not found:
        raise FileNotFoundError(
            "the whymem binary is neither beside this Python package nor on PATH; "
            "install a wheel of whymem, which has both, or add the binary's folder to PATH"
        )
    return os.path.abspath(found)
