"""A threaded JSON server with a catalogue of 300,000 objects. With --leak, it keeps every reply."""
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CATALOGUE = [{"id": number, "tags": [str(number), "tag"]} for number in range(150_000)]
kept = []


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        first = int(self.path[1:]) * 400 % 100_000
        reply = json.dumps(CATALOGUE[first : first + 400]).encode()
        if "--leak" in sys.argv:
            kept.append(reply * 4)
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print("port", server.server_port, flush=True)
sys.stdin.read()
