"""Frees IPython's cached outputs and traceback. Its own `%reset out` leaves a second reference to each result."""

import builtins
import gc
import sys
import traceback
from typing import Any, List, Optional, Set

LATEST_OUTPUTS = ("_", "__", "___")


def forget_outputs(shell: Any) -> None:
    outputs = shell.history_manager.output_hist
    shown = {id(output) for output in outputs.values()}
    for names in (shell.user_ns, shell.user_ns_hidden, vars(shell.displayhook), vars(builtins)):
        for number in outputs:
            names.pop(f"_{number}", None)
        # The user may have given these names values of their own.
        names.update({name: "" for name in LATEST_OUTPUTS if name in names and id(names[name]) in shown})
    outputs.clear()
    shell.last_execution_result = None


def forget_traceback_locals() -> None:
    errors: List[Optional[BaseException]] = [getattr(sys, "last_value", None)]
    seen: Set[int] = set()
    while errors:
        error = errors.pop()
        if error is None or id(error) in seen:
            continue
        seen.add(id(error))
        errors += [error.__cause__, error.__context__]
        traceback.clear_frames(error.__traceback__)
        for frame, _ in traceback.walk_tb(error.__traceback__):
            # Until Python 3.13 a frame that was printed has a copy of its locals, which reading renews.
            frame.f_locals  # noqa: B018


def forget(shell: Any) -> None:
    forget_outputs(shell)
    forget_traceback_locals()
    gc.collect()
