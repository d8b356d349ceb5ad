"""The recorder's readers of text that others wrote: arguments and DNS answers."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liteshield.errors import Origin
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.models import Secret, SecretWord
from liteshield.profile.record.addresses import Endpoint, unpack_address
from liteshield.profile.record.network import NetworkUse, Socket
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.secrets import state_command

ADDRESS = bytes([192, 0, 2, 1])


@pytest.mark.parametrize(
    ("word", "template", "value"),
    [
        ("--db-password=hunter2", "--db-password={}", "hunter2"),
        ("postgres://app:hunter2@db/app", "postgres://app:{}@db/app", "hunter2"),
        ("find . -exec mysql -phunter2 {} +", "find . -exec mysql -p{} {{}} +", "hunter2"),
        ("app --token hunter2; app --token hunter2", "app --token {}; app --token {}", "hunter2"),
        ("app --token hunter2 --secret hunter3 -v", "app --token {} -v", "hunter2 --secret hunter3"),
        ("{ghp_hunter2aaaaaaaaaaaaaaaaaaaaa}", "{}", "{ghp_hunter2aaaaaaaaaaaaaaaaaaaaa}"),
    ],
)
def test_a_credential_becomes_a_secret_that_gives_the_same_word(word, template, value):
    notes = Notes()
    words, secrets = state_command(["program", word, "last"], notes)
    assert (words[0], words[1].template, words[2]) == ("program", template, "last")
    assert value.join(words[1].pieces) == word
    assert list(secrets) == [words[1].secret]
    assert "hunter" not in repr((words, secrets, list(notes)))


def test_equal_values_share_a_secret_and_others_get_their_own():
    command = ["/opt/7-up.sh", "--password", "one", "--token", "one", "--password", "two"]
    words, secrets = state_command(command, Notes())
    assert [word.secret for word in words[2::2]] == ["password", "password", "password_2"]
    assert secrets == {"password": {"from_env": "UP_SH_PASSWORD"}, "password_2": {"from_env": "UP_SH_PASSWORD_2"}}


def answer(name):
    question = b"".join(bytes([len(label)]) + label for label in name.split(b".")) + b"\0\0\1\0\1"
    return struct.pack("!6H", 7, 0x8180, 1, 1, 0, 0) + question + struct.pack("!HHHIH", 0xC00C, 1, 1, 60, 4) + ADDRESS


def allowed_after(message):
    use = NetworkUse(Notes())
    use.receive_answer(message)
    use.connect(Socket(1), Endpoint(unpack_address(ADDRESS), 443))
    return use.allow([], has_read_hosts_file=False)


def test_an_answer_names_its_address_over_udp_and_tcp():
    message = answer(b"Example.ORG")
    assert allowed_after(message) == allowed_after(struct.pack("!H", len(message)) + message) == ["example.org:443"]


@pytest.mark.parametrize("name", [b"*.org", b"host", b"0.0.0.0/0", b"a b.org", b"\xff.org"])
def test_an_answer_cannot_widen_a_rule(name):
    assert allowed_after(answer(name)) == ["192.0.2.1:443"]


@given(st.integers(0, len(answer(b"example.org")) - 1), st.binary(max_size=3))
def test_a_damaged_answer_still_gives_one_rule(end, tail):
    assert len(allowed_after(answer(b"example.org")[:end] + tail)) == 1


@pytest.mark.parametrize(
    ("earlier", "name"),
    [
        (("/bin/mysql", SecretWord(secret="password", template="-p{}")), "password"),
        (("curl", SecretWord(secret="password", template="-ume:{}")), "password_2"),
        (("mysql",), "password_2"),
    ],
)
def test_an_appended_command_is_not_given_a_secret_that_was_meant_for_another(earlier, name):
    policy = MergedPolicy(command=earlier, secrets={"password": (Secret(file="/a"), Origin.named("p.yaml"))})
    words, secrets = state_command(["mysql", "-phunter2"], Notes(), policy)
    assert (words[1].secret, list(secrets)) == (name, [name])
