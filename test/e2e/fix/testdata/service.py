"""A service on loopback that behaves as its arguments say. Each run takes the same port, from the file "port"."""
import gc
import os
import socket
import sys
import time
from pathlib import Path

MIB = 1 << 20


class Request:
    def __init__(self) -> None:
        self.body = b"x" * (2 * MIB)
        self.itself = self


def listen(is_reusable: bool) -> socket.socket:
    listener, port = socket.socket(), Path("port")
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, is_reusable)
    listener.bind(("127.0.0.1", int(port.read_text()) if port.exists() else 0))
    listener.listen()
    Path("port.new").write_text(str(listener.getsockname()[1]))
    Path("port.new").replace(port)
    return listener


def main(habits: "list[str]") -> None:
    gc.set_threshold(1_000_000)  # as in a job that makes few objects, and large ones
    while "late" in habits and not Path("begun").exists():
        time.sleep(0.02)
    listener = listen("no-reuse" not in habits)
    refusals = 2 if "warming" in habits else 0
    while True:
        connection, _ = listener.accept()
        if "crash" in habits:
            print("the model is gone", flush=True)
            os._exit(3)
        if "cycles" in habits:
            Request()
        connection.sendall(b"not yet" if refusals > 0 else b"ok")
        connection.close()
        refusals -= 1


main(sys.argv[1:])
