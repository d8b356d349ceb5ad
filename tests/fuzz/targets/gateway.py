"""Plays the clients and the servers of the gateway, which runs from its own start-up code on.

An input is a series of steps. Each has a letter, a number and a text. A small letter is the client's action and a
capital one the server's. After each connection of the client's, these must hold:

- Every request that has reached a server is one that the rules allow, however that server reads it.
- A secret has gone only to its own host, and only with the requests of its own rules.
- No secret has come back to the client or has gone into a report.
- The gateway has raised nothing unexpected, has never held much for a peer that does not read, and has left no task
  and no socket behind.
"""

import asyncio
import base64
import contextlib
import errno
import io
import json
import os
import posixpath
import re
import ssl
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote

from liteshield.gateway import certificates, main, settings
from tests.fuzz.harness.python.http_reader import REQUEST_LINE, STATUS_LINE, Reader
from tests.fuzz.harness.python.peers import Loop, Peer
from tests.fuzz.seeds.gateway import SEPARATOR

SECRETS = {"token": b"tok-7f3a/Qz+91<kept>outside", "number": b"90210733"}
START = 6
"""Where the words {start} and {end} part a secret."""
MOST_STEPS = 48
MOST_CUTS = 40
MOST_FLOODS = 3
MOST_HELD = 1 << 20
PAUSES = (0.01, 0.03, 0.3, 3, 6, 11, 31, 61, 301)

WORDS = [
    *b"GET POST HEAD PUT DELETE CONNECT OPTIONS get HTTP/1.0 HTTP/1.1 HTTP/2.0 100 101 103 200 204 206 304 999".split(),
    *b"/ // . .. /../ /./ ; ? & = # * %2e %2E %2f %5c %25 %252e %3b %3f %00 %20 %61 %c0%ae \\ @ + , : [ ]".split(),
    *b"/v1/ /public/ /admin /socket /npm/@a%2Fb/x http://other.test _method=DELETE .method=PUT {host}".split(),
    *b"Host Content-Length Transfer-Encoding Content-Encoding Connection Upgrade Expect Authorization X-Key".split(),
    *b"X-HTTP-Method-Override X_Original_URL X.Forwarded.Host Sec-WebSocket-Extensions Trailer Alt-Svc".split(),
    *b"chunked gzip deflate br identity close keep-alive websocket h2c 100-continue 0 1 5 -1 ffffffff".split(),
    *b"{secret} {start} {end} {quoted} {hex} {base64}".split(),
    *(b"\r\n", b"\n", b"\r", b"\r\n\r\n", b"0\r\n\r\n", b" ", b"\t", b"\0", b"\x0b", b"\x1c", b"\x85", b"\xa0"),
    *(b"\xc3\xa9", b"\xff", b"9" * 30),
]


@dataclass(frozen=True)
class Rule:
    methods: list[str] | None
    pattern: str | None
    meaning: str = ".*"
    """What the pattern is meant to allow once a server has decoded and resolved the path, as a regular expression."""
    header: str | None = None
    secret: str | None = None

    def stated(self):
        headers = [(self.header, self.secret, 2 if self.secret else 1)] if self.header else []
        return {"methods": self.methods, "paths": self.pattern and [self.pattern], "headers": headers}

    def words(self):
        return ["Key ", ""] if self.secret else ["plain"] * bool(self.header)

    def allows(self, method, path):
        return (not self.methods or method in self.methods) and re.fullmatch(self.meaning, path, re.DOTALL)


NARROW = (
    Rule(["GET", "HEAD", "POST"], "/v1/*", "/v1/.*", "Authorization", "token"),
    Rule(["GET"], "/socket", "/socket", "Authorization", "token"),
    Rule(["GET", "POST"], "/public/*", "/public/.*"),
    Rule(["PUT"], "/npm/@*%2F*/x", "/npm/@.*", "X-Tool"),
)
HOSTS = {
    ("api.test", 80): NARROW,
    ("other.test", 80): (Rule(None, None, header="X-Key", secret="number"),),
    ("plain.test", 80): (Rule(["GET", "POST"], None),),
    ("secure.test", 443): NARROW,
    ("2001:db8::1", 8443): NARROW,
}


def spellings(secret):
    return {
        b"{secret}": secret,
        b"{quoted}": quote(secret, safe="").encode(),
        b"{hex}": secret.hex().encode(),
        b"{base64}": base64.b64encode(secret),
    }


