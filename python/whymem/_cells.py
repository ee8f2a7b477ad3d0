"""Reports each cell to whymem, and tells the user what whymem did meanwhile."""

import ast
import contextlib
import re
import sys
import threading
from typing import Any, Dict, List, Optional

from . import phase
from ._recorder import Recorder

# A hung recorder delays one cell by TIMEOUT seconds. Until it answers again, later cells wait only SHORT_TIMEOUT.
TIMEOUT = 3.0
SHORT_TIMEOUT = 0.05
OUTPUT_NAME = re.compile(r"_\d+")
SHELL_LINE = re.compile(r"^([ \t]*)(?:\w+[ \t]*=[ \t]*)?[%!].*$", re.MULTILINE)


def without_leading_blanks(source: str) -> str:
    """IPython drops those, and numbers the lines that are left."""
    return re.sub(r"\A(?:[ \t]*\r?\n)+", "", source)


def results_of(source: str) -> List[Dict[str, object]]:
    """The variables that the cell sets outside any loop. What they hold is loaded data, not a leak."""
    try:
        statements = ast.parse(SHELL_LINE.sub(r"\1pass", source)).body
    except (SyntaxError, ValueError, RecursionError):
        return []
    results: List[Dict[str, object]] = []
    while statements:
        statement = statements.pop()
        if isinstance(statement, (ast.With, ast.If, ast.Try)):
            statements += statement.body + getattr(statement, "orelse", [])
        elif isinstance(statement, (ast.Assign, ast.AnnAssign)):
            names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            written = {name.id for name in names if isinstance(name.ctx, ast.Store)}
            last = max(getattr(node, "lineno", 0) for node in ast.walk(statement))
            results += [{"name": name, "first": statement.lineno, "last": last} for name in sorted(written)]
    return results


class Cells:
    def __init__(self, shell: Any, recorder: Recorder) -> None:
        self._shell = shell
        self._recorder = recorder
        # Some versions of IPython raise the count before a cell, and some after it.
        self._number: int = shell.execution_count
        self._running: Optional[Any] = None
        self._phase = contextlib.ExitStack()
        self._timeout = TIMEOUT

    def before(self, info: Any) -> None:
        if threading.current_thread() is not threading.main_thread():
            return  # a subshell's cell runs beside the notebook's
        source = without_leading_blanks(info.raw_cell)
        file = self._file_of(info.raw_cell)
        if not info.store_history:
            # This has no number. It is a frontend's own code, or the rest of a cell under %%capture or its like.
            outer = without_leading_blanks(self._running.raw_cell).rstrip() if self._running else ""
            if outer and outer.endswith(source.rstrip()):
                self._tell("name", files={file: outer.count("\n") - source.rstrip().count("\n")})
            return
        self._phase.close()
        self._running = info
        files = {file: 0}
        if re.match(r"%%time\b", source):
            body = source.partition("\n")[2]
            offset = source.count("\n") - without_leading_blanks(body).count("\n")
            files.update({"<timed exec>": offset, "<timed eval>": offset})
        self._tell("begin", number=self._number, source=source, files=files, results=results_of(source))
        self._phase.enter_context(phase(f"In[{self._number}]"))

    def after(self, result: Any) -> None:
        if not self._running or threading.current_thread() is not threading.main_thread():
            return
        if result is None or result.info is self._running:
            self._running, self._number = None, self._shell.execution_count
            self._phase.close()
            self._put_outputs_last()
            self._tell("end")

    def _file_of(self, raw: str) -> str:
        # Before ipykernel 6 the name has the cell's number in it, which whymem reads by itself.
        name_of = getattr(self._shell.compile, "get_code_name", None)
        return str(name_of(raw, raw, self._number)) if name_of else ""

    def _put_outputs_last(self) -> None:
        """A census names the first variable that leads to an object. That should be the user's own, and then _7."""
        names = self._shell.user_ns
        for name in [*filter(OUTPUT_NAME.fullmatch, map(str, list(names))), "_", "__", "___"]:
            with contextlib.suppress(KeyError):
                names[name] = names.pop(name)

    def _tell(self, what: str, **details: object) -> None:
        answer = self._recorder.ask(what, self._timeout, **details)
        self._timeout = TIMEOUT if answer else SHORT_TIMEOUT
        if answer and answer.get("text"):
            print(answer["text"], end="", file=sys.stderr, flush=True)
