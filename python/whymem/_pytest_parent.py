"""The pytest that the user started: it has a child run the test, judges the child's calls, and reports for it."""

import contextlib
import json
import os
import select
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Dict, Generator, List

import pytest

from whymem._binary import find_binary
from whymem._channel import BEGIN, JUDGE, Channel, Verdict, locate
from whymem.pytest_plugin import SETTINGS_VARIABLE

# With the parent's sys.path, which depends on how that was started.
START_PYTEST = "import json, sys; sys.path[:] = json.loads(sys.argv.pop(1)); import pytest; sys.exit(pytest.main())"
# A test can wait for a heap census, which on a busy machine would give up within the usual pause.
RUN_FLAGS = ("--quiet", "--max-pause=30s", "--dense")
# Thousands of calls can print without end, and the last lines matter most.
KEPT_OUTPUT_BYTES = 4 << 10
POLL_SECONDS = 0.1
STOP_TIMEOUT_SECONDS = 5


class Tail(threading.Thread):
    """Keeps the end of what is written to a pipe. A file would be growth, where the temporary folder is in memory."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._reading, self.writing = os.pipe()
        self._kept = b""
        self._deadline = float("inf")
        self.start()

    def run(self) -> None:
        # A daemon that the test left behind can keep the pipe open for ever.
        while time.monotonic() < self._deadline:
            if select.select([self._reading], [], [], POLL_SECONDS)[0]:
                chunk = os.read(self._reading, 1 << 16)
                if not chunk:
                    break
                self._kept = (self._kept + chunk)[-KEPT_OUTPUT_BYTES:]
        os.close(self._reading)

    def finish(self) -> str:
        os.close(self.writing)
        self._deadline = time.monotonic() + POLL_SECONDS
        self.join()
        text = self._kept.decode("utf-8", "replace")
        return text if len(self._kept) < KEPT_OUTPUT_BYTES else "[...]\n" + text.partition("\n")[2]


class ChildRun:
    """One test in a child pytest."""

    def __init__(self, item: pytest.Item, binary: str) -> None:
        self.item, self.binary = item, binary
        # Among pytest's temporary folders, of which it keeps the last few runs'.
        factory = getattr(item.config, "_tmp_path_factory", None)
        self.folder = Path(factory.mktemp("whymem") if factory else tempfile.mkdtemp(prefix="whymem-"))
        self.recording = self.folder / "test.wm"
        self.reports: List[Any] = []
        self.status, self.was_judged = 0, False
        self.pytest_output = self.test_output = ""

    def run(self) -> None:
        config = self.item.config
        (from_child, to_parent), (from_parent, to_child) = os.pipe(), os.pipe()
        channel, pytest_output, test_output = Channel(from_child, to_child), Tail(), Tail()
        file, names = locate(self.item)
        settings = {
            "channel": [from_parent, to_parent], "output": test_output.writing,
            "file": file, "names": names, "basetemp": str(self.folder / "tmp"),
        }  # fmt: skip
        try:
            process = subprocess.Popen(
                [self.binary, "run", *RUN_FLAGS, "--output", str(self.recording), "--", *_pytest_command(config)],
                cwd=str(config.invocation_params.dir),
                env={**os.environ, SETTINGS_VARIABLE: json.dumps(settings)},
                stdin=subprocess.DEVNULL,
                stdout=pytest_output.writing,
                stderr=subprocess.STDOUT,
                pass_fds=[from_parent, to_parent, test_output.writing],
            )
            try:
                self._serve(process, channel)
            finally:
                self.status = _stop(process)
        finally:
            channel.close()
            os.close(from_parent)
            os.close(to_parent)
            self.pytest_output, self.test_output = pytest_output.finish(), test_output.finish()

    def _serve(self, process: "subprocess.Popen[bytes]", channel: Channel) -> None:
        config, began = self.item.config, 0
        # The times are taken here, since a test may have frozen its own clock.
        while process.poll() is None or channel.has_message():
            if not channel.has_message(POLL_SECONDS):
                continue
            kind, value = channel.receive()
            if kind == BEGIN:
                began = time.time_ns()
                channel.send(None)
            elif kind == JUDGE:
                self.was_judged = True
                channel.send(self._judge(began, time.time_ns(), value))
            else:
                self.reports.append(config.hook.pytest_report_from_serializable(config=config, data=value))

    def _judge(self, began: int, ended: int, calls: int) -> Verdict:
        command = [self.binary, "judge-calls", f"--from={began}", f"--to={ended}", f"--count={calls}"]
        result = subprocess.run([*command, str(self.recording)], capture_output=True, encoding="utf-8", check=False)
        if result.returncode:
            return Verdict("error", 0, result.stderr.strip(), calls)
        answer = json.loads(result.stdout)
        return Verdict(answer["drift"], answer["bytes"], answer["text"].rstrip(), calls, answer["is_guess"])


def _pytest_command(config: "pytest.Config") -> List[str]:
    # Captured output and coverage data would both pile up with the calls.
    ours = ["--capture=no", *(["--no-cov"] if hasattr(config.option, "no_cov") else [])]
    arguments = [str(argument) for argument in config.invocation_params.args]
    end = arguments.index("--") if "--" in arguments else len(arguments)
    path = json.dumps([str(folder) for folder in sys.path])
    return [sys.executable, "-c", START_PYTEST, path, *arguments[:end], *ours, *arguments[end:]]


def _stop(process: "subprocess.Popen[bytes]") -> int:
    process.terminate()  # whymem passes it on; one that has ended is left alone
    with contextlib.suppress(subprocess.TimeoutExpired):
        return process.wait(STOP_TIMEOUT_SECONDS)
    process.kill()
    return process.wait()


class Delegate:
    """Leaves these tests in pytest's usual protocol, but with no fixtures, and with a child's run as their body."""

    def __init__(self, items: List[pytest.Item]) -> None:
        self._outcomes: Dict[pytest.Item, Any] = {}
        for item in items:
            vars(item).update(setup=lambda: None, teardown=lambda: None, runtest=lambda item=item: self._run(item))

    def _run(self, item: pytest.Item) -> None:
        try:
            binary = find_binary()
        except FileNotFoundError as error:
            raise pytest.fail.Exception(f"whymem cannot judge this test: {error}", pytrace=False) from None
        child = ChildRun(item, binary)
        try:
            child.run()
        finally:
            print(child.test_output, end="")
        self._take_outcome(item, child)

    def _take_outcome(self, item: pytest.Item, child: ChildRun) -> None:
        reports = child.reports
        if not reports or reports[-1].when != "teardown":
            if child.status == pytest.ExitCode.NO_TESTS_COLLECTED:
                why = "did not find it; does its name change from run to run?"
            else:
                status = child.status
                why = f"ended with {f'signal {-status}' if status < 0 else f'status {status}'} before the test did"
            message = f"whymem cannot judge this test: the pytest that it started {why}\n\n{child.pytest_output}"
            pytest.fail(message.rstrip(), pytrace=False)
        # The first failure, or else the call, or else the setup that skipped it.
        outcome = next((report for report in reports if report.failed), reports[-2])
        item.user_properties[:] = reports[-1].user_properties
        outcome.sections = [section for section in reports[-1].sections if section[1]]
        if outcome.failed and child.was_judged:
            command = f"whymem report --full {shlex.quote(str(child.recording))}"
            outcome.sections.append(("whymem", f"the whole test's recording: {command}"))
        self._outcomes[item] = outcome

    # Outermost, so that no plugin changes the outcome: the child has applied xfail already.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        theirs = self._outcomes.pop(item, None)
        if theirs is None:
            return
        report.outcome, report.longrepr = theirs.outcome, theirs.longrepr
        if theirs.skipped and isinstance(theirs.longrepr, list):
            report.longrepr = tuple(theirs.longrepr)
        report.sections = [*report.sections, *theirs.sections]
        vars(report).pop("wasxfail", None)
        if hasattr(theirs, "wasxfail"):
            report.wasxfail = theirs.wasxfail
