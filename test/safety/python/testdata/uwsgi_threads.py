"""Keeps all of the worker's threads busy in uwsgi_threads_app.py, which numbers its answers."""

from concurrent.futures import ThreadPoolExecutor

import pace
import uwsgi_server

CLIENTS = 4

with uwsgi_server.serving("uwsgi_threads_app.py"), ThreadPoolExecutor(CLIENTS) as pool:
    for turn in pace.turns():
        asked = [pool.submit(uwsgi_server.ask) for _ in range(CLIENTS)]
        numbers = sorted(int(each.result()) for each in asked)
        assert numbers == list(range(turn * CLIENTS, (turn + 1) * CLIENTS)), (turn, numbers)
print("served")
