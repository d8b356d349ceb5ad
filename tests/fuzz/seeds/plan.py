"""The smallest plan, with each further kind of record in turn."""

import struct
from collections.abc import Iterator

from liteshield.compiler.records import MAGIC, encode_records

_ALLOW_ALL = struct.pack("<HBBI", 6, 0, 0, 0x7FFF0000)
_COMPARISON = struct.pack("<IIQQ", 0, 1, 255, 3)

SMALLEST = (
    ("workdir", "/"),
    ("hostname", "box"),
    ("network", "proxy", "p:1"),
    ("identity", "box", "00"),
    ("operations", b"\xff" * 8),
    *(("filter", role, _ALLOW_ALL) for role in ("guest", "core", "fs", "net", "carrier", "monitor", "supervisor")),
)

_ADDITIONS = (
    [("argument", "true"), ("environment", "A=b"), ("user", "1:1", "p:2"), ("on_violation", "kill"), ("umask", 23)],
    [
        ("mount", "overlay", "/a", "/b", "wcdoas", 9, "p:2"),
        ("hide", "/a", "**/*.pem", 0, 0),
        ("changes", "/a", "/c"),
        ("writer", "/b", "d"),
        ("saver", 3),
    ],
    [("mount", "ext2", "/v", "/i", "w", 0, "p:2"), ("mount", "hidden", "/v/h", "", "", 0, "p:3")],
    [("mount", "plugin", "/p", "", "w", 0, "p:2"), ("plugin", "/p", "/x", _ALLOW_ALL), ("plugin_argument", "/p", "x")],
    [("network", "stack", "p:1"), ("tap", "tap0", "p:2"), ("tap_address", "10.0.0.2", 24, "10.0.0.1"), ("audit",)],
    [("network", "switch", "p:1"), ("name_server", "::1"), ("publish", "127.0.0.1", 8080, 80, "p:2", "tcp")],
    [("allow", "cidr", "10.0.0.0", 104, 1, 9, "p:2", "udp"), ("allow", "name", "*.a", 0, 1, 9, "p:2", "tcp")],
    [("door", "/d", "web", "own"), ("peer", "db", "10.0.0.3"), ("allow", "peer", "db", 0, 1, 9, "p:2", "tcp")],
    [("gateway", "inner", "p:2"), ("gateway_word", "Bearer "), ("gateway_host", "a", "", 443), ("is_gateway",)],
    [("upstream", "::1", "::1", 3128, "p:2")],
    [("refusal", b"\x55" * 64, "cause", "hint", 1, 0), ("condition", 73, "block", _COMPARISON, "cause", "hint")],
    [("engine", "host"), ("rule", 1, "refused", _COMPARISON, "cause", "hint", 1), ("capabilities", 5)],
    [("sysctl", "a.b", 1, "p:2"), ("staging", 3), ("scheduling", "fifo", 5, b"\1", 16, "p:2")],
    [("cpus", "fs", b"\1" * 128, "p:2"), ("spin", "net", 50), ("limit", "pids", 9, "pids"), ("trace",)],
    [("quiet",), ("passed", 3)],
    [("secret", "/s", "file", "/t", "S", "p:2"), ("report", "/r"), ("host_user", 1, 1, b"\1\0\0\0"), ("events", 3)],
    [("manager", 3, 4, 5, 6, 7), ("join", 8, 9), ("placed", "/a", "0", "/a", "c", "/b"), ("cgroup", "/s", "/g")],
    [("commands", 3, 4, 5)],
    [("door", "/d", "web", "own"), ("own_door", "1"), ("shared_door", 3), ("held_port", 4)],
    [("argument", "true"), ("secret_argument", "/s", "-p\0"), ("events_file", "/e")],
    [("container", 3), ("search_domain", "example.org"), ("search_dots", 5)],
    [("container", 3), ("binder", 4), ("engine", "kvm"), ("debugger", 5)],
)


def seeds() -> Iterator[bytes]:
    for records in _ADDITIONS:
        yield MAGIC + encode_records((*SMALLEST, *records))
