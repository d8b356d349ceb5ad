"""The recorder's readers of text that others wrote: arguments and DNS answers."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liteshield.profile.record.addresses import Endpoint, unpack_address
from liteshield.profile.record.network import NetworkUse, Socket
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.secrets import without_secrets

ADDRESS = bytes([192, 0, 2, 1])


@pytest.mark.parametrize(
    "words",
    [
        ["--requirepass", "hunter2"],
        ["--db-password=hunter2"],
        ["--api-key", "hunter2"],
        ["-Dservice.token=hunter2"],
        ["PGPASSWORD=hunter2"],
        ["postgres://app:hunter2@db/app"],
        ["Authorization: Basic hunter2"],
        ["server --masterauth hunter2 &"],
        ["ghp_hunter2" + "x" * 29],
    ],
)
def test_a_secret_is_left_out_with_a_warning_that_does_not_repeat_it(words):
    notes = Notes()
    assert without_secrets(["program", "-v", *words, "last"], notes) == ["program", "-v", "last"]
    (note,) = notes
    assert "hunter2" not in note.message


@pytest.mark.parametrize(
    "words",
    [
        ["--password-file", "/run/password"],
        ["--no-auth", "input"],
        ["--auth", "--verbose"],
        ["--auth=none"],
        ["--max-tokens", "100"],
        ["--bypass", "cache"],
        ["--private-key", __file__],
        ["https://example.org:8443/a@b"],
    ],
)
def test_an_ordinary_argument_stays(words):
    notes = Notes()
    assert without_secrets(["program", *words], notes) == ["program", *words]
    assert list(notes) == []


def answer(name):
    question = b"".join(bytes([len(label)]) + label for label in name.split(b".")) + b"\0\0\1\0\1"
    return struct.pack("!6H", 7, 0x8180, 1, 1, 0, 0) + question + struct.pack("!HHHIH", 0xC00C, 1, 1, 60, 4) + ADDRESS


def allowed_after(message):
    use = NetworkUse(Notes())
    use.receive_answer(message)
    use.connect(Socket(1), Endpoint(unpack_address(ADDRESS), 443))
    return use.allow([])


def test_an_answer_names_its_address_over_udp_and_tcp():
    message = answer(b"Example.ORG")
    assert allowed_after(message) == allowed_after(struct.pack("!H", len(message)) + message) == ["example.org:443"]


@pytest.mark.parametrize("name", [b"*.org", b"host", b"0.0.0.0/0", b"a b.org", b"\xff.org"])
def test_an_answer_cannot_widen_a_rule(name):
    assert allowed_after(answer(name)) == ["192.0.2.1:443"]


@given(st.integers(0, len(answer(b"example.org")) - 1), st.binary(max_size=3))
def test_a_damaged_answer_still_gives_one_rule(end, tail):
    assert len(allowed_after(answer(b"example.org")[:end] + tail)) == 1
