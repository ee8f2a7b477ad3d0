"""A leaking WSGI app that starts a thread at import. uwsgi_drive.py runs it."""

import json
import threading
import time


def heartbeat():  # as a metrics or error-reporting client starts at import
    while True:
        time.sleep(0.5)


threading.Thread(target=heartbeat, daemon=True).start()
kept = []


def application(env, start):
    kept.append(b"x" * (1 << 20))
    json.loads(json.dumps({"a": [{"b": [{"c": sorted(env, key=lambda k: k.lower())}]}]}))
    start("200 OK", [("Content-Type", "text/plain")])
    return [b"%d" % len(kept)]
