"""The gateway's reading of paths, its masking of secrets in streams, and its report of a fault of its own."""

import asyncio
import base64
import fnmatch
import posixpath
import socket
import tracemalloc
from urllib.parse import unquote

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from liteshield.gateway import main, websockets, workload_side
from liteshield.gateway.masking import Masker, Secrets
from liteshield.gateway.paths import UnclearPathError, matches, normalise
from liteshield.gateway.settings import Host

SECRET = b"key-0123456789"
PARTS = ["/", "/", ".", "..", "a", "v1", "%2e", "%2F", "%2f", "%5c", "%25", "2e", "2f", ";", "%61", "%20", "%"]
PATHS = st.lists(st.sampled_from(PARTS), max_size=8).map(lambda parts: "/v1/" + "".join(parts))


@pytest.mark.parametrize(
    ("stated", "normal"),
    [
        ("/a/./b/../c", "/a/c"),
        ("/../a", "/a"),
        ("/a/b/..", "/a/"),
        ("/%7e%61%2f%c3%a9", "/~a%2F%C3%A9"),
        ("/.a", "/.a"),
    ],
)
def test_a_path_has_one_spelling(stated, normal):
    assert normalise(stated) == normal


@given(PATHS)
@example("/v1/%252e%252e/a")
@example("/v1/..;/a")
@example("/v1//../a")
def test_no_server_reads_an_admitted_path_as_one_outside_its_pattern(stated):
    try:
        path = normalise(stated)
    except UnclearPathError:
        return
    assert normalise(path) == path
    if matches("/v1/*", path):
        for reading in (path, unquote(path), unquote(unquote(path)).replace("\\", "/").replace(";", "/")):
            assert f"{posixpath.normpath(reading)}/".startswith("/v1/")


@given(st.text("ab*", max_size=6), st.text("ab", max_size=8))
def test_a_star_stands_for_any_text(pattern, path):
    assert matches(f"/{pattern}", f"/{path}") == fnmatch.fnmatchcase(path, pattern)


def test_an_escaped_slash_is_matched_only_where_a_pattern_spells_it():
    assert not matches("/npm/*", "/npm/@scope%2Fname")
    assert matches("/npm/@*%2F*", "/npm/@scope%2Fname")
    assert not matches("/npm/@*%2F*", "/npm/@scope%2Fname%2Fmore")


@given(
    st.lists(st.sampled_from([SECRET, SECRET[:5], SECRET[4:9], b"k", b"\n", b"\xff", b"text "]), max_size=8),
    st.lists(st.integers(1, 20), min_size=1),
)
def test_a_stream_is_masked_as_its_whole_would_be_wherever_it_is_cut(parts, sizes):
    secrets, whole = Secrets([SECRET, SECRET[4:9]]), b"".join(parts)
    masker, shown, rest = Masker(secrets), b"", whole
    for size in sizes:
        shown, rest = shown + masker.feed(rest[:size]), rest[size:]
    shown += masker.feed(rest) + masker.finish()
    assert shown == whole.replace(SECRET, b"*" * len(SECRET)).replace(SECRET[4:9], b"*****")


@pytest.mark.parametrize("cut", range(1, len(SECRET)))
def test_a_pause_within_a_secret_shows_at_most_three_of_its_bytes(cut):
    masker = Masker(Secrets([SECRET]))
    shown = masker.feed(b"\n" + SECRET[:cut]) + masker.pause() + masker.feed(SECRET[cut:]) + masker.finish()
    assert shown == b"\n" + (SECRET[:cut] if cut < 4 else b"").ljust(len(SECRET), b"*")


def test_what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one_twice():
    secrets = Secrets([SECRET])

    def echoed(guess):
        masker = Masker(secrets)
        return masker.feed(guess), masker.pause()

    assert echoed(b"key-9") == (b"", b"key-9")
    assert echoed(b"key-0") == echoed(b"key-01") == echoed(b"key-09") == (b"", b"")
    assert echoed(b"a line\n") == (b"a line\n", b"")


@pytest.mark.parametrize("before", [b"", b"a", b"ab"])
def test_a_secret_is_masked_at_any_place_in_base64(before):
    encoded = base64.b64encode(before + SECRET + b"after")
    assert Secrets([SECRET]).mask(encoded).count(b"*") >= len(SECRET) * 4 // 3 - 1


@pytest.mark.parametrize(
    "echo",
    [
        rb"ab+c/d\u003d",
        rb"ab\u002Bc/d=",
        b"ab+c&#x2F;d=",
        b"ab+c&#x2F;d&#x3D;",
        b"ab&#43;c/d=",
        b"61622B632F643D",
    ],
)
def test_a_secret_is_masked_as_common_encoders_spell_it(echo):
    assert Secrets([b"ab+c/d="]).mask(echo) == b"*" * len(echo)


def test_a_fault_in_serving_a_connection_is_reported_without_its_text(monkeypatch, capsys):
    def fail(*_):
        raise KeyError(SECRET)

    monkeypatch.setattr(workload_side, "admit", fail)
    client, served = socket.socketpair()
    with client:
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        site = main._Site(Host("api.test", 80, False, [], None, "", None, False), served, None, lambda: None)
        asyncio.run(main._serve_client(site, served))
    report = capsys.readouterr().out
    assert "the gateway has met a fault of its own: KeyError" in report
    assert SECRET.decode() not in report


def test_what_a_server_sends_after_closing_a_websocket_is_not_kept():
    masker, closing = websockets._MessageMasker(Secrets([SECRET])), b"\x88\x02\x03\xe8"
    assert masker.feed(closing) == closing
    tracemalloc.start()
    try:
        assert not any(masker.feed(bytes(1 << 16)) for _ in range(32))
        assert tracemalloc.get_traced_memory()[0] < 1 << 20
    finally:
        tracemalloc.stop()
