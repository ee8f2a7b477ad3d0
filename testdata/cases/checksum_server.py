"""Serve the checksums of stored objects, and exercise the server with bursts of clients."""
import socket
import socketserver
import threading
import time
import zlib

BURSTS = [6, 12, 4, 10, 12, 5, 9, 12, 3, 11, 7, 12, 6, 10]


def fetch(key):
    return key.ljust(16) * 400_000


class Checksum(socketserver.StreamRequestHandler):
    def handle(self):
        blob = fetch(self.rfile.readline().strip())
        time.sleep(0.3)
        self.wfile.write(b"%d\n" % zlib.crc32(blob[:65536]))


class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 32


def ask(address, count):
    connections = [socket.create_connection(address) for _ in range(count)]
    for n, connection in enumerate(connections):
        connection.sendall(b"object-%d\n" % n)
    for connection in connections:
        with connection:
            connection.recv(64)


def main():
    with Server(("127.0.0.1", 0), Checksum) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(f"serving {len(BURSTS)} bursts")
        for count in BURSTS:
            ask(server.server_address, count)
            time.sleep(0.27)
        print(f"served {sum(BURSTS)} requests")
        server.shutdown()


if __name__ == "__main__":
    main()
