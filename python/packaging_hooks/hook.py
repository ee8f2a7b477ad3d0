"""Puts the binary into the wheel as a script, so that no Python starts before it and it serves every Python."""

import runpy
import tempfile
from pathlib import Path
from typing import Any, Dict

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The binary is static. glibc 2.17 is the probe's floor, and pip before 20.3 knows it only as manylinux2014.
PLATFORMS = ("manylinux2014", "manylinux_2_17", "musllinux_1_1")


class BinaryHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: Dict[str, Any]) -> None:
        # hatchling loads this file by its path, so its neighbour cannot be imported.
        toolchain = runpy.run_path(str(Path(self.root, "python/packaging_hooks/toolchain.py")))
        self.scratch = tempfile.TemporaryDirectory(prefix="whymem-build-")
        binary = Path(self.scratch.name, "whymem")
        toolchain["build"](binary)
        machine = toolchain["machine"]()
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + ".".join(f"{platform}_{machine}" for platform in PLATFORMS)
        # shared_scripts would do the same, but the hatchling of Python 3.7 lacks it.
        build_data["force_include"][str(binary)] = f"whymem-{self.metadata.version}.data/scripts/whymem"
        notices = "THIRD_PARTY_NOTICES.md"
        build_data["extra_metadata"][str(Path(self.root, notices))] = notices

    def finalize(self, version: str, build_data: Dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