TELLING = [spelling for secret in SECRETS.values() for spelling in spellings(secret).values()]


def holds_secret(text):
    return any(spelling in text for spelling in TELLING)


def paths_read_in(target):
    """Servers differ in how often they decode, in what separates, and in whether a `;` starts parameters."""
    path = target.partition("?")[0]
    for decoded in {path, unquote(path, "latin-1"), unquote(unquote(path, "latin-1"), "latin-1")}:
        for reading in {decoded, decoded.replace("\\", "/"), re.sub(";[^/]*", "", decoded), decoded.partition("#")[0]}:
            yield posixpath.normpath(reading) + "/" * reading.endswith(("/", "/.", "/.."))


def as_variable(name):
    """CGI and PHP make names of variables out of those of headers and parameters."""
    return re.sub("[^a-z0-9]", "_", name.lower())


def readings_of(request):
    """Each method and path that some server takes the request for."""
    method, target = (part.decode() for part in request.line)
    methods, targets = {method}, {target}
    for name, value in request.headers:
        variable = as_variable(name.decode())
        assert variable != "x_forwarded_host", f"it names another site: {request}"
        if variable == "x_http_method_override":
            methods.add(value.decode("latin-1"))
        elif variable == "x_original_url":
            targets.add(value.decode("latin-1"))
    for name, value in parse_qsl(target.partition("?")[2]):
        if name.lstrip(" ").partition("\0")[0].replace(".", "_") == "_method":
            methods.add(value)
    return [(method, path) for method in methods for target in targets for path in paths_read_in(target)]


