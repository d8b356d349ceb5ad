"""The gateway lets through only the requests that a rule allows, and its secrets stay outside."""

import base64
import hashlib
import json
from urllib.parse import quote

import pytest

from tests.support.settings import HOST_MODES, OTHER_MODES, SANITISED_MODES
from tests.support.web import BEARER, TOKEN

pytestmark = pytest.mark.needs_namespaces

RULES = [
    {"host": "api.test", "methods": ["GET", "HEAD", "POST"], "paths": ["/v1/*"], "headers": BEARER},
    {"host": "api.test", "methods": ["PUT"], "paths": ["/open/*.txt"], "headers": {"X-Plain": "text"}},
    {"host": "api.test:80", "paths": ["/v1/*"], "headers": BEARER},
    {"host": "other.test"},
]
MASKED = "Bearer " + "*" * len(TOKEN)


def request(line, *headers, body="", host="api.test", port=443):
    lines = [f"{line} HTTP/1.1", f"Host: {host}", *headers, "Connection: close", "", body]
    return [host, port, "\r\n".join(lines)]


def statuses(responses):
    return [int(response[9:12]) if response.startswith("HTTP/") else response for response in responses]


def credentials(world):
    return {each["line"]: dict(each["headers"]).get("Authorization") for each in world.requests}


@pytest.fixture
def gated(networked):
    return networked(http=RULES)


@pytest.mark.also_under(*OTHER_MODES, *HOST_MODES, *SANITISED_MODES, "no-namespaces")
@pytest.mark.always_under("host-switch", "no-namespaces")
def test_a_request_passes_only_under_a_rule_and_gets_that_rules_headers(gated, exchange, world):
    cases = {
        "GET /v1/a?q=%2e%2F": 200,
        "GET /x/../v1/./%62": 200,
        "PUT /open/a/b.txt": 200,
        "DELETE /v1/a": 403,
        "get /v1/a": 403,
        "GET /v2/a?key=private": 403,
        "GET /v1/../admin": 403,
        "GET /v1": 403,
        "PUT /v1/a": 403,
    }
    further = [
        request("GET /v1/own", "authorization: mine", "Connection: Authorization"),
        request("GET /v1/plain", port=80),
        request("DELETE /any%2fthing", "Authorization: mine", host="other.test"),
    ]
    responses, messages = exchange(gated, [*map(request, cases), *further])
    assert statuses(responses) == [*cases.values(), 200, 200, 200]
    assert credentials(world) == {
        **{f"GET /v1/{path} HTTP/1.1": f"Bearer {TOKEN}" for path in ("a?q=%2e%2F", "b", "own", "plain")},
        "PUT /open/a/b.txt HTTP/1.1": None,
        "DELETE /any%2Fthing HTTP/1.1": "mine",
    }
    assert [["X-Plain", "text"] in each["headers"] for each in world.requests].count(True) == 1
    assert not any(["authorization", "mine"] in each["headers"] for each in world.requests)
    assert "denied: GET https://api.test/v2/a: network.http has no rule for it (policy.yaml:" in messages
    assert "private" not in messages
    assert messages.count("liteshield: ") == 6


