"""Serves ./site over TLS on port 443, with ./site.crt and ./site.key, and runs a command beside it.

Start it inside outside_network.py. It appends the path of each request to ./requests.
"""

import functools
import http.server
import ssl
import subprocess
import sys
import threading
from pathlib import Path


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_request(self, *_: object) -> None:
        with Path("requests").open("a") as log:
            print(self.path, file=log)

    def log_error(self, *_: object) -> None:
        """Standard error is the command's."""


def main() -> int:
    Path("requests").touch()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("site.crt", "site.key")
    for address in ("192.0.2.1", "192.0.2.200"):
        server = http.server.ThreadingHTTPServer((address, 443), functools.partial(Handler, directory="site"))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
    return subprocess.run(sys.argv[1:], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