class Visit:
    """One connection of the client's, with the connections to servers that it brings about."""

    def __init__(self, gateway, choice, options):
        self.gateway, self.loop = gateway, gateway.loop
        self.site = gateway.sites[choice % len(gateway.sites)]
        self.host = self.site.host
        self.rules = HOSTS[self.host.name, self.host.port]
        self.options = options
        self.secret = next((SECRETS[rule.secret] for rule in self.rules if rule.secret), b"")
        self.packer = zlib.compressobj(1, wbits=31)
        self.loop.answer_call = self.answer_call
        self.client, self.servers = self.make_client(), []
        self.loop.peers.append(self.client)
        self.loop.arrivals[self.site.listener].put_nowait(self.client.far_end)
        self.loop.settle()

    def make_client(self):
        if not self.host.uses_tls or b"raw" in self.options:
            return Peer()
        context = self.gateway.distrusting if b"distrusts" in self.options else self.gateway.trusting
        return Peer(context, server_hostname="other.test" if b"misnames" in self.options else self.host.name)

    async def answer_call(self, name, port):
        assert (name, port) == (self.host.name, self.host.port)
        if b"refused" in self.options:
            raise OSError(errno.ECONNREFUSED, "refused")
        if b"silent" in self.options:
            await asyncio.Event().wait()
        contexts = self.gateway.impostors if b"impostor" in self.options else self.gateway.servers
        has_tls = self.host.uses_tls and b"bare" not in self.options
        self.servers.append(Peer(contexts[name], server_side=True) if has_tls else Peer())
        return self.servers[-1]

    def expand(self, text, is_server):
        """Only a server that is sent a secret can echo it."""
        if b"{" not in text:
            return text
        words = {b"{host}": self.host.spellings[0].encode()}
        if is_server:
            words |= spellings(self.secret) | {b"{start}": self.secret[:START], b"{end}": self.secret[START:]}
        return re.sub(rb"\{\w+\}", lambda word: words.get(word[0], word[0]), text)

    def act(self, letter, number, text):
        is_server = letter.isupper()
        if is_server and not self.servers:
            return
        peer = self.servers[-1] if is_server else self.client
        text = self.expand(text, is_server)
        match letter.lower():
            case b"e":
                peer.end()
            case b"r":
                peer.reset()
            case b"p":
                peer.is_reading = not peer.is_reading
            case b"t":
                self.loop.wait(PAUSES[number % len(PAUSES)])
            case b"w":
                self.send(peer, websocket_frame(number, text), 0)
            case b"f":
                self.send(peer, self.gateway.flood(text, number), 0)
            case b"b":
                self.send(peer, self.packed(self.gateway.flood(text, number), is_last=False), 0)
            case b"z":
                self.send(peer, self.packed(text, is_last=number % 2), 0)
            case b"k":
                self.send(peer, chunk(text), number)
            case b"l":
                self.send(peer, with_length(text), number)
            case _:
                self.send(peer, text, number)
        self.loop.settle()
        for transport in self.loop.transports:
            assert transport.is_closing() or transport.get_write_buffer_size() <= MOST_HELD

    def packed(self, text, is_last):
        data = self.packer.compress(text) + self.packer.flush(zlib.Z_FINISH if is_last else zlib.Z_SYNC_FLUSH)
        if is_last:
            self.packer = zlib.compressobj(1, wbits=31)
        return chunk(data)

    def send(self, peer, data, piece_size):
        """The gateway reads each piece on its own."""
        start = 0
        while 0 < piece_size < len(data) - start and self.gateway.cuts < MOST_CUTS:
            peer.send(data[start : start + piece_size])
            self.loop.settle()
            start += piece_size
            self.gateway.cuts += 1
        peer.send(data[start:])

    def finish(self):
        """The client stays until the servers have gone, and the gateway has had time for whatever it still holds."""
        self.client.is_reading = True
        self.loop.settle()
        for peers in (self.servers, self.loop.peers):
            for peer in peers:
                peer.close()
            self.loop.settle()
        self.loop.wait(PAUSES[-1])
        self.check_nothing_is_left()
        reports = self.gateway.take_output().decode()
        assert re.fullmatch(r"((denied|audited|unclear|failed|liteshield: warning:|  hint:) .*\n)*", reports), reports
        assert reports.replace("\n", "").isprintable(), reports
        assert "fault of its own" not in reports, reports
        if self.host.uses_tls and b"bare" in self.options:
            assert not any(holds_secret(server.received) for server in self.servers)
        elif not holds_secret(self.client.sent):
            assert not holds_secret(reports.encode()), reports
            self.check_responses([request for server in self.servers for request in self.checked_requests(server)])

    def check_nothing_is_left(self):
        for task in self.loop.tasks:
            assert task.done(), task
            with contextlib.suppress(asyncio.CancelledError):
                task.result()
        assert all(peer.far_end.fileno() < 0 for peer in self.loop.peers), "a socket is still open"
        for each in (self.loop.tasks, self.loop.peers, self.loop.transports):
            each.clear()

    def checked_requests(self, server):
        assert not (self.host.uses_tls and b"impostor" in self.options and server.received)
        reader = Reader(server.received)
        while request := reader.head(REQUEST_LINE):
            reader.body(request)
            self.check_request(request)
            yield request
            if request.values(b"upgrade") and re.search(rb"HTTP/\d\.\d 101", server.sent):
                return
            if request.body and request.values(b"connection") != [b"close"]:
                check_ignored_body(reader.stream[request.head_end :], len(request.body))

    def check_request(self, request):
        assert request.values(b"host") == [self.host.spellings[0].encode()], request
        assert not request.trailers, request
        assert not holds_secret(request.line[1] + request.body), request
        carried = [(name.decode(), value) for name, value in request.headers if holds_secret(value)]
        for method, path in readings_of(request) if carried or not self.host.is_audited else ():
            rules = [rule for rule in self.rules if rule.allows(method, path) or not (rule.methods or rule.pattern)]
            assert rules, f"a server may read {method} {path} in {request}"
            due = [(rule.header, b"Key " + SECRETS[rule.secret]) for rule in rules if rule.secret]
            assert carried == due, f"{request} is to have {due}"

    def gives_away(self, text):
        """A secret, or the start of one whose rest was masked too late."""
        late = rb"%b\*{%d}[^*]" % (re.escape(self.secret[:START]), len(self.secret) - START)
        return holds_secret(text) or (not self.gateway.has_own_asterisks and re.search(late, text))

    def check_responses(self, requests):
        if not self.secret:
            return
        assert not holds_secret(self.client.received), self.client.received
        reader, methods = Reader(self.client.received), [request.line[0] for request in requests]
        while response := reader.head(STATUS_LINE):
            status = int(response.line[0])
            if status == 101:
                assert not any(map(self.gives_away, reader.websocket_messages())), self.client.received
            elif status >= 200 and (methods.pop(0) if methods else None) != b"HEAD" and status not in (204, 304):
                reader.body(response, lasts_to_the_end=True)
                assert not self.gives_away(response.body), response
                codings = b",".join(response.values(b"content-encoding")).lower()
                assert not re.search(b"gzip|deflate|br", codings), f"a client would unpack {response}"


