"""Serve usage reports over HTTP, and exercise the server with a few clients."""
import http.client
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CLIENTS, REQUESTS = 3, 110


def render(account):
    return f"{account:>12},1024,2048,ok\n".encode() * 30_000


class Portal(BaseHTTPRequestHandler):
    def do_GET(self):
        token = self.headers.get("Cookie") or uuid.uuid4().hex
        visit = self.server.visits.setdefault(token, {})
        if self.path not in visit:
            visit[self.path] = render(self.path)
        body = visit[self.path][:2000]
        self.send_response(200)
        self.send_header("Set-Cookie", token)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def browse(port, account):
    for _ in range(REQUESTS):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", f"/acct/{account}")
        connection.getresponse().read()
        connection.close()
        time.sleep(0.075)


def main():
    with ThreadingHTTPServer(("127.0.0.1", 0), Portal) as server:
        server.visits = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        clients = [threading.Thread(target=browse, args=(server.server_port, n)) for n in range(CLIENTS)]
        print(f"serving {CLIENTS} clients")
        for client in clients:
            client.start()
        for client in clients:
            client.join()
        print(f"served {CLIENTS * REQUESTS} requests")
        server.shutdown()


if __name__ == "__main__":
    main()
