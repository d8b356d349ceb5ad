"""Judges the head of a workload's request, and writes the one that the server gets.

The server never gets the workload's own bytes for a head, so it cannot read them differently.
"""

import re
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import unquote

import h11

from liteshield.gateway import launcher_pipe, paths
from liteshield.gateway.headers import FRAMING, HOP_BY_HOP, Headers, key_of, tokens_of
from liteshield.gateway.settings import Host, Rule

LONGEST_HEAD = 64 * 1024

_FAULTS_OF_HEADS = (
    (re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"), "it holds a control character"),
    (re.compile(rb"\r(?!\n)|(?<!\r)\n"), "a line does not end with CR LF"),
    (re.compile(rb"\n[ \t]"), "a header is folded"),
)
_LENGTHS = re.compile(rb"\n(?:content[-_]length|transfer[-_]encoding):", re.IGNORECASE)
# Some servers let these take the place of what the request line or `Host` says.
_OTHER_HOST = frozenset((b"x-forwarded-host", b"x-forwarded-server", b"x-host", b"x-original-host", b"forwarded"))
_OTHER_METHOD = frozenset((b"x-http-method-override", b"x-http-method", b"x-method-override"))
_OTHER_PATH = frozenset((b"x-original-url", b"x-original-uri", b"x-rewrite-url", b"x-forwarded-uri"))
_METHOD_IN_QUERY = re.compile(r"(?:^|[&;])[ +]*[_.]method[=\0\[]", re.IGNORECASE)
"""PHP drops the spaces before a name, reads a dot as an underscore, and ends the name at a NUL or a bracket."""
_STARTS_LIKE_REQUEST = re.compile(rb"[^!-~]*[A-Za-z_-]+(?:[^!-~]|$)")
"""Any invisible byte may separate words for some server: Python's splits at a no-break space, for one."""


class RefusalError(Exception):
    """The request gets `status` from the gateway itself. `text` is for the report and for the response."""

    def __init__(self, status: HTTPStatus, kind: launcher_pipe.Kind, text: str) -> None:
        super().__init__(text)
        self.status, self.kind, self.text = status, kind, text


def unclear(host: Host, cause: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> RefusalError:
    return RefusalError(status, "unclear", f"{host.url}: {cause}")


@dataclass(frozen=True)
class Admitted:
    method: bytes
    target: bytes
    headers: Headers
    length: int | None
    """Of the body, or None if it comes in chunks."""
    awaits_consent: bool
    """The workload sends the body only after a 100."""
    opens_websocket: bool

    def for_server(self, body: bytes | None) -> h11.Request:
        """`body` is None if it has not all come yet.

        A server that ignores a body reads it as the next request, which no rule has allowed. So the server is told to
        close the connection after any body that could pass for one.
        """
        if self.opens_websocket:
            ending = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
        elif body is None or _STARTS_LIKE_REQUEST.match(body) or b"HTTP/" in body:
            ending = [(b"Connection", b"close")]
        else:
            ending = []
        return h11.Request(method=self.method, target=self.target, headers=[*self.headers, *ending])


def admit(host: Host, request: h11.Request, head: bytes) -> Admitted:
    """`head` is the request as it came. Raises `RefusalError`."""
    fields = dict(request.headers)
    _check_framing(host, request, head)
    if b"host" in fields and fields[b"host"].decode("latin-1").lower() not in host.spellings:
        raise unclear(host, f"its Host is another site, {fields[b'host'].decode('latin-1')}", HTTPStatus.FORBIDDEN)
    stated, mark, query = request.target.decode("latin-1").partition("?")
    try:
        path = paths.normalise(stated)
    except paths.UnclearPathError as error:
        raise unclear(host, f"its path {error}", HTTPStatus.FORBIDDEN) from None
    _check_overrides(host, set(map(key_of, fields)), query)
    rules = _matching_rules(host, request.method.decode(), path)
    length = None if b"transfer-encoding" in fields else int(fields.get(b"content-length", 0))
    opens_websocket = b"websocket" in tokens_of(request.headers, b"upgrade")
    if opens_websocket and (request.method, length) != (b"GET", 0):
        raise unclear(host, "it asks for a WebSocket, and is not a GET without a body")
    headers = _headers_for_server(host, request, rules)
    if length is None:
        headers.append((b"Transfer-Encoding", b"chunked"))
    elif b"content-length" in fields:
        headers.append((b"Content-Length", b"%d" % length))
    target = f"{path}{mark}{query}".encode("latin-1")
    return Admitted(request.method, target, headers, length, b"expect" in fields, opens_websocket)


def _check_framing(host: Host, request: h11.Request, head: bytes) -> None:
    if len(head) > LONGEST_HEAD:
        raise unclear(host, "its head is over 64 KiB", HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE)
    if request.http_version not in (b"1.0", b"1.1"):
        raise unclear(host, "it is not HTTP/1.0 or HTTP/1.1", HTTPStatus.HTTP_VERSION_NOT_SUPPORTED)
    for fault, cause in _FAULTS_OF_HEADS:
        if fault.search(head):
            raise unclear(host, cause)
    if len(_LENGTHS.findall(head)) > 1:
        raise unclear(host, "it states its length twice")
    if request.http_version == b"1.0" and tokens_of(request.headers, b"transfer-encoding"):
        raise unclear(host, "it is HTTP/1.0, and has chunks")
    if request.method.upper() == b"CONNECT":
        raise unclear(host, "it asks for a tunnel", HTTPStatus.FORBIDDEN)


def _check_overrides(host: Host, keys: set[bytes], query: str) -> None:
    limits_methods = any(rule.methods is not None for rule in host.rules)
    limits_paths = any(rule.paths is not None for rule in host.rules)
    for overrides, matters in ((_OTHER_HOST, True), (_OTHER_METHOD, limits_methods), (_OTHER_PATH, limits_paths)):
        if matters and (found := keys & overrides):
            raise unclear(host, f"its header {min(found).decode()} could make it another request", HTTPStatus.FORBIDDEN)
    if limits_methods and _METHOD_IN_QUERY.search(unquote(query)):
        raise unclear(host, "its parameter _method could make it another request", HTTPStatus.FORBIDDEN)


def _matching_rules(host: Host, method: str, path: str) -> list[Rule]:
    """An audit lets a request without any go ahead, and so without the policy's headers."""
    rules = [rule for rule in host.rules if rule.allows(method, path)]
    if not rules:
        text = f"{method} {host.url}{path}"  # The query is left out, because it may hold the workload's own secrets.
        if not host.is_audited:
            raise RefusalError(HTTPStatus.FORBIDDEN, "denied", text)
        launcher_pipe.report("audited", text)
    return rules


def _headers_for_server(host: Host, request: h11.Request, rules: list[Rule]) -> Headers:
    added = {key_of(name): (name, value) for rule in rules for name, value in rule.headers}
    dropped = {*HOP_BY_HOP, *FRAMING, *tokens_of(request.headers, b"connection"), *added}
    if host.secrets:
        # What is compressed cannot be masked.
        dropped |= {b"accept-encoding", b"sec-websocket-extensions"}
        added[b"accept-encoding"] = b"Accept-Encoding", b"identity"
    kept = [(name, value) for name, value in request.headers.raw_items() if key_of(name) not in dropped]
    return [(b"Host", host.spellings[0].encode()), *kept, *added.values()]