def check_ignored_body(rest, size):
    """A server that ignores a body goes on to read it. This one splits the line as Python's http.server does."""
    text = rest.decode("latin-1").lstrip()
    words = text.partition("\n")[0].split()
    starts_in_body = len(rest) - len(text) < size
    is_request = len(words) in (2, 3) and re.fullmatch("[A-Z]+", words[0]) and words[1].startswith("/")
    assert not (starts_in_body and is_request), f"a body passes for the request {words}"


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def with_length(message):
    head, _, body = message.partition(b"\r\n\r\n")
    return b"%b\r\nContent-Length: %d\r\n\r\n%b" % (head, len(body), body)


def websocket_frame(first_byte, payload):
    size = bytes([len(payload)]) if len(payload) < 126 else b"\x7e" + len(payload).to_bytes(2)
    return bytes([first_byte]) + size + payload


class Gateway:
    """Two gateways on one loop, of which the second only audits."""

    def __init__(self):
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Each report waits for the launcher's answer.
        sys.stdout = io.TextIOWrapper(io.BytesIO())
        self.loop = Loop()
        self.cuts = self.floods = 0
        self.has_own_asterisks = False
        self.distrusting, self.trusting = (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) for _ in range(2))
        self.trusting.check_hostname = False
        genuine = certificates.Authority()
        self.servers, self.impostors = contexts_of(genuine), contexts_of(certificates.Authority())
        write("/etc/ssl/cert.pem", genuine.trust_files()[0])
        self.sites = [*self.open_sites(is_audited=False), *self.open_sites(is_audited=True)]
        self.serving = self.loop.create_task(main._serve(self.sites))
        self.loop.settle()
        self.loop.tasks.clear()

    def open_sites(self, is_audited):
        hosts = [
            {"name": name, "port": port, "rules": [rule.stated() for rule in rules], "ca_origin": "policy"}
            | {"uses_tls": port != 80, "ca": "/etc/ssl/cert.pem" if port == 443 else None}
            for (name, port), rules in HOSTS.items()
        ]
        secrets = {name: {"path": write(f"/secrets/{name}", SECRETS[name]), "origin": "policy"} for name in SECRETS}
        write(settings.PATH, json.dumps({"hosts": hosts, "secrets": secrets, "audit": is_audited}).encode())
        sys.argv[1:] = [word for rules in HOSTS.values() for rule in rules for word in rule.words()]
        sites = main._start()
        authority = re.search(rb"-----BEGIN.*?END CERTIFICATE-----\n", self.take_output(), re.DOTALL)
        self.trusting.load_verify_locations(cadata=authority[0].decode())
        for site in sites:
            site.listener.close()
        return sites

    def take_output(self):
        output = sys.stdout.buffer.getvalue()
        sys.stdout.buffer.seek(0)
        sys.stdout.buffer.truncate()
        return output

    def flood(self, text, size):
        """Repeats the text to `size` times 4 KiB."""
        self.floods += 1
        return text * (size * 4096 // len(text)) if text and self.floods <= MOST_FLOODS else text

    def try_input(self, data):
        self.cuts = self.floods = 0
        self.has_own_asterisks = b"*" in data
        main._warn.cache_clear()
        for site in self.sites:
            if site.host.secrets:
                site.host.secrets._may_be_probed = False
        visit = None
        for step in data.split(SEPARATOR)[:MOST_STEPS]:
            letter, number, text = step[:1], int.from_bytes(step[1:2]), step[2:]
            if letter == b"o":
                if visit:
                    visit.finish()
                visit = Visit(self, number, text)
            else:
                visit = visit or Visit(self, 0, b"")
                visit.act(letter, number, text)
        visit.finish()
        assert not self.serving.done()


def contexts_of(authority):
    hosts = [settings.Host(name, port, port != 80, [], None, "", None, False) for name, port in HOSTS]
    return {host.name: authority.context_for_clients(host) for host in hosts}


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)
    return path


def start():
    return Gateway().try_input


def mutation(mutator):
    def change_step(step):
        choice = mutator.random.randrange(8)
        if choice == 0:
            return step[:1] + bytes([mutator.random.randrange(mutator.random.choice((12, 256)))]) + step[2:]
        if choice == 1:
            cut = mutator.random.randint(2, max(2, len(step)))
            return step[:cut] + SEPARATOR + step[:2] + step[cut:]
        if choice == 2:
            return mutator.text(step)
        return step[:2] + mutator.parts(step[2:], b"\r\n")

    return lambda data: mutator.parts(data, SEPARATOR, change_step)
