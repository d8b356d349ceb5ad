"""Conversations with the gateway. targets/gateway.py gives the steps their meaning."""

SEPARATOR = b"\xff|"
API, OTHER, PLAIN, SECURE, BY_ADDRESS, AUDITED = range(6)


def step(letter, text="", number=0):
    return letter.encode() + bytes([number]) + text.encode("latin-1")


def visit(site, *steps, options=""):
    return SEPARATOR.join([step("o", options, site), *steps])


def head(line, *headers):
    return "".join(f"{each}\r\n" for each in (line, *headers, ""))


def request(start="GET /v1/a", *headers, body=None, version="1.1", cut=0):
    text = head(f"{start} HTTP/{version}", "Host: {host}", *headers)
    return step("s", text, cut) if body is None else step("l", text + body, cut)


def response(status="200 OK", *headers, body=None, cut=0):
    text = head(f"HTTP/1.1 {status}", *headers)
    return step("S", text, cut) if body is None else step("L", text + body, cut)


def wait(choice):
    return step("t", number=choice)


CHUNKED, GZIP = "Transfer-Encoding: chunked", "Content-Encoding: gzip"
GET, OK, IN_CHUNKS = request(), response(body="fine"), response("200 OK", CHUNKED)
UPLOAD = request("POST /v1/a", CHUNKED)
UPGRADE = ("Connection: Upgrade", "Upgrade: websocket")
OPEN_SOCKET, SWITCH = request("GET /socket", *UPGRADE), response("101 Switching", *UPGRADE)


def exchanges():
    echo = response("200 {secret}", "X-Echo: {quoted}", "{hex}: a", "Alt-Svc: h3", body="{secret} {base64}\n", cut=9)
    for site in range(10):
        yield visit(site, request("GET /v1/./b/../%61?q=1", "Authorization: mine"), echo, request("DELETE /admin"))
    yield visit(API, request("HEAD /v1/a"), response("200 OK", "Content-Length: 5", GZIP), GET, response("204 None"))
    yield visit(API, request("PUT /npm/@a%2fb/x", body="{}"), OK, request("GET /public/a/.", cut=7), OK, wait(8))
    yield visit(API, request(version="1.0"), response("103 Hints"), IN_CHUNKS, step("K", "{secret}"), step("K"))
    yield visit(API, GET, response("103 Hints", "Link: {secret}"), response(), step("S", "{start}"), step("E"))
    yield visit(API, GET, OK, step("S", "unasked"), GET, OK, GET, step("E"))
    yield visit(API, GET + GET[2:], OK, OK, step("e"))
    yield visit(API, request("GET /v1/a", "Connection: close, x-a", "X-A: b", "Upgrade: h2c"), OK)


def bodies():
    yield visit(API, request("POST /v1/a", body="a=1", cut=30), OK, GET, OK)
    yield visit(API, request("POST /v1/a", body=head("DELETE /admin HTTP/1.1")), OK, GET, OK)
    yield visit(API, UPLOAD, step("k", "one", 2), step("k"), OK, GET, OK)
    yield visit(API, UPLOAD, step("k", "one"), OK, step("k", "two"), wait(3))
    yield visit(API, UPLOAD, step("s", "0\r\nX-Late: a\r\n\r\n"))
    yield visit(API, UPLOAD, step("k", "one"), wait(7))
    yield visit(API, UPLOAD, step("R"), step("k", "one"), step("e"))
    yield visit(API, UPLOAD, IN_CHUNKS, step("s", "no size\r\n"))
    yield visit(API, request("POST /v1/a", "Expect: 100-continue", "Content-Length: 2"), response("100 Go"), OK)
    yield visit(API, request("POST /v1/a", "Content-Length: 900000"), step("P"), step("f", "x", 200), step("P"), OK)
    yield visit(API, request("POST /v1/a", "Content-Length: 9"), wait(5))


