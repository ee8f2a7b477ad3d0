"""Marks for whymem: with them, growth is given per step and per phase. Without whymem they do nothing."""

import contextlib
import sys
from typing import Iterator, List, Optional

__all__ = ["phase", "step"]

_open_phases: List[List[bytes]] = []


def _mark(name: Optional[bytes]) -> None:
    # The agent puts this here when the process runs under whymem.
    mark = getattr(sys, "_whymem_mark", None)
    if mark is not None:
        mark(name)


def step() -> None:
    """Count one step of the job: a batch, a request, a file."""
    _mark(None)


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    """Charge what the process allocates meanwhile, in any thread, to this name. The innermost phase counts."""
    # Threads and tasks can end their phases in any order, so each is found again by identity.
    entry = [str(name).encode("utf-8", "replace")]
    _open_phases.append(entry)
    _mark(entry[0])
    try:
        yield
    finally:
        _open_phases[:] = [other for other in _open_phases if other is not entry]
        innermost = _open_phases[-1:]
        _mark(innermost[0][0] if innermost else b"")


def load_ipython_extension(shell: object) -> None:
    """Add %whymem. IPython calls this on `%load_ext whymem`, and whymem's own kernel does so as it starts."""
    from ._magic import load

    load(shell)
