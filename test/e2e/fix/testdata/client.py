"""Sends service.py as many requests as its first argument says, 20 ms apart, and holds as many MiB as its second."""
import socket
import sys
import time
from pathlib import Path


def main(requests: int, mib: int = 0) -> None:
    ballast = b"b" * (mib << 20)
    for _ in range(requests):
        with socket.create_connection(("127.0.0.1", int(Path("port").read_text()))) as connection:
            reply = connection.makefile().read()
        if reply != "ok":
            sys.exit(f"the reply was {reply!r}")
        time.sleep(0.02)
    print("sent", requests, "requests while holding", len(ballast))


main(*map(int, sys.argv[1:]))
