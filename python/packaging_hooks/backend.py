"""hatchling, plus a Go toolchain where the machine has none. Its hooks cannot ask for one on Python 3.7."""

from typing import Any, Dict, List, Optional

import toolchain
from hatchling import build
from hatchling.build import build_editable, build_sdist, build_wheel

__all__ = ["build_editable", "build_sdist", "build_wheel"]


def get_requires_for_build_wheel(config_settings: Optional[Dict[str, Any]] = None) -> List[str]:
    return [*build.get_requires_for_build_wheel(config_settings), *toolchain.requirements()]


def get_requires_for_build_editable(config_settings: Optional[Dict[str, Any]] = None) -> List[str]:
    return [*build.get_requires_for_build_editable(config_settings), *toolchain.requirements()]
