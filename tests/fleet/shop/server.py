"""The test application. `/` says what it was given, and the other paths try to use files."""

import contextlib
import hashlib
import json
import os
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/read/"):
            try:
                answer = Path(bytes.fromhex(self.path.removeprefix("/read/")).decode()).read_text()
            except OSError as error:
                answer = type(error).__name__
        elif self.path == "/visit":
            Path("/data/visited").touch()
            answer = "noted"
        elif self.path == "/edit":
            try:
                answer = Path("/srv/web.yaml").write_text("edited")
            except OSError as error:
                answer = type(error).__name__
        else:
            password = Path("/run/secrets/password").read_bytes()
            answer = {"greeting": os.environ["GREETING"], "password": hashlib.sha256(password).hexdigest()}
        self.send_response(503 if os.environ["GREETING"] == "sick" else 200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_request(self, *_):
        pass


if os.environ["GREETING"] == "crash":
    sys.exit("cannot log in with " + Path("/run/secrets/password").read_text())
if os.environ["GREETING"] == "flood":
    print("the password is", Path("/run/secrets/password").read_text(), flush=True)
    for _ in range(500):
        with contextlib.suppress(OSError):
            os.mkdir("/srv/cache")
if sys.argv[-1].rstrip() != "--password=" + Path("/run/secrets/password").read_text().rstrip():
    sys.exit("the argument does not hold the password")
TCPServer.allow_reuse_address = True
TCPServer(("", 8000), Handler).serve_forever()
