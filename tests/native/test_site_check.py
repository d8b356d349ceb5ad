"""Seeded properties of the check that a TLS or HTTP client asks only for allowed sites. It runs with sanitisers."""

import contextlib
import random
import ssl
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from liteshield.policy.destinations import METADATA_SERVICES

NATIVE = Path(__file__).parents[2] / "native"
ALLOWED = ["good.example", "GOOD.Example", "a.b.fine.example"]
FORBIDDEN = ["evil.example", "fine.example", "good.example.evil.example", "xgood.example", "mail.example"]

Ask = Callable[[list[str]], list[str]]


@pytest.fixture(scope="module")
def ask(tmp_path_factory: pytest.TempPathFactory) -> Ask:
    driver = tmp_path_factory.mktemp("egress") / "driver"
    net = NATIVE / "lib" / "network"
    rules = (net / name for name in ("egress.c", "upstream_address.c", "virtual_names.c"))
    sources = (Path(__file__).with_name("egress_driver.c"), *rules, *(net / "sites").glob("*.c"))
    flags = ("-O1", "-D_GNU_SOURCE", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-no-pie")
    includes = (f"-iquote{NATIVE}", f"-iquote{NATIVE.parent / 'build' / 'templates'}")
    subprocess.run(["gcc", *flags, *includes, *sources, "-o", driver], check=True, timeout=300)

    def run(lines: list[str]) -> list[str]:
        # Older sanitisers cannot start under the address randomisation of newer kernels.
        text = "".join(f"{line}\n" for line in lines)
        result = subprocess.run(["setarch", "-R", driver], input=text, capture_output=True, text=True, timeout=120)
        assert (result.stderr, result.returncode) == ("", 0)
        return result.stdout.splitlines()

    return run


def pieces(data: bytes, draw: random.Random) -> list[bytes]:
    cuts = sorted(draw.sample(range(1, len(data)), min(len(data) - 1, draw.choice([0, 1, 5, 10_000]))))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def stream(data: bytes, draw: random.Random) -> str:
    return " ".join([str(draw.choice([7, 100, 1 << 20])), *(piece.hex() for piece in pieces(data, draw))])


def client_hello(name: str | None) -> bytes:
    """What OpenSSL really sends, without the record's header."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    return sent.read()[5:]


def in_records(message: bytes, draw: random.Random) -> bytes:
    noise = [b"", b"", b"", b"\x16\x03\x01\x00\x00", b"\x15\x03\x03\x00\x02\x01\x5a"]
    return b"".join(
        draw.choice(noise) + b"\x16\x03\x01" + len(part).to_bytes(2) + part for part in pieces(message, draw)
    )


def http_request(name: str, draw: random.Random) -> bytes:
    """Its body may look like a request for a forbidden site."""
    body = draw.choice([b"GET / HTTP/1.1\r\nHost: evil.example\r\n\r\n", draw.randbytes(draw.randrange(2, 900))])
    chunks = b"".join(b"%X;x=y\r\n%s\r\n" % (len(part), part) for part in pieces(body, draw))
    framing, payload = draw.choice(
        [
            ("Accept: */*", b""),
            (f"Content-Length: {len(body)}", body),
            ("transfer-encoding: gzip, Chunked", chunks + b"0\r\nExpires: never\r\n\r\n"),
        ]
    )
    host = draw.choice(["Host: {}", "host:{}:8443", "HOST: \t{}. "]).format(name)
    headers = draw.sample([host, framing, "Cookie: " + "c" * draw.randrange(2000), "X-Host: evil.example"], 4)
    line = draw.choice(["GET / HTTP/1.1", "OPTIONS * HTTP/1.1", "\r\nPOST  /" + "p" * 900 + "  HTTP/1.0"])
    return draw.choice(["\r\n", "\n"]).join([line, *headers, "", ""]).encode() + payload


def test_a_stream_passes_whole_exactly_if_each_site_is_allowed(ask: Ask) -> None:
    draw = random.Random(0)
    hellos = {name: client_hello(name) for name in ALLOWED + FORBIDDEN}
    cases = []
    for _ in range(300):
        name = draw.choice(ALLOWED + FORBIDDEN)
        if draw.random() < 0.5:
            data = in_records(hellos[name], draw) + b"\x17\x03\x03" + draw.randbytes(50)
        else:
            earlier = [http_request(draw.choice(ALLOWED), draw) for _ in range(draw.randrange(3))]
            data = b"".join([*earlier, http_request(name, draw)])
        cases.append((name, data))
    for (name, data), answer in zip(cases, ask([stream(data, draw) for _, data in cases]), strict=True):
        if name in ALLOWED:
            assert answer == f"passed {len(data)}", data
        else:
            assert answer.startswith(f"{name}:443 refused"), data


def test_the_byte_that_completes_a_forbidden_name_never_leaves(ask: Ask) -> None:
    hello = client_hello("evil.example")
    streams = [b"\x16\x03\x01" + len(hello).to_bytes(2) + hello, b"GET / HTTP/1.1\r\nHost: evil.example\r\n\r\n"]
    answers = ask([f"1 {data.hex(' ')}" for data in streams])
    ends = [streams[0].index(b"evil.example") + len("evil.exampl"), streams[1].index(b"\n\r\n")]
    assert answers == [f"evil.example:443 refused {end}" for end in ends]


GOOD = b"GET / HTTP/1.1\r\nHost: good.example\r\n"
TUNNEL_THAT_NAMES_THE_PROXY = b"CONNECT mail.example:25 HTTP/1.1\r\nHost: good.example:443\r\n\r\n"


@pytest.mark.parametrize(
    ("data", "verdict"),
    [
        (b"GET / HTTP/1.0\r\n\r\n", "passed"),
        (b"GET / HTTP/1.1\r\nHost: 192.0.2.1\r\n\r\n", "passed"),
        (b"GET / HTTP/1.1\r\nHost: 192.0.2.2\r\n\r\n", "192.0.2.2:443 refused"),
        (b"GET / HTTP/1.1\r\nHost: [2001:db8::1]:443\r\n\r\n", "[2001:db8::1]:443 refused"),
        (b"GET / HTTP/1.1\r\nHost: evil.example", "evil.example:443 refused"),
        (b"GET / HTTP/1.1\r\nHost : evil.example\r\n\r\n", "evil.example:443 refused"),
        (GOOD + b"Host: evil.example\r\n\r\n", "evil.example:443 refused"),
        (b"GET http://evil.example/ HTTP/1.1\r\nHost: good.example\r\n\r\n", "evil.example:80 refused"),
        (b"GET https://good.example/ HTTP/1.1\r\nHost: good.example\r\n\r\n", "passed"),
        (b"GET http://evil.example/\r\n", "evil.example:80 refused"),
        (b"CONNECT evil.example:443 HTTP/1.1\r\n\r\n", "evil.example:443 refused"),
        (b"CONNECT mail.example:25 HTTP/1.1\r\nHost: mail.example:25\r\n\r\nEHLO me\r\n", "passed"),
        (
            b"CONNECT good.example:443 HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nHost: evil.example\r\n",
            "evil.example:443 refused",
        ),
        (2 * TUNNEL_THAT_NAMES_THE_PROXY, "passed"),
        (TUNNEL_THAT_NAMES_THE_PROXY + GOOD, "good.example:25 refused"),
        (TUNNEL_THAT_NAMES_THE_PROXY + b"GET http://good.example/ HTTP/1.1\r\n", "good.example:80 refused"),
        (b"GET http://mail.example:25/ HTTP/1.1\r\nHost: good.example:443\r\n\r\n", "passed"),
        (b"GET http://mail.example:25/ HTTP/1.1\r\nHost: evil.example:443\r\n\r\n", "evil.example:25 refused"),
        (b"GET ftp://good.example/ HTTP/1.1\r\n\r\n", "good.example:21 refused"),
        (b"GET https://me:p%40ss@good.example/ HTTP/1.1\r\n\r\n", "passed"),
        (b"GET https://good.example@evil.example/ HTTP/1.1\r\n\r\n", "evil.example:443 refused"),
        (b"GET https://evil.example/@good.example/ HTTP/1.1\r\n\r\n", "evil.example:443 refused"),
        (b"GET https://evil.example\\@good.example/ HTTP/1.1\r\n\r\n", "unclear refused"),
        (b"GET https://me@evil.example@good.example/ HTTP/1.1\r\n\r\n", "unclear refused"),
        (b"GET / HTTP/1.1\r\nHost: evil.example#.fine.example\r\n\r\n", "unclear refused"),
        (b"GET / HTTP/1.1\r\nHost: evil.example\0.fine.example\r\n\r\n", "unclear refused"),
        (b"GET / HTTP/1.1\r\nHost:\r\n evil.example\r\n\r\n", "unclear refused"),
        (b"GET / HTTP/1.1\r\nA: b\rHost: evil.example\r\n\r\n", "unclear refused"),
        (b"M" * 400 + b" http://evil.example/ HTTP/1.1\r\n\r\n", "unclear refused"),
        (GOOD + b"Content-Length: 5\r\nContent-Length: 50\r\n\r\n", "unclear refused"),
        (GOOD + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n", "unclear refused"),
        (GOOD + b"Transfer-Encoding: chunked\r\n\r\n0x10\r\n", "unclear refused"),
        (b"GET http://evil.example:0/\r\n", "unclear refused"),
        (b"GET " + b"s" * 400 + b"://evil.example/\r\n", "unclear refused"),
        (b"POST /\r\nHost: evil.example\r\n\r\n", "evil.example:443 refused"),
        (b"POST http://evil.example/\r\n\r\n", "evil.example:80 refused"),
        (b"POST " + b"s" * 400 + b"://a/\r\nHost: evil.example\r\n\r\n", "evil.example:443 refused"),
        (b"SETUP / RTSP/1.0\r\nHost: evil.example\r\n\r\n", "evil.example:443 refused"),
        (b"CONNECT evil.example:443\r\n\r\n", "evil.example:443 refused"),
        (b"GET /\r\nTransfer-Encoding: x\r\nHost: evil.example\r\n\r\n", "unclear refused"),
        (b"PLAY rtsp://good.example/a RTSP/1.0\r\nCSeq: 1\r\n\r\n$\0\0\2\r\r", "passed"),
        (b"REQMOD icap://good.example/ ICAP/1.0\r\n\r\nGET / HTTP/1.1\r\nHost: evil.example\r\n\r\n", "passed"),
        (b'CONNECT {"verbose":false}\r\n', "passed"),  # NATS
        (b"GET user:" + b"k" * 400 + b"\r\n", "passed"),
        (b"GET key\r\n more\r\n", "passed"),
        (GOOD + b"Transfer-Encoding: chunked\r\n\r\n2;\nxx\r\n", "unclear refused"),
        (GOOD + b"Upgrade: websocket\r\n\r\n\x81\x85Host: evil.example\r\n", "passed"),
        (b"*2\r\n$3\r\nGET\r\n$19\r\nhttp://evil.example\r\n", "passed"),
        (b"get http://evil.example/\r\n", "passed"),
        (b"SSH-2.0-OpenSSH_9.2\r\n\0\0\0", "passed"),
        (b"\x16\x03\x00\x00\x07\x01\x00\x00\x00\x00\x00\x00\xdd\x07" + bytes(776), "passed"),  # MongoDB, by chance
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_odd_requests_and_other_protocols(ask: Ask, data: bytes, verdict: str) -> None:
    assert ask([f"1000 {data.hex()}"])[0].rpartition(" ")[0] == verdict


def test_a_hello_without_a_name_passes_and_a_second_name_counts(ask: Ask) -> None:
    draw = random.Random(1)
    extension = b"\0\0\0\x11\0\x0f\0\0\x0cevil.example"
    hello = client_hello("good.example")
    doubled = b"\1" + (len(hello) - 4 + len(extension)).to_bytes(3) + hello[4:] + extension
    answers = ask([stream(in_records(message, draw), draw) for message in (client_hello(None), doubled)])
    assert [answer.rpartition(" ")[0] for answer in answers] == ["passed", "evil.example:443 refused"]


def test_a_hello_of_an_unknown_version_is_judged_too(ask: Ask) -> None:
    """Under TLS 1.3 an extension gives the version, and a server must then ignore this field."""
    hello = client_hello("evil.example")
    message = hello[:4] + b"\2\0" + hello[6:]
    draw = random.Random(3)
    assert ask([stream(in_records(message, draw), draw)])[0].startswith("evil.example:443 refused")


def test_nothing_that_follows_a_bare_carriage_return_leaves(ask: Ask) -> None:
    data = b"GET / HTTP/1.1\rHost: evil.example\r\r"
    assert ask([f"1 {data.hex(' ')}"]) == [f"unclear refused {data.index(b'Host')}"]


def test_damaged_streams_stay_in_bounds_and_split_alike(ask: Ask) -> None:
    draw = random.Random(2)
    hello = client_hello("good.example")
    lines = []
    for _ in range(1000):
        data = bytearray(draw.choice([in_records(hello, draw), http_request("good.example", draw) * 2]))
        for _ in range(draw.randrange(1, 6)):
            data[draw.randrange(min(len(data), 400))] = draw.choice(b"\0\1\n\r :[]\xff")
        lines += [f"100000 {data.hex()}", stream(bytes(data), draw)]
    verdicts = [answer.rpartition(" ")[0] for answer in ask(lines)]
    assert verdicts[::2] == verdicts[1::2]
    assert {"passed", "unclear refused"} <= set(verdicts)


def test_neither_a_name_nor_a_wide_network_leads_to_a_metadata_service(ask: Ask) -> None:
    for address in METADATA_SERVICES:
        questions = [f"? {address} 443", f"? {address} 9", f"? {address} 53", f"? {address + 1} 9"]
        assert ask(questions) == ["denied", "denied", "permitted", "permitted"]
