"""Sends 250 requests to uwsgi_app.py, one at a time. A worker that died loses a request and counts from 1 again."""

import time

import uwsgi_server

with uwsgi_server.serving("uwsgi_app.py"):
    for count in range(1, 251):
        answer = uwsgi_server.ask()
        assert answer == b"%d" % count, (count, answer)
        time.sleep(0.02)
print(answer)
