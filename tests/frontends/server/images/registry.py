#!/usr/bin/python3
"""Usage: registry.py DIRECTORY

Serves the images of Debian's docker-registry on loopback, and lists in DIRECTORY/ports:

  1. a front that logs each request in DIRECTORY/log and misbehaves as DIRECTORY/fault says
  2. a second front, to which the first may redirect, and which logs in DIRECTORY/other-log
  3. a docker-registry with the same images that wants the login ann:secret
  4. a docker-registry with the same images that speaks TLS

The images `one`, `two` and `library/one` share their lowest layer. `app` has a USER.
"""
import fcntl
import gzip
import hashlib
import http.client
import http.server
import io
import json
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

DOCKER = "application/vnd.docker."
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
directory = Path(sys.argv[1])


def registry_program() -> Path:
    """Unpacks the package into a cache, since installing it would start a service."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hutch"
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "registry.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "registry").exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                subprocess.run(
                    "apt-get -qq -o APT::Sandbox::User=root download docker-registry >&2"
                    " && dpkg -x ./*.deb files && mv files ../registry",
                    shell=True, cwd=work, check=True)
    return cache / "registry/usr/bin/docker-registry"


def start_registry(name: str, more: str = "", tls: str = "") -> int:
    config, log = directory / f"{name}.yml", directory / f"{name}.log"
    config.write_text(f"version: 0.1\nhttp: {{addr: '127.0.0.1:0'{tls}}}\n{more}\n"
                      f"storage: {{filesystem: {{rootdirectory: '{directory}/storage'}}}}\n")
    with open(log, "w") as output:
        server = subprocess.Popen([registry_program(), "serve", config], stdout=output,
                                  stderr=output)
    while not (found := re.search(r'listening on 127.0.0.1:(\d+)', log.read_text())):
        assert server.poll() is None, log.read_text()
        time.sleep(0.01)
    return int(found[1])


def ask(method: str, path: str, body: bytes = b"", headers: Any = None) -> Any:
    connection = http.client.HTTPConnection("127.0.0.1", backend)
    connection.request(method, path, body, headers or {})
    return connection.getresponse()


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def layer(files: dict[str, bytes]) -> bytes:
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def put_blob(name: str, kind: str, data: bytes) -> Any:
    place = ask("POST", f"/v2/{name}/blobs/uploads/").getheader("Location")
    assert ask("PUT", f"{place[place.index('/v2/'):]}&digest={digest(data)}", data).status == 201
    return {"mediaType": DOCKER + kind, "digest": digest(data), "size": len(data)}


def put_manifest(name: str, tag: str, kind: str, fields: Any) -> Any:
    data = json.dumps({"schemaVersion": 2, "mediaType": DOCKER + kind, **fields}).encode()
    reply = ask("PUT", f"/v2/{name}/manifests/{tag}", data, {"Content-Type": DOCKER + kind})
    assert reply.status == 201, reply.read()
    return {"mediaType": DOCKER + kind, "digest": digest(data), "size": len(data)}


def put_image(name: str, user: str = "", architecture: str = ARCHITECTURE) -> None:
    layers = [base, layer({"name": name.encode() + b"\n"})]
    system = {"os": "linux", "architecture": architecture}
    config: Any = {
        **system, "config": {"Env": ["FROM_IMAGE=yes"], "User": user},
        "rootfs": {"type": "layers", "diff_ids": [digest(tar) for tar in layers]}}
    image = put_manifest(name, "single", "distribution.manifest.v2+json", {
        "config": put_blob(name, "container.image.v1+json", json.dumps(config).encode()),
        "layers": [put_blob(name, "image.rootfs.diff.tar.gzip", gzip.compress(tar, 1, mtime=0))
                   for tar in layers]})
    index = put_manifest(name, "latest", "distribution.manifest.list.v2+json",
                         {"manifests": [{**image, "platform": system}]})
    (directory / (name.replace("/", "-") + ".digest")).write_text(index["digest"])


class Front(http.server.BaseHTTPRequestHandler):
    def reply(self, status: int, headers: Any, body: bytes = b"", size: int = 0) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": size or len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def handle(self) -> None:
        # skopeo tries TLS first.
        if self.connection.recv(1, socket.MSG_PEEK) == b"G":
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        first = self.server is fronts[0]
        fault = read_fault() if first else ""
        is_base = self.path.endswith(base_digest)
        with open(directory / ("log" if first else "other-log"), "a") as log:
            print("base" if is_base else self.path, self.headers["Authorization"], file=log)
        other = f"http://127.0.0.1:{fronts[1].server_port}"
        as_json = {"Content-Type": "application/json"}
        if self.path.startswith("/token"):
            return self.reply(200, as_json, b'{"token": "granted"}')
        if fault == "realm" and self.headers["Authorization"] != "Bearer granted":
            return self.reply(401, {"WWW-Authenticate": f'Bearer realm="{other}/token"'})
        if fault == "limit" and "/manifests/" in self.path:
            return self.reply(429, {**as_json, "Retry-After": "0"},
                              b'{"errors": [{"code": "TOOMANYREQUESTS", "message": "slow down"}]}')
        if fault == "redirect" and is_base:
            return self.reply(307, {"Location": other + self.path})
        if fault == "tls" and is_base:
            # Go goes around its proxy for "localhost", but not for this spelling.
            return self.reply(307, {"Location": f"https://LOCALHOST:{secure}{self.path}"})
        while is_base and first and read_fault() == "stall":
            time.sleep(0.01)
        accepted = ",".join(self.headers.get_all("Accept", []))
        answer = ask("GET", self.path, b"", {"Accept": accepted})
        body = answer.read()
        size = len(body)
        if (fault == "layer" and is_base) or (fault == "manifest" and "/manifests/" in self.path):
            body = body.replace(b" ", b"\t")
        if fault in ("cut", "cut-once") and is_base:
            body = body[:size // 2]
            if fault == "cut-once":
                (directory / "fault").unlink()
        self.reply(answer.status, {"Content-Type": answer.getheader("Content-Type")}, body, size)


def read_fault() -> str:
    fault = directory / "fault"
    return fault.read_text().strip() if fault.exists() else ""


(directory / "htpasswd").write_text(
    "ann:$2b$04$8r5XRGkY8kIdmLUOTL1ys.UbXULF5F7mf3iSmU6Q.rwtaXTfoXYPy")
backend = start_registry("open")
private = start_registry(
    "private", f"auth: {{htpasswd: {{realm: r, path: '{directory}/htpasswd'}}}}")
subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=r"
               " -keyout key -out cert".split(), cwd=directory, check=True, capture_output=True)
secure = start_registry(
    "secure", tls=f", tls: {{certificate: '{directory}/cert', key: '{directory}/key'}}")
base = layer({"bin/sh": Path(shutil.which("busybox") or "").read_bytes(),
              "etc/passwd": b"root:x:0:0::/root:/bin/sh\napp:x:1234:99::/home/app:/bin/sh\n"})
base_digest = digest(gzip.compress(base, 1, mtime=0))
for image_name in ("one", "two", "library/one"):
    put_image(image_name)
put_image("app", user="app")
put_image("foreign", architecture="s390x")
fronts = [http.server.ThreadingHTTPServer(("127.0.0.1", 0), Front) for _ in range(2)]
for front in fronts:
    threading.Thread(target=front.serve_forever).start()
(directory / "ports").write_text(
    f"{fronts[0].server_port} {fronts[1].server_port} {private} {secure}\n")
print("ready", flush=True)