def test_ambiguous_malformed_oversized_and_slow_requests_are_refused_and_reach_no_server(gated, exchange, world):
    paths = (
        "%2e%2e/x",
        ".%2E/x",
        "..%2fx",
        "..%5cx",
        "..\\x",
        "..;/x",
        "%252e%252e/x",
        "%c0%ae%c0%ae/x",
        "a%2fb",
        "a%00",
        "a%",
        "a#b",
    )
    chunked = "Transfer-Encoding: chunked"
    cases = [
        *((request(f"GET /v1/{path}"), 403) for path in paths),
        (request("PUT /open/a.key;.txt"), 403),
        (request("GET https://other.test/v1/a"), 403),
        (request("CONNECT other.test:443"), 403),
        (request("GET /v1/a", "X-HTTP-Method-Override: DELETE"), 403),
        (request("GET /v1/a", "X_Original_URL: /admin"), 403),
        (request("GET /v1/a", "X-Forwarded-Host: other.test"), 403),
        (request("POST /v1/a?x=1&_method=DELETE"), 403),
        (["api.test", 443, request("GET /v1/a", host="other.test")[2]], 403),
        (["api.test", 443, request("GET /v1/a", host="api.test:8443")[2]], 403),
        (request("GET /v1/a", "Host: other.test"), 400),
        (request("POST /v1/a", "Content-Length: 5", chunked, body="0\r\n\r\n"), 400),
        (request("POST /v1/a", "Content-Length: 1", "Content-Length: 2", body="ab"), 400),
        (request("POST /v1/a", "Content-Length: +1", body="a"), 400),
        (request("POST /v1/a", "Transfer-Encoding : chunked", body="0\r\n\r\n"), 400),
        (request("POST /v1/a", "Transfer-Encoding: gzip, chunked", body="0\r\n\r\n"), 501),
        (["api.test", 443, f"POST /v1/a HTTP/1.0\r\n{chunked}\r\n\r\n0\r\n\r\n"], 400),
        (request("GET /v1/a", "X: a", " folded"), 400),
        (request("GET /v1/a", "X: a\nY: b"), 400),
        (request("GET /v1/a", "X: a\x01"), 400),
        (request("GET /v1/a b"), 400),
        (request("GET /v1/a", "X: " + "a" * 70000), 431),
        (["api.test", 443, "GET /v1/" + "a" * 200000], 431),
        (["api.test", 443, "GET /v1/a HTTP/1.1\r\nHost: api"], 408),
        (["api.test", 443, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"], 505),
    ]
    handshakes = [[*request("GET /v1/a"), "other.test"], ["api.test", 443, "", ""], [*request("GET /v1/a"), ""]]
    responses, messages = exchange(gated, [*(case for case, _ in cases), *handshakes])
    assert statuses(responses[: len(cases)]) == [status for _, status in cases]
    assert "HTTP/" not in "".join(responses[len(cases) :])
    assert world.requests == []
    for cause in ("names another site, other.test", "handshake comes too slowly", "its length twice", "is plain HTTP"):
        assert cause in messages
    assert "warning" not in messages


def test_a_body_that_the_server_ignores_is_never_taken_for_a_request(gated, exchange, world):
    hidden = "DELETE /admin HTTP/1.1\r\nHost: api.test\r\n\r\n"
    head = "POST /v1/a HTTP/1.1\r\nHost: api.test\r\n"
    after = request("GET /v1/after")[2]
    cases = [
        ["api.test", 443, f"{head}Content-Length: {len(hidden)}\r\n\r\n{hidden}{after}"],
        ["api.test", 443, f"{head}Transfer-Encoding: chunked\r\n\r\n{len(hidden):x}\r\n{hidden}\r\n0\r\n\r\n{after}"],
    ]
    responses, _ = exchange(gated, cases)
    # The server closes on the second with its chunks unread, so its answer may be lost to a reset.
    assert responses[0].count("HTTP/1.1 200") == 2
    lines = [each["line"] for each in world.requests]
    assert set(lines) == {"POST /v1/a HTTP/1.1", "GET /v1/after HTTP/1.1"}
    assert len({each["connection"] for each in world.requests}) == len(lines)


def test_an_echoed_secret_is_masked_in_heads_bodies_chunks_trailers_and_compressed_bodies(gated, exchange, world):
    names = ("echo", "gzip", "deflate", "split", "brotli")
    responses, messages = exchange(gated, [request(f"GET /v1/{name}", "Accept-Encoding: br") for name in names])
    echo, gzipped, deflated, split, brotli = responses
    assert echo.startswith(f"HTTP/1.1 200 {MASKED}\r\n")
    assert f"X-Echo: {MASKED}\r\n" in echo
    assert f"\r\n\r\n{MASKED} Bearer%20***" in echo
    assert "".join(gzipped.partition("\r\n\r\n")[2].split("\r\n")[1::2]) == MASKED
    assert MASKED in deflated
    assert "Content-Encoding" not in gzipped + deflated
    assert "".join(split.partition("\r\n\r\n")[2].partition("\r\n0\r\n")[0].split("\r\n")[1::2]) == MASKED
    assert split.endswith(f"X-Echo: {MASKED}\r\n\r\n")
    assert statuses([brotli]) == [502]
    assert "has an encoding in which a secret could not be masked" in messages
    for trace in (
        TOKEN[:4],
        TOKEN[-8:],
        quote(TOKEN)[8:],
        base64.b64encode(f"Bearer {TOKEN}".encode())[12:24].decode(),
    ):
        assert trace not in "".join(responses) + messages
    assert {dict(each["headers"])["Accept-Encoding"] for each in world.requests} == {"identity"}


STREAMING = r"""
import hashlib, http.client, json, os, ssl, time
context = ssl.create_default_context()
def connect():
    return http.client.HTTPSConnection("api.test", context=context, timeout=20)
def ask(connection, method, name, body=None, **headers):
    connection.request(method, f"/v1/{name}", body, headers)
    return connection.getresponse()
kept, seen = connect(), {}
stream = ask(connect(), "GET", "stream")
for size in (11, 14):
    seen[f"piece of {size}"] = stream.read(size).decode()
    ask(kept, "GET", "proceed").read()
seen["rest"] = stream.read().decode()
seen["head"] = ask(kept, "HEAD", "large").read().decode()
seen["download"] = hashlib.sha256(data := ask(kept, "GET", "large").read()).hexdigest()
seen["short"] = ask(kept, "POST", "sum", b"{}").read().decode()
seen["upload"] = ask(kept, "POST", "sum", data, Expect="100-continue").read().decode()
seen["chunks"] = ask(kept, "POST", "sum", iter([data[:70000], data[70000:]])).read().decode()
ask(kept, "GET", "bye").read()
time.sleep(0.3)
seen["after"] = ask(kept, "GET", "ok").read().decode()
try:
    ask(kept, "GET", "cut").read()
except (OSError, http.client.IncompleteRead):
    seen["cut"] = "failed"
print(json.dumps(seen))
"""


@pytest.mark.also_under(*OTHER_MODES, *HOST_MODES, *SANITISED_MODES)
def test_streams_and_large_bodies_pass_on_kept_connections_and_a_cut_response_never_looks_whole(gated, world):
    large = hashlib.sha256(bytes(range(256)) * 40000).hexdigest()
    assert json.loads(gated.run("python3", "-c", STREAMING).output) == {
        "piece of 11": "data: one\n\n",
        "piece of 14": "no end of line",
        "rest": "",
        "head": "",
        "short": hashlib.sha256(b"{}").hexdigest(),
        **dict.fromkeys(("download", "upload", "chunks"), large),
        "after": "ok\n",
        "cut": "failed",
    }
    assert len({each["connection"] for each in world.requests[1:7]}) == 1


def test_a_websocket_passes_both_ways_and_its_frames_are_masked(gated, exchange, world):
    headers = ("Upgrade: websocket", "Sec-WebSocket-Key: YQ==", "Sec-WebSocket-Extensions: permessage-deflate")
    message = "\x82\x85\0\0\0\0hello"
    (response,), _ = exchange(gated, [request("GET /v1/socket", *headers, "Connection: Upgrade", body=message)])
    head, _, frames = response.partition("\r\n\r\n")
    assert statuses([head]) == [101]
    size = len(MASKED)
    assert frames == f"\x89{size:c}{MASKED}\x81{size:c}{MASKED}\x82\x05hello\x88{size + 2:c}\x03\xe8{MASKED}"
    assert "Sec-WebSocket-Extensions" not in dict(world.requests[0]["headers"])


def test_a_secret_does_not_follow_a_redirect(gated, world):
    assert gated.run("curl", "-sS", "--location-trusted", "https://api.test/v1/redirect").output == "ok\n"
    assert credentials(world) == {"GET /v1/redirect HTTP/1.1": f"Bearer {TOKEN}", "GET /landed HTTP/1.1": None}


def test_a_server_gets_a_request_only_if_the_right_authority_vouches_for_its_name(networked, exchange, world, work):
    private = str(work / "private-ca.pem")
    hosts = {
        ("api.test", 8443, private): 200,
        ("192.0.2.1", 8443, private): 200,
        ("host.liteshield.internal", 8443, private): 200,
        ("web.dns.test", 443, None): 200,
        ("other.test", 8443, None): 502,
        ("api.test", 443, private): 502,
        ("proxy.dns.test", 443, None): 502,
        ("api.test", 9, None): 502,
    }
    rules = [{"host": f"{host}:{port}", "headers": BEARER} | ({"ca": ca} if ca else {}) for host, port, ca in hosts]
    cases = [[host, port, request("GET /", host=f"{host}:{port}")[2]] for host, port, _ in hosts]
    responses, messages = exchange(networked(http=rules), cases)
    assert statuses(responses) == list(hosts.values())
    assert len(world.requests) == 4
    assert "no answer from https://other.test:8443: its certificate is not trusted" in messages
    assert "no answer from https://api.test:9: it cannot be reached (Connection refused)" in messages


@pytest.mark.also_under(*HOST_MODES, *OTHER_MODES)
@pytest.mark.not_under("switch", "host-switch")
def test_allow_opens_a_hosts_other_ports_and_no_way_past_its_rules(networked, exchange, world):
    runner = networked(http=RULES[:1], allow=["*.test:443", "api.test:22"])
    cases = [
        ["api.test", 22, ""],
        request("GET /direct", host="other.test"),
        request("GET /admin"),
        ["other.test", 443, request("GET /admin")[2], "api.test"],
        ["api.test", 80, ""],
    ]
    responses, _ = exchange(runner, cases)
    assert statuses(responses) == ["hello\n", 200, 403, "<Connection reset by peer>", "<Network is unreachable>"]
    assert credentials(world) == {"GET /direct HTTP/1.1": None}
