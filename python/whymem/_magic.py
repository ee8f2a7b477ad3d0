"""The IPython extension: %whymem."""

import shlex
import sys
import time
from typing import Any

from . import _ipython_caches, _recorder
from ._cells import TIMEOUT, Cells

CENSUS_TIMEOUT = 3.0
REPORT_TIMEOUT = 60.0

NOT_RECORDED = """\
This kernel does not run under whymem, which has to see memory from the start to say where it came from. Run

    !whymem kernel install --python {python}

then reload the page, and choose the kernel with "whymem" in its name."""


def take_census(recorder: _recorder.Recorder) -> None:
    answer = recorder.ask("census", TIMEOUT)
    deadline = time.monotonic() + CENSUS_TIMEOUT
    while answer and answer.get("waits") and time.monotonic() < deadline:
        _recorder.wake_probe()
        answer = recorder.ask("waits", TIMEOUT)


def whymem(line: str) -> None:
    """Show what holds this kernel's memory now, which cells it came from, and whether any of it is a leak.

    %whymem         the verdict and the chart
    %whymem --full  with every site, holder and stack
    %whymem --free  first let go of Out, _ and the locals of the last traceback
    """
    from IPython import get_ipython
    from IPython.core.error import UsageError
    from IPython.display import display

    options = set(line.split())
    if options - {"--full", "--free"}:
        raise UsageError(f"%whymem takes --full and --free, and not: {line.strip()}")
    if "--free" in options:
        _ipython_caches.forget(get_ipython())
    recorder = _recorder.current
    if not recorder:
        print(NOT_RECORDED.format(python=shlex.quote(sys.executable)))
        return
    take_census(recorder)
    answer = recorder.ask("report", REPORT_TIMEOUT, full="--full" in options)
    if not answer or answer.get("error"):
        reason = answer["error"] if answer else "the recorder does not answer; see the Jupyter server's log"
        print(f"whymem: no verdict: {reason}", file=sys.stderr)
        return
    display({"text/plain": answer["text"], "text/html": answer["html"]}, raw=True)


def load(shell: Any) -> None:
    is_loaded = shell.find_line_magic("whymem") is whymem  # as on %reload_ext
    shell.register_magic_function(whymem, "line")
    if _recorder.current and not is_loaded:
        cells = Cells(shell, _recorder.current)
        shell.events.register("pre_run_cell", cells.before)
        shell.events.register("post_run_cell", cells.after)
