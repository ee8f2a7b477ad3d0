"""Gets `pytest --whymem` to run under whymem. If it cannot, the tests run all the same, and the summary says why."""

import os
import subprocess
import sys
from typing import List

import pytest

from whymem._binary import find_binary
from whymem._suite import Suite
from whymem.pytest_plugin import ADDRESS_VARIABLE, CHILD_PLUGIN

PLUGIN = "whymem-suite"
# A census runs only between tests, so it may take longer than one in the middle of a job.
RUN_FLAGS = ("--max-pause=30s",)


def start(config: "pytest.Config") -> None:
    """Replace this process with whymem and the same command, unless that has been done."""
    # Removed for now, so that a pytest which a test starts is not taken for this one.
    address = os.environ.pop(ADDRESS_VARIABLE, None)
    if address is not None:
        config.add_cleanup(lambda: os.environ.update({ADDRESS_VARIABLE: address}))
        if address:
            _record(config, address)
        else:
            _excuse(config, "see whymem's message before the first test")
    elif not _is_the_program(config):
        # xdist's workers come here too, and learn the address later.
        if "PYTEST_XDIST_WORKER" not in os.environ:
            _excuse(config, "pytest was called from a program; run that as: whymem tests -- python PROGRAM")
    else:
        try:
            _restart(config)
        except (OSError, subprocess.SubprocessError) as error:
            _excuse(config, str(error))


def start_late(config: "pytest.Config") -> None:
    plugins, worker = config.pluginmanager, getattr(config, "workerinput", None)
    if plugins.has_plugin(PLUGIN) or plugins.has_plugin(CHILD_PLUGIN):
        return
    if worker is None:
        _excuse(config, "its plugin was loaded too late; install it with pip, or give -p whymem.pytest_plugin")
    elif ADDRESS_VARIABLE in worker:
        _record(config, worker[ADDRESS_VARIABLE])


def _is_the_program(config: "pytest.Config") -> bool:
    """Any other program that calls pytest.main() would do its own work twice."""
    frame, callers = sys._getframe(), []
    while frame.f_back:
        frame = frame.f_back
        callers.append(frame.f_code.co_name.lstrip("_"))
    return "console_main" in callers and callers.count("prepareconfig") == 1 and "wrap_session" not in callers


def _restart(config: "pytest.Config") -> None:
    binary, output = find_binary(), config.known_args_namespace.whymem_output
    if subprocess.run([binary, "tests", "--help"], stdin=subprocess.DEVNULL, capture_output=True).returncode:
        raise OSError(f"{binary} is older than this plugin")
    flags = [*RUN_FLAGS, *([f"--output={output}"] if output else [])]
    sys.stdout.flush()
    sys.stderr.flush()
    os.execv(binary, [binary, "tests", *flags, "--", sys.executable, *_interpreters_arguments()])


def _interpreters_arguments() -> List[str]:
    """sys.argv lacks Python's own options, and sys.orig_argv needs 3.10."""
    with open("/proc/self/cmdline", "rb") as file:
        return [os.fsdecode(word) for word in file.read().split(b"\0")[1:-1]]


def _record(config: "pytest.Config", address: str) -> None:
    suite = Suite(address)
    config.add_cleanup(suite.close)
    config.pluginmanager.register(suite, PLUGIN)


def _excuse(config: "pytest.Config", why: str) -> None:
    config.pluginmanager.register(Excuse(why), PLUGIN)


class Excuse:
    def __init__(self, why: str) -> None:
        self._why = why

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.write_line(f"whymem: the tests ran unrecorded: {self._why}", yellow=True)
