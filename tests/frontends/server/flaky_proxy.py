"""Passes connections on to a loopback URL, and cuts each once it has carried 300 kB."""

import select
import socket
import socketserver
import sys


class Flaky(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", int(sys.argv[1].split(":")[2]))) as server:
            left = 300_000
            while left > 0:
                ready = select.select([server, self.request], [], [])[0][0]
                data = ready.recv(left)
                if not data:
                    return
                (self.request if ready is server else server).sendall(data)
                left -= len(data)
            print("cut", file=sys.stderr, flush=True)


with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Flaky) as proxy:
    print(f"http://127.0.0.1:{proxy.server_address[1]}", flush=True)
    proxy.serve_forever()
