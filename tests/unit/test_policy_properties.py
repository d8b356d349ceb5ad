"""The loader, over every key of a policy and over any graph of `extends`."""

import copy
import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liteshield import LiteShieldError, compile_policy, explain, load_policy
from liteshield.compiler.plan_file import encode_plan
from liteshield.errors import Origin
from liteshield.policy.document import Node
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.models import Policy
from liteshield.policy.validation import validate

ORIGIN = Origin.named("test")
LEFT_OUT = object()
SHARED = {
    "version": 1,
    "replace": ["network.allow"],
    "extends": ["container"],
    "command": ["echo"],
    "workdir": "/data",
    "user": "1:2",
    "hostname": "box",
    "umask": "027",
    "environment": {"A": "b"},
    "secrets": {"one": {"file": "key", "env": "KEY"}, "two": {"from_env": "TWO"}},
    "syscalls": {
        "allow": ["@basic", {"name": "socket", "args": [{"index": 0, "op": "eq", "value": 2, "mask": 15}]}],
        "block": ["kill"],
        "on_violation": "kill",
    },
    "resources": {"memory": "64M", "cpus": 1.5, "pids": 99, "nofile": 99, "timeout": "1m"},
    "lint": {"ignore": [{"rule": "one", "reason": "why", "expires": "2030-01-01"}]},
}
POLICIES = {
    "userspace": SHARED
    | {
        "filesystem": [
            {"path": "/data", "type": "host", "source": "data", "mode": "rw", "optional": True, "sockets": True},
            {"path": "/tmp", "type": "tmpfs", "size": "1M"},
            {"path": "/copy", "type": "overlay", "source": "/usr", "size": "1M", "hide": ["*.pem"]},
            {"path": "/disk", "type": "ext2", "source": "disk.img", "mode": "rw", "cache": "16M"},
            {"path": "/own", "type": "plugin", "program": "own", "arguments": ["x"], "host_calls": ["getrandom"]},
            {"path": "/proc", "type": "proc"},
            {"path": "/motd", "type": "view", "content": "hello"},
        ],
        "network": {
            "mode": "stack",
            "tap": {"name": "tap0", "addresses": ["192.0.2.2/24"], "gateways": ["192.0.2.1"]},
            "allow": ["*.example.org:1-9/udp", "192.0.2.0/24:*"],
        },
        "scheduling": {"policy": "batch", "priority": 5, "cpus": "0-1", "futex_slots": 64},
        "services": {"fs": {"cpus": 0, "spin": "50us"}},
    },
    "host": SHARED
    | {
        "engine": "host",
        "users": ["3:4"],
        "capabilities": ["setuid", "setgid"],
        "sysctls": {"net.core.somaxconn": 99},
        "watch_files": True,
        "network": {"mode": "switch", "publish": ["[::1]:8080:80"]},
        "scheduling": {"policy": "fifo", "priority": 5},
    },
}
ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 2**31, 2**32, 2**63, 2**64, 1e300, 1e-300, [], {}, [None], [[]], {"": ""}),
    *(
        "",
        " ",
        "\0",
        "\n",
        "\ud800",
        "٣",
        "²",
        "/",
        "..",
        "a=b",
        "x" * 5000,
        "9" * 5000,
        "nan",
        "inf",
        "-0",
        "0x",
        "1e9",
    ),
    *("99999999999G", "99999999999h", "0-99999999999", "4294967295:4294967295", "0:0", "[::]:0"),
]


def loaded(files: dict[str, object], first: str) -> MergedPolicy:
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            Path(scratch, name).write_text(json.dumps(content))
        return load_policy(Path(scratch, first))


def places(value: object, path: tuple = ()) -> Iterator[tuple]:
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in inner:
        yield (*path, key)
        yield from places(item, (*path, key))


def test_the_samples_are_valid_and_have_every_key() -> None:
    assert {key for policy in POLICIES.values() for key in policy} == Policy.model_fields.keys()
    for policy in POLICIES.values():
        assert encode_plan(compile_policy(loaded({"p.yaml": policy}, "p.yaml")))


def changed(engine: str, place: tuple, value: object) -> dict:
    policy = holder = copy.deepcopy(POLICIES[engine])
    for key in place[:-1]:
        holder = holder[key]
    if value is LEFT_OUT:
        del holder[place[-1]]
    else:
        holder[place[-1]] = value
    return policy


