"""Runs a command against a server whose tree stream holds the entries in argv[1].

Each is TYPE:PATH:TARGET, where the type is 0 for a file, 1 for a directory and 2 for a symlink.
"""
import http.server
import os
import struct
import subprocess
import sys
import threading


def text(value):
    return struct.pack("<I", len(value)) + value


def frame(kind, payload=b""):
    return bytes([1, kind]) + text(payload)


def entry(words):
    kind, path, target = words.encode().split(b":")
    fields = text(path) + struct.pack("<BQH", int(kind), 0, 0o6755) + text(b"") * 2 + bytes(8)
    content = frame(1, b"evil") + frame(2) if kind == b"0" else b""
    return frame(6, fields + text(target)) + content


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = b'{"path": "/d", "type": "directory"}'
        if "/files/tree" in self.path:
            body = b"".join(map(entry, sys.argv[1].split())) + frame(4, bytes(8))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
os.environ.update(HUTCH_URL=f"http://127.0.0.1:{server.server_port}", HUTCH_API_KEY="key")
sys.exit(subprocess.call(sys.argv[2:]))
