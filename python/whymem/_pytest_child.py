"""The pytest under `whymem run`: it runs one test, and hands the reports to its parent."""

import json
import os
import sys
from typing import Generator, List

import pytest
from _pytest.runner import runtestprotocol

from whymem._channel import REPORT, Channel, locate

# The child has its parent's command line, for the suite's own options. These would start workers, wait for a person,
# or write over the parent's files.
OVERRIDES = {
    "numprocesses": 0, "dist": "no", "distload": False, "tx": [], "looponfail": False, "forked": False,
    "usepdb": False, "trace": False, "pyargs": False,
    "lf": False, "stepwise": False, "stepwise_skip": False, "stepwise_reset": False, "cacheclear": False,
    "xmlpath": None, "htmlpath": None, "report_log": None, "json_report": False, "pastebin": None,
    "log_file": os.devnull,
}  # fmt: skip


class Child:
    def __init__(self, config: "pytest.Config", settings: str) -> None:
        given = json.loads(settings)
        self.channel = Channel(*given["channel"])
        self._output: int = given["output"]
        self._test = (given["file"], given["names"])
        os.set_inheritable(self._output, False)
        config.args = [given["file"]]
        # pytest empties this folder before it uses it.
        config.option.basetemp = given["basetemp"]
        for name, value in OVERRIDES.items():
            if hasattr(config.option, name):
                setattr(config.option, name, value)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: List[pytest.Item]) -> Generator[None, None, None]:
        # Found before other plugins select among the tests, which they have done in the parent.
        wanted = [item for item in items if locate(item) == self._test][:1]
        yield
        items[:] = wanted

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        before = os.dup(1), os.dup(2)
        _redirect(self._output, self._output)
        try:
            reports = runtestprotocol(item, log=False, nextitem=None)
        finally:
            _redirect(*before)
        for report in reports:
            report.user_properties = [(name, _plain(value)) for name, value in report.user_properties]
            data = item.config.hook.pytest_report_to_serializable(config=item.config, report=report)
            self.channel.send((REPORT, data))
        return True


def _plain(value: object) -> object:
    return value if type(value) in (str, int, float, bool) else str(value)


def _redirect(stdout: int, stderr: int) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