def error_from(action: Callable[[], object]) -> LiteShieldError | None:
    """Checks that it is one that a user can act on."""
    try:
        action()
    except LiteShieldError as error:
        failure = error
    else:
        return None
    assert failure.hint
    assert failure.origin
    assert all(line.isprintable() for line in str(failure).split("\n"))
    return failure


def as_node(value: object) -> Node:
    if isinstance(value, dict):
        return Node({key: as_node(item) for key, item in value.items()}, ORIGIN, dict.fromkeys(value, ORIGIN))
    return Node(list(map(as_node, value)) if isinstance(value, list) else str(value), ORIGIN)


@pytest.mark.parametrize("engine", POLICIES)
def test_every_key_that_is_missing_or_has_the_wrong_shape_is_explained(engine: str) -> None:
    assert validate(as_node(POLICIES[engine]))
    for place in places(POLICIES[engine]):
        for value in (LEFT_OUT, "word", [], {}):
            error_from(partial(validate, as_node(changed(engine, place, value))))
        for value in ([[]], {"unheard-of": []}):
            assert error_from(partial(validate, as_node(changed(engine, place, value)))), place


def test_an_unknown_key_of_a_tap_is_held_against_a_taps_keys() -> None:
    error = error_from(partial(validate, as_node(changed("userspace", ("network", "tap", "gateway"), []))))
    assert error.hint == 'did you mean "gateways"?'


def launch_ready(policy: dict) -> None:
    plan = compile_policy(loaded({"p.yaml": policy}, "p.yaml"))
    json.dumps(explain(plan), allow_nan=False)
    encode_plan(plan)


@pytest.mark.parametrize("engine", POLICIES)
@given(data=st.data())
def test_any_value_at_any_key_gives_a_plan_file_or_an_error_with_a_place_and_a_hint(engine, data) -> None:
    place = data.draw(st.sampled_from(list(places(POLICIES[engine]))))
    error_from(partial(launch_ready, changed(engine, place, data.draw(st.sampled_from(ODD_VALUES)))))


FILES = [f"{number}.yaml" for number in range(4)]
OWN_KEYS = st.fixed_dictionaries(
    {},
    optional={
        "hostname": st.sampled_from("abc"),
        "environment": st.dictionaries(st.sampled_from("AB"), st.sampled_from("xyz")),
        "block": st.lists(st.sampled_from(["kill", "dup", "@ipc"])),
        "mounts": st.dictionaries(st.sampled_from(["/a", "/a/b"]), st.sampled_from(["tmpfs", "hidden"])),
        "replace": st.lists(st.sampled_from(["environment", "syscalls.block", "filesystem"]), unique=True),
    },
)
# Each file extends only later ones, so there is no circle.
PARENTS = st.tuples(*(st.lists(st.sampled_from(FILES[at + 1 :]), max_size=3) for at in range(3)), st.just([]))


def order_of(name: str, parents: dict[str, list[str]]) -> list[str]:
    return list(dict.fromkeys([*(each for parent in parents[name] for each in order_of(parent, parents)), name]))


@settings(max_examples=40)
@given(st.tuples(*[OWN_KEYS] * len(FILES)), PARENTS)
def test_files_merge_as_the_manual_says(stated: tuple[dict, ...], extended: tuple[list[str], ...]) -> None:
    keys, parents = dict(zip(FILES, stated, strict=True)), dict(zip(FILES, extended, strict=True))
    files: dict[str, object] = {
        name: {
            "version": 1,
            "extends": parents[name],
            **{key: own[key] for key in ("hostname", "environment", "replace") if key in own},
            "syscalls": {"block": own.get("block", [])},
            "filesystem": [{"path": path, "type": kind} for path, kind in own.get("mounts", {}).items()],
        }
        for name, own in keys.items()
    }
    hostname, expected = "liteshield", {"environment": {}, "syscalls.block": set(), "filesystem": {}}
    for own in map(keys.__getitem__, order_of(FILES[0], parents)):
        for key in own.get("replace", ()):
            expected[key].clear()
        hostname = own.get("hostname", hostname)
        expected["environment"].update(own.get("environment", {}))
        expected["syscalls.block"].update(own.get("block", ()))
        expected["filesystem"].update(own.get("mounts", {}))

    merged = loaded(files, FILES[0])
    mounts = {path: mount.type for path, (mount, _) in merged.filesystem.items()}
    assert merged.hostname == hostname
    assert {"environment": merged.environment, "syscalls.block": set(merged.block), "filesystem": mounts} == expected
