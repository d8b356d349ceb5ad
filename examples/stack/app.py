"""Lists the products in PostgreSQL, and counts its visitors in Redis. It needs only Python and libpq."""

import ctypes
import os
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Database:
    def __init__(self, url):
        self._libpq = ctypes.CDLL("libpq.so.5")
        self._libpq.PQconnectdb.restype = self._libpq.PQexec.restype = ctypes.c_void_p
        self._libpq.PQgetvalue.restype = ctypes.c_char_p
        self._connection = ctypes.c_void_p(self._libpq.PQconnectdb(url.encode()))

    def value(self, query):
        if self._libpq.PQstatus(self._connection):
            self._libpq.PQreset(self._connection)
        result = ctypes.c_void_p(self._libpq.PQexec(self._connection, query.encode()))
        value = self._libpq.PQgetvalue(result, 0, 0)
        self._libpq.PQclear(result)
        if value is None:
            raise ConnectionError("the query failed")
        return value.decode()


class Cache:
    def __init__(self, host, password):
        self._host, self._password = host, password
        self._stream = None

    def count(self, key):
        try:
            if not self._stream:
                self._stream = socket.create_connection((self._host, 6379), timeout=10).makefile("rwb")
                self._ask("AUTH", self._password)
            return int(self._ask("INCR", key))
        except OSError:
            self._stream = None
            raise

    def _ask(self, *words):
        self._stream.write(f"*{len(words)}\r\n".encode())
        for word in map(str.encode, words):
            self._stream.write(b"$%d\r\n%s\r\n" % (len(word), word))
        self._stream.flush()
        answer = self._stream.readline()
        if not answer.startswith((b"+", b":")):
            raise ConnectionError(f"Redis answered {answer!r}")
        return answer[1:]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        with self.server.lock:
            products = self.server.database.value("SELECT string_agg(name, ' and ' ORDER BY name) FROM products")
            visitor = self.server.cache.count("checks" if self.path == "/health" else "visitors")
        body = f"{os.environ['GREETING']}, visitor {visitor}. We have {products}.\n".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_):
        pass


class Server(ThreadingHTTPServer):
    daemon_threads = False  # It finishes its requests before it exits.
    request_queue_size = 128

    def __init__(self):
        self.lock = threading.Lock()
        self.database = Database(os.environ["DATABASE_URL"])
        self.cache = Cache(os.environ["REDIS_HOST"], os.environ["REDIS_PASSWORD"])
        super().__init__(("", 8000), Handler)


if __name__ == "__main__":
    with Server() as server:
        signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=server.shutdown).start())
        server.serve_forever()
