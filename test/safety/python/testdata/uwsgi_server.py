"""Runs pyuwsgi on a unix socket, with a master and one worker of four threads.

uWSGI forks the worker without telling Python, so the states of the master's threads remain in it.
"""

import contextlib
import pathlib
import socket
import subprocess
import sys
import time

ADDRESS, LOG = "uwsgi.socket", pathlib.Path("uwsgi.log")


def ask():
    with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as reply:
        client.settimeout(30)
        client.connect(ADDRESS)
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return reply.read().split(b"\n")[-1]


@contextlib.contextmanager
def serving(app):
    options = ["--master", "--processes", "1", "--threads", "4", "--die-on-term", "--disable-logging", "--need-app"]
    options += ["--worker-reload-mercy", "10"]  # so that the log of a hung worker is shown before the test gives up
    options += ["--http-socket", ADDRESS, "--wsgi-file", pathlib.Path(__file__).with_name(app)]
    with LOG.open("w") as log:
        program = pathlib.Path(sys.executable).with_name("pyuwsgi")
        server = subprocess.Popen([program, *options], stdout=log, stderr=log)
    try:
        try:
            while "spawned uWSGI worker 1" not in LOG.read_text() and server.poll() is None:
                time.sleep(0.02)
            yield
        finally:
            server.terminate()
            server.wait()
    except BaseException:
        print(LOG.read_text(), file=sys.stderr)
        raise