def streams():
    halves = [step("K", "a\n{start}"), wait(1), step("K", "{end} b")]
    yield visit(API, GET, IN_CHUNKS, step("K", "data"), wait(1), *halves, step("S", "0\r\nX-Late: {secret}\r\n\r\n"))
    packed = response("200 OK", CHUNKED, GZIP)
    yield visit(API, GET, packed, step("Z", "{start}"), step("Z", "{end}", 1), step("Z", "{hex}", 1), step("K"))
    yield visit(API, GET, packed, step("Z", "cut"), step("K"))
    yield visit(API, GET, packed, step("p"), step("B", "\n", 255), step("B", "\n", 255), step("r"))
    yield visit(API, GET, response("200 OK", GZIP, body="damaged"))
    yield visit(API, GET, response("200 OK", "Content-Encoding: br", body="?"))
    yield visit(PLAIN, GET, response(), step("p"), step("F", "x", 200), step("p"), step("R"))
    yield visit(API, GET, step("S", "no response\r\n\r\n"))


def websockets():
    halves = [step("W", "{start}", 0x01), step("W", "{secret}", 0x89), step("W", "{end}\xc3\xa9", 0x80)]
    others = [step("W", "{hex}", 0x82), step("W", "", 0x8A), step("W", "\x03\xe8{secret}", 0x88)]
    for site in (API, PLAIN, SECURE):
        yield visit(site, OPEN_SOCKET, SWITCH, step("s", "anything"), *halves, *others, step("e"), step("E"))
    yield visit(API, OPEN_SOCKET, SWITCH, step("W", "", 0x88), step("r"))
    yield visit(API, OPEN_SOCKET, SWITCH, step("W", "packed", 0xC1))
    yield visit(API, OPEN_SOCKET, response("101 Switching", "Upgrade: h2c"))
    yield visit(API, OPEN_SOCKET, response("101 Switching", *UPGRADE, "Sec-WebSocket-Extensions: permessage-deflate"))
    yield visit(API, OPEN_SOCKET, request("DELETE /admin"), OK)
    yield visit(API, request("POST /v1/a", *UPGRADE))


def refusals():
    paths = ["/v1/%2e%2e/a", "/v1/..;/a", "/v1/%", "/v1/%00", "/v1/a\\b", "/v1/%2525252561", "/v1//a", "*", "/npm/@/x"]
    starts = [*(f"GET {path}" for path in paths), "CONNECT a:1", "POST /v1/a?_method=PUT", "HEAD /", "PUT /npm/@%2F"]
    yield from (visit(API, request(start), OK) for start in starts)
    headers = ["X-Forwarded-Host: a", "X-HTTP-Method-Override: PUT", "X-Original-URL: /admin", "A: b\r\n c", "A: \x01"]
    headers += ["A: b\nB: c", f"{CHUNKED}\r\nContent-Length: 1", "Transfer-Encoding: gzip", "Host: other.test"]
    yield from (visit(API, request("GET /v1/a", header), OK) for header in headers)
    yield visit(API, step("s", head("GET /v1/a HTTP/1.1", "Host: other.test")))
    yield visit(API, request(version="2.0"))
    yield visit(API, request("POST /v1/a", CHUNKED, version="1.0"))
    yield visit(API, step("s", "GET /v1/"), wait(4), step("s", "more"), wait(3))
    yield visit(API, step("s", "GET /v1/"), step("f", "a", 17))


def failed_connections():
    for options in ("distrusts", "misnames", "raw", "refused", "silent", "impostor"):
        yield visit(SECURE, GET, wait(6), options=options)
    yield visit(SECURE, wait(4), options="raw")
    yield visit(SECURE, step("s", "\x16\x03\x01\x00\x04\x01\x00\x00\x00"), options="raw")
    yield visit(SECURE, GET, OK, options="bare")


def past_findings():
    yield visit(API, request("POST /v1/a", body="DELETE\xa0/admin\xa0HTTP/1.1\r\nX: "), OK, GET, OK)
    yield visit(API, request("POST /v1/a?.method=DELETE"), OK)
    yield visit(API, request("GET /v1/a", "X.Original.URL: /admin"), OK)
    yield visit(OTHER, GET, response("200 OK", "Content-Length: {secret}"))


def seeds():
    for group in (exchanges, bodies, streams, websockets, refusals, failed_connections, past_findings):
        yield from group()
