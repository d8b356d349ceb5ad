"""Rendering a policy, and writing the file."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from liteshield import LiteShieldError
from liteshield.errors import Origin
from liteshield.policy.layer import Layer
from liteshield.policy.writer import as_layer, render_policy, write_file

TRICKY = ["no", "null", "~", "1e3", "0755", "-", "--", "a: b", "a #b", "*a", "<<", ".inf", "\x85", "\ufeff", "{a}", ""]
TEXT = st.sampled_from(TRICKY) | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)


@given(st.lists(TEXT, max_size=4), TEXT, TEXT)
def test_any_text_reads_back_unchanged_here_and_in_another_parser(words, value, header):
    data = {
        "command": words,
        "environment": {"A": value},
        "filesystem": [{"path": "/a", "type": "view", "content": value}],
    }
    text = render_policy(data, [header])
    assert Layer.from_text(text, Origin.named("p")).policy == as_layer(data).policy
    assert YAML(typ="safe", pure=True).load(text) == {"version": 1, **data}
    assert all(line.isprintable() for line in text.split("\n"))


def test_syscalls_are_under_their_class_and_mounts_take_a_line_each():
    mounts = [{"path": "/a", "type": "host", "source": "./a"}, {"path": "/b", "type": "tmpfs", "size": 1 << 26}]
    text = render_policy({"workdir": None, "syscalls": {"allow": ["mmap", "read"]}, "filesystem": mounts}, ["Hello"])
    assert text.splitlines() == [
        "# Hello",
        "version: 1",
        "syscalls:",
        "  allow:",
        "    # delegable: served outside the host kernel",
        "    - read",
        "    # non-delegable: passed to the kernel with checked arguments",
        "    - mmap",
        "filesystem:",
        "  - {path: /a, type: host, source: ./a, mode: ro}",
        "  - {path: /b, type: tmpfs, size: 64M}",
    ]


def test_an_empty_allow_stays_because_an_absent_one_allows_the_most():
    assert render_policy({"syscalls": {"allow": [], "block": []}}) == "version: 1\nsyscalls:\n  allow: []\n"


def test_text_that_yaml_cannot_hold_is_an_error():
    with pytest.raises(LiteShieldError, match="not UTF-8"):
        render_policy({"command": ["\udcff"]})


def test_a_file_is_replaced_through_its_link_and_keeps_its_mode(save):
    target = Path(save(""))
    target.chmod(0o600)
    Path("link").symlink_to(target)
    write_file("link", "new")
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)
    assert sorted(path.name for path in Path().iterdir()) == ["link", "p.yaml"]
