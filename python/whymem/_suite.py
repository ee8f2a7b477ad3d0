"""Tells whymem when each test and each shared fixture begins, and shows its report. internal/app/tests answers."""

from resource import RUSAGE_SELF, getrusage
from sys import getallocatedblocks
from time import monotonic
from typing import Any, Dict, Generator, Optional

import pytest

from whymem._recorder import Recorder, dial, wake_probe
from whymem._suite_log import Log
from whymem.pytest_plugin import ADDRESS_VARIABLE

# A recorder that hangs delays one test by this many seconds, and is not asked again.
TIMEOUT = 10.0
REPORT_TIMEOUT = 60.0
# Counting a million objects takes 0.1 ms. So many seconds between two counts, for each million, keep that to 1%.
COUNT_GAP = 0.01
# A test is only logged until so many seconds, touched pages or tests have passed since whymem was last asked. Asking
# takes up to 1 ms, and ends the window in which it finds one peak. The pages are half of the smallest that it reports.
MAX_UNASKED_SECONDS, MAX_UNASKED_PAGES, MAX_UNASKED_TESTS = 0.1, 1024, 1000
PAGE_KIB = 4


def _touched_pages() -> int:
    """Huge pages take few faults, so a new highest level counts too."""
    usage = getrusage(RUSAGE_SELF)
    return usage.ru_minflt + usage.ru_maxrss // PAGE_KIB


class Suite:
    def __init__(self, address: str) -> None:
        self._address = address
        self._trouble = "the recorder does not answer"
        self._has_tests = self._is_elsewhere = False
        self._counted_at = self._objects = 0.0
        self._log: Optional[Log] = None
        self._asked_at, self._pages, self._unasked_tests, self._fixtures = 0.0, 0, 0, 0
        self._recorder = self._dial()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[ADDRESS_VARIABLE] = self._address

    # Outermost, so that a census counts toward no test's timeout.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: Optional[pytest.Item]) -> Generator[None, Any, None]:
        if not self._has_tests:
            place = (self._ask("log", TIMEOUT) or {}).get("log")
            self._log = Log(**place) if place else None
        ends_scope = self._fixtures > 0 and (nextitem is None or nextitem.parent is not item.parent)
        entry = {"test": item.nodeid, "was_elsewhere": self._is_elsewhere}
        if not ends_scope and not self._is_due() and self._log and self._log.append(entry):
            self._unasked_tests += 1
        else:
            self._tell("test", ends_scope=ends_scope, is_last=nextitem is None, **entry)
        self._has_tests = self._is_elsewhere = True
        yield

    # A plugin that runs each test in a fork calls this there.
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        self._is_elsewhere = False
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        if fixturedef.scope == "function":
            yield
            return
        fixture = {"name": fixturedef.argname, "scope": fixturedef.scope}
        # Finalizers run last to first, so these two enclose the fixture's own teardown.
        fixturedef.addfinalizer(lambda: self._end_fixture(fixture))
        self._fixtures += 1
        self._tell("begin-fixture", fixture=fixture)
        yield
        fixture["type"] = type((getattr(fixturedef, "cached_result", None) or [None])[0]).__name__
        self._tell("end-fixture", fixture=fixture, is_set_up=True)
        fixturedef.addfinalizer(lambda: self._tell("begin-fixture", fixture=fixture))

    # After pytest's own, which tears down what an early stop has left; and before xdist's worker says that it is done.
    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        if self._has_tests:
            self._tell("finish", was_elsewhere=self._is_elsewhere)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any, config: "pytest.Config") -> None:
        if hasattr(config, "workerinput") or config.option.collectonly:
            return
        answer = self._ask("report", REPORT_TIMEOUT, color=terminalreporter.hasmarkup)
        terminalreporter.write_sep("=", "whymem")
        terminalreporter.write_line(answer["text"].rstrip() if answer else f"no report: {self._trouble}")

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()
        if self._log:
            self._log.close()
        self._recorder = self._log = None

    def _end_fixture(self, fixture: Dict[str, str]) -> None:
        self._fixtures -= 1
        self._tell("end-fixture", fixture=fixture)

    def _is_due(self) -> bool:
        return (
            not self._has_tests
            or abs(monotonic() - self._asked_at) >= MAX_UNASKED_SECONDS  # a test may have moved the clock either way
            or _touched_pages() - self._pages >= MAX_UNASKED_PAGES
            or self._unasked_tests >= MAX_UNASKED_TESTS
        )

    def _dial(self) -> Optional[Recorder]:
        try:
            return dial(self._address)
        except OSError as error:  # as in a worker on another machine
            self._trouble = f"cannot reach the recorder: {error}"
            return None

    def _tell(self, what: str, **details: object) -> None:
        if not self._recorder:
            return
        if what == "finish" or abs(monotonic() - self._counted_at) >= COUNT_GAP * (1 + self._objects / 1e6):
            details["objects"] = self._objects = getallocatedblocks()
            self._counted_at = monotonic()
        answer = self._ask(what, TIMEOUT, **details)
        while answer and answer.get("waits"):
            wake_probe()
            answer = self._ask("waits", TIMEOUT)
        self._asked_at, self._pages, self._unasked_tests = monotonic(), _touched_pages(), 0

    def _ask(self, what: str, timeout: float, **details: object) -> Optional[Dict[str, Any]]:
        answer = self._recorder and self._recorder.ask(what, timeout, **details)
        if not answer and self._recorder and not self._recorder.is_open():  # a test has closed it
            self._recorder = self._dial()
            answer = self._recorder and self._recorder.ask(what, timeout, **details)
        if answer and "error" not in answer:
            return answer
        if answer:
            self._trouble = answer["error"]
        self.close()
        return None
