"""A policy means the same however it was saved, and a hostile one stops at a limit."""

import codecs
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liteshield import LiteShieldError, compile_policy, load_policy, resources
from liteshield.errors import Origin
from liteshield.policy.document import parse_document
from liteshield.policy.layer import Layer
from liteshield.policy.loader import preset_names
from liteshield.policy.merging import merge
from liteshield.policy.stored_tree import restore

CLEAN = """\
version: 1
command: [echo, "grüß 🙂"]
syscalls:
  block: [flock]
filesystem:
  - path: /etc/motd
    type: view
    content: |
      two
      lines
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_encodings_and_line_endings_give_the_same_plan(plan_of, mark, encoding, ending):
    plan = plan_of(mark + CLEAN.replace("\n", ending).encode(encoding))
    assert plan == plan_of(CLEAN.encode())
    assert (plan.command[1], plan.mounts[0].data) == ("grüß 🙂", "two\nlines\n")


@pytest.mark.parametrize("text", [CLEAN, "version: 1\n"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"])
def test_other_wide_encodings_are_refused_by_name(error_of, text, encoding):
    assert "UTF-16 needs a byte-order mark, and UTF-32 is not read" in error_of(text.encode(encoding))


@pytest.mark.parametrize("word", ["no", "true", "8080", "0755", "1.10", "1e3", "0x1F", "null", "~", "2024-01-02", "$A"])
def test_values_reach_the_program_as_written(plan_of, word):
    plan = plan_of(f"environment:\n  A: {word}\ncommand:\n  - {word}")
    assert (plan.environment, plan.command) == ((("A", word),), (word,))


@pytest.mark.parametrize("size", ["64M", "64m", "64MiB", "64 MB", "64Mi", "65536k", "0.0625G", "67108864"])
def test_sizes_are_binary_in_every_spelling(plan_of, size):
    assert plan_of(f"filesystem: [{{path: /tmp, type: tmpfs, size: {size}}}]").mounts[0].size == 64 << 20


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("8080:80", ("127.0.0.1", 8080, 80)),
        ("22:22/tcp", ("127.0.0.1", 22, 22)),
        ("0.0.0.0:1:65535", ("0.0.0.0", 1, 65535)),
        ('"[0::1]:8080:80"', ("::1", 8080, 80)),
    ],
)
def test_published_ports(plan_of, spec, expected):
    ((port, _),) = plan_of(f"network:\n  mode: proxy\n  publish:\n    - {spec}").publish
    assert port == expected


def test_a_udp_port_differs_from_the_tcp_port_with_its_numbers(plan_of):
    tcp, udp, both, reversed_ = (
        plan_of(f"network: {{mode: proxy, publish: [{ports}]}}")
        for ports in ("53:53", "53:53/udp", "53:53, 53:53/udp", "53:53/udp, 53:53")
    )
    assert [str(port) for port, _ in reversed_.publish] == ["127.0.0.1:53:53", "127.0.0.1:53:53/udp"]
    assert tcp.publish[0][0] != udp.publish[0][0]
    assert len({tcp.digest, udp.digest, both.digest}) == 3
    assert both.digest == reversed_.digest


def test_blank_keys_count_as_left_out(plan_of):
    assert plan_of("environment:\nfilesystem:\nhostname: null\nsyscalls:\n  block:\n---") == plan_of("")


def test_a_merge_key_yields_to_the_mappings_own_keys(plan_of):
    plan = plan_of("filesystem:\n- &a {path: /a, type: tmpfs, size: 1K}\n- {path: /b, <<: *a}")
    assert [(mount.path, mount.size, mount.origin.line) for mount in plan.mounts] == [("/a", 1024, 3), ("/b", 1024, 4)]


def test_a_file_of_exactly_4_mib_is_the_largest(plan_of, error_of):
    largest = b"version: 1\n#".ljust(4 << 20, b"x")
    assert plan_of(largest).mounts == ()
    assert "over 4 MiB" in error_of(largest + b"x")


def test_an_endless_file_is_not_read_to_its_end():
    with pytest.raises(LiteShieldError, match="over 4 MiB"):
        load_policy("/dev/zero")


def test_nesting_stops_at_32_levels(error_of):
    assert "must be a single value" in error_of("command: " + "[" * 31 + "]" * 31)
    assert "nested over 32 deep" in error_of("command: " + "[" * 32 + "]" * 32)
    assert "nested over 32 deep" in error_of("command: " + "[" * 100_000)


@pytest.mark.parametrize(
    ("first", "copies", "levels", "message"),
    [("x", 10, 9, "over 200,000 nodes"), ("x", 1, 40, "nested over 32"), ("x" * 5000, 10, 3, "expands to over 4 MiB")],
    ids=["nodes", "depth", "size"],
)
def test_aliases_count_as_what_they_expand_to(error_of, first, copies, levels, message):
    lines = [f"a{level + 1}: &a{level + 1} [{', '.join([f'*a{level}'] * copies)}]" for level in range(levels)]
    assert message in error_of("\n".join([f"a0: &a0 {first}", *lines]))


def test_an_extends_chain_stops_at_64_files(save):
    save("hostname: deep", "0.yaml")
    for index in range(1, 65):
        save(f"extends: [{index - 1}.yaml]", f"{index}.yaml")
    assert load_policy("63.yaml").hostname == "deep"
    with pytest.raises(LiteShieldError, match="over 64 files"):
        load_policy("64.yaml")


def compiled(text):
    return compile_policy(merge([Layer.from_text(text, Origin.named("p.yaml"))]))


WORDS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
KEYS = st.sampled_from(
    [
        "version",
        "extends",
        "replace",
        "engine",
        "command",
        "workdir",
        "hostname",
        "environment",
        "syscalls",
        "allow",
        "block",
        "on_violation",
        "filesystem",
        "path",
        "type",
        "source",
        "mode",
        "size",
        "content",
        "generate",
        "optional",
        "network",
        "publish",
        "<<",
        "[key]",
    ]
)
VALUES = st.recursive(
    st.none() | st.integers() | WORDS | st.sampled_from(["/", "host", "view", "tmpfs", "proxy", "@basic", "1:2"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
MOUNTS = st.builds(
    lambda kind, rest: {"path": "/a", "type": kind} | rest,
    st.sampled_from(["host", "tmpfs", "view", "hidden"]),
    st.dictionaries(KEYS, VALUES, max_size=2),
)


def assert_plan_or_placed_error(text):
    try:
        outcome = compiled(text)
    except LiteShieldError as error:
        outcome = error
    if isinstance(outcome, LiteShieldError):
        assert outcome.hint
        assert outcome.origin.line <= text.count("\n") + 1
        assert all(line.isprintable() for line in str(outcome).split("\n"))
    else:
        assert outcome.host_interface


@given(st.lists(WORDS, max_size=4), st.sampled_from([None, 2, "\t"]))
def test_json_is_read_as_json_means_it(command, indent):
    assert compiled(json.dumps({"version": 1, "command": command}, indent=indent)).command == tuple(command)


@given(st.dictionaries(KEYS, VALUES, max_size=3), st.lists(MOUNTS, max_size=2))
def test_any_structure_gives_a_plan_or_an_error_with_a_hint(settings, mounts):
    assert_plan_or_placed_error(json.dumps({"version": 1, "filesystem": mounts} | settings))


@given(st.integers(0, len(CLEAN)), st.integers(0, 3), st.text("\t\n :-[]{}&*!|>'\"%@#?\\U\x1b\xa0", max_size=4))
def test_any_slip_of_the_hand_gives_a_plan_or_an_error_with_a_hint(start, length, typed):
    assert_plan_or_placed_error(CLEAN[:start] + typed + CLEAN[start + length :])


def test_numbers_may_be_spelled_as_json_writers_do(plan_of):
    plan = plan_of(b'{"version": 1, "resources": {"cpus": 1.5e+00, "pids": 64.0}}')
    assert list(map(str, plan.limits)) == ["cpus: 1.5", "pids: 64"]


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b"```yaml\nversion: 1\n```\n", "p.yaml:1:1: error: the line is a Markdown fence"),
        (b'// Mine\n{\n"version": 1\n}\n', "p.yaml:1:1: error: a comment cannot start with //"),
        (b'{\n  /* Mine */\n  "version": 1\n}\n', "p.yaml:2:3: error: a comment cannot start with /*"),
        (b'{"version": 1, "resources": {"pids": 64.5}}', '"64.5" is not a number of'),
    ],
)
def test_what_other_formats_allow_is_named(error_of, content, error):
    assert error in error_of(content)


@pytest.mark.parametrize("name", preset_names())
def test_a_stored_preset_is_what_parsing_gives_even_after_an_edit(name):
    text = (resources.data("presets") / f"{name}.yaml").read_text()
    stored, origin = resources.data(f"{name}.preset.json").read_bytes(), Origin.of_preset(name, "file")
    for each in (text, f"hostname: edited\n{text}"):
        assert restore(stored, each, origin) == parse_document(each, origin)
