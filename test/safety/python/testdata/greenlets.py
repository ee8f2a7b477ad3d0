"""A gevent server on loopback, whose clients switch in the middle of deep stacks. Or greenlets that pile up."""

from gevent import monkey

monkey.patch_all()

import socket  # noqa: E402
import sys  # noqa: E402

import gevent  # noqa: E402
import pace  # noqa: E402
from gevent.event import Event  # noqa: E402
from gevent.server import StreamServer  # noqa: E402


def echo(connection, _):
    pace.allocate()
    connection.sendall(connection.recv(100))


def ask(number, depth):
    if depth:
        return sum(map(ask, [number], [depth - 1]))  # through C, so that a switch has a stack to copy
    with socket.create_connection(server.address) as connection:
        pace.allocate()
        connection.sendall(b"%d" % number)
        return int(connection.recv(100))


def wait_deeply(event, depth):
    return wait_deeply(event, depth - 1) if depth else event.wait()


def handle(event, depth):
    request = b"x" * pace.PIECE  # waits
    wait_deeply(event, depth)
    return len(request)


if sys.argv[1] == "serve":
    server = StreamServer(("127.0.0.1", 0), echo)
    server.start()
    for _ in pace.turns():
        clients = [gevent.spawn(ask, number, number) for number in range(20)]
        gevent.get_hub().threadpool.apply(pace.allocate)
        assert [client.get() for client in clients] == list(range(20))
    print("served")
else:
    never, waiting = Event(), []
    for step in pace.growth():
        waiting.append(gevent.spawn(handle, never, 300 * (step % 2)))
    never.set()
    print(sum(each.get() for each in waiting))
