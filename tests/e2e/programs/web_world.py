"""web_world.py COMMAND...: runs the command beside web servers and a proxy. It needs network and mount namespaces.

192.0.2.1 is api.test, other.test and web.dns.test. Only the proxy at 192.0.2.3:3128 knows that it is far.test too.
Port 443 has a certificate of the host's authorities, 8443 one of a private authority, and 22 greets its clients.
"""

import base64
import contextlib
import gzip
import hashlib
import http.server
import itertools
import json
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time
import zlib
from pathlib import Path
from urllib.parse import quote

SERVER, PROXY = "192.0.2.1", "192.0.2.3"
PAUSE = 0.06
connections = itertools.count()
proceed = threading.Semaphore(0)


def log(name: str, entry: object) -> None:
    with open(name, "a") as file:
        file.write(json.dumps(entry) + "\n")


class Web(http.server.SimpleHTTPRequestHandler):
    """The last name of the path chooses the answer. /files/ is the folder of that name."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self) -> None:
        super().setup()
        self.number = next(connections)

    def log_message(self, *_: object) -> None:
        pass

    def answer(self) -> None:
        log("requests", {"line": self.requestline, "headers": self.headers.items(), "connection": self.number})
        self.credential = self.headers.get("Authorization", "none").encode()
        if self.path.startswith("/files/"):
            super().do_GET()
        else:
            getattr(self, "serve_" + self.path.partition("?")[0].rpartition("/")[2], self.serve_ok)()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer  # noqa: N815

    def send(self, body: bytes, status: int = 200, reason: str | None = None, **headers: str) -> None:
        self.send_response(status, reason)
        for name, value in {"Content_Length": str(len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def start_chunks(self) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")

    def chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def serve_ok(self) -> None:
        """It leaves a body unread, as careless servers do."""
        self.send(b"ok\n")

    def serve_sum(self) -> None:
        digest = hashlib.sha256(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            digest.update(self.rfile.read(size + 2)[:-2])
        if self.headers["Transfer-Encoding"]:
            self.rfile.readline()
        self.send(digest.hexdigest().encode())

    def serve_large(self) -> None:
        self.send(bytes(range(256)) * 40000)

    def serve_echo(self) -> None:
        text = self.credential.decode()
        forms = [text, quote(text, safe=""), text.replace("/", "\\/"), base64.b64encode(self.credential).decode()]
        self.send(" ".join(forms).encode(), reason=text, X_Echo=text)

    def serve_gzip(self) -> None:
        self.send(gzip.compress(self.credential[:12]) + gzip.compress(self.credential[12:]), Content_Encoding="gzip")

    def serve_deflate(self) -> None:
        self.send(zlib.compress(self.credential), Content_Encoding="deflate")

    def serve_brotli(self) -> None:
        self.send(self.credential, Content_Encoding="br")

    def serve_split(self) -> None:
        self.start_chunks()
        for start in range(0, len(self.credential), 12):
            self.chunk(self.credential[start : start + 12])
            time.sleep(PAUSE)
        self.wfile.write(b"0\r\nX-Echo: %b\r\n\r\n" % self.credential)

    def serve_stream(self) -> None:
        """Each piece waits until the client has asked for /proceed."""
        self.start_chunks()
        for piece in (b"data: one\n\n", b"no end of line"):
            self.chunk(piece)
            proceed.acquire(timeout=20)
        self.chunk(b"")

    def serve_proceed(self) -> None:
        proceed.release()
        self.send(b"")

    def serve_cut(self) -> None:
        self.start_chunks()
        self.chunk(b"half\n")
        self.close_connection = True

    def serve_bye(self) -> None:
        self.send(b"ok\n")
        self.close_connection = True

    def serve_redirect(self) -> None:
        self.send(b"", 302, Location="https://other.test/landed")

    def serve_socket(self) -> None:
        """Sends the credential in two fragments with a ping between them, and then returns one short message."""
        key = self.headers["Sec-WebSocket-Key"].encode() + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key).digest())
        self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n")
        self.wfile.write(b"Sec-WebSocket-Accept: %b\r\n\r\n" % accept)
        for first, payload in ((0x01, self.credential[:15]), (0x89, self.credential), (0x80, self.credential[15:])):
            self.wfile.write(bytes((first, len(payload))) + payload)
        size, mask = self.rfile.read(2)[1] & 0x7F, self.rfile.read(4)
        message = bytes(byte ^ mask[index % 4] for index, byte in enumerate(self.rfile.read(size)))
        for first, payload in ((0x82, message), (0x88, b"\x03\xe8" + self.credential)):
            self.wfile.write(bytes((first, len(payload))) + payload)
        self.close_connection = True


class Greeter(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        self.request.sendall(b"hello\n")


class Proxy(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self) -> None:
        method, target, _ = self.rfile.readline().decode().split()
        while self.rfile.readline().strip():
            pass
        log("tunnels", f"{method} {target}")
        name, _, port = target.rpartition(":")
        if name == "forbidden.test":
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            return
        with socket.create_connection((SERVER, int(port))) as server:
            # A greeting shares one segment with the proxy's own answer.
            self.wfile.write(b"HTTP/1.0 200 OK\r\nVia: test\r\n\r\n" + (server.recv(6) if port == "22" else b""))
            threading.Thread(target=copy, args=(self.request, server), daemon=True).start()
            copy(server, self.request)


def copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


class Names(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        query, server = self.request
        end = query.index(b"\0", 12) + 5
        address = {b"\3web\3dns\4test": SERVER, b"\5proxy\3dns\4test": PROXY}.get(query[12 : end - 5])
        has_record = bool(address) and query[end - 4 : end - 2] == b"\0\1"
        record = b"\xc0\x0c\0\1\0\1\0\0\0\x1e\0\4" + socket.inet_aton(address) if has_record else b""
        head = query[:2] + bytes((0x81, 0x80 if address else 0x83, 0, 1, 0, has_record, 0, 0, 0, 0))
        server.sendto(head + query[12:end] + record, self.client_address)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def handle_error(self, *_: object) -> None:
        pass


def start(server: socketserver.TCPServer, certificate: str = "") -> None:
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def main() -> int:
    Path("hosts").write_text(f"127.0.0.1 localhost\n{SERVER} api.test other.test\n")
    Path("resolv.conf").write_text(f"nameserver {SERVER}\n")
    script = f"""
        ip link set lo up; ip address add {SERVER} dev lo; ip address add {PROXY} dev lo
        mount --bind hosts /etc/hosts; mount --bind resolv.conf /etc/resolv.conf
        mount --bind public-ca.pem /etc/ssl/certs/ca-certificates.crt
    """
    subprocess.run(["sh", "-ec", script], check=True)
    start(Server(("", 443), Web), "public-server.pem")
    start(Server(("", 8443), Web), "private-server.pem")
    start(Server(("", 80), Web))
    start(Server(("", 22), Greeter))
    start(Server(("", 3128), Proxy))
    start(socketserver.UDPServer((SERVER, 53), Names))
    return subprocess.run(sys.argv[1:], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
