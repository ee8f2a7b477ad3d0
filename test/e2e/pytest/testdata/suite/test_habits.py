"""What suites do that a plugin could get in the way of. Each has the same outcome with and without --whymem."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from unittest import mock

import pytest


@pytest.fixture(scope="class")
def without_the_standard_library():
    patches = [(time, "monotonic"), (json, "dumps"), (json, "loads"), (socket, "socket")]
    with pytest.MonkeyPatch.context() as patch:
        for module, name in patches:
            patch.setattr(module, name, mock.Mock(side_effect=AssertionError(name)))
        yield


@pytest.mark.usefixtures("without_the_standard_library")
class TestPatched:
    @pytest.mark.parametrize("number", range(2))
    def test_patched(self, number):
        assert not json.dumps.called


@pytest.fixture(scope="module")
def broken():
    raise RuntimeError("in the setup")


@pytest.fixture(scope="module")
def breaks():
    yield
    raise RuntimeError("in the teardown")


def test_broken(broken):
    pass


def test_prints_and_fails(breaks):
    print("said on stdout")
    os.write(2, b"said on stderr\n")
    pytest.fail("as it should")


def test_captures(capfd):
    subprocess.run([sys.executable, "-c", "print('child')"], check=True)
    assert capfd.readouterr() == ("child\n", "")


def test_skips():
    pytest.skip("not today")


def test_has_pythons_own_options():
    assert sys.flags.bytes_warning


def test_forks():
    if os.fork() == 0:
        os._exit(7)
    assert os.WEXITSTATUS(os.wait()[1]) == 7
    with pytest.raises(ChildProcessError):
        os.wait()


FILES = []


def test_takes_over_every_socket_and_log(tmp_path):
    FILES.append(tmp_path / "own")
    with open(FILES[0], "wb") as file:
        for name in os.listdir("/proc/self/fd"):
            if int(name) > 2 and re.search("socket:|whymem-tests", os.path.realpath(f"/proc/self/fd/{name}")):
                os.dup2(file.fileno(), int(name))


@pytest.mark.parametrize("number", range(2))
def test_nothing_was_written_there(number):
    assert FILES[0].read_bytes() == b""
