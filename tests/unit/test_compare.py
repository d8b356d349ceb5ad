"""Comparing policies by what they permit."""

import itertools
import operator
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from liteshield.policy.catalogue import catalogue
from liteshield.policy.models import Engine, Policy
from liteshield.review.compare import compare, excess
from liteshield.review.compare.keys import ENGINE_STRENGTH, NEVER_WIDENS, WIDENS
from tests.support.plans import plan_from


def files(*mounts):
    return {"filesystem": list(mounts)}


def host(path="/a", source="/srv/a", **keys):
    return {"path": path, "type": "host", "source": source, **keys}


def mount(kind, path="/a", **keys):
    return {"path": path, "type": kind, **keys}


def plugin(*host_calls, **keys):
    return mount("plugin", program="/p", host_calls=list(host_calls), **keys)


def allow(*destinations):
    return {"network": {"mode": "proxy", "allow": list(destinations)}}


def http(source="A", **keys):
    network = {"mode": "proxy", "http": [{"host": "example.org", **keys}]}
    return {"network": network, "secrets": {"a": {"from_env": source}} if "headers" in keys else {}}


def upstream(proxy):
    return {"network": allow("example.org:443")["network"] | ({"upstream": proxy} if proxy else {})}


KEY = {"X-Key": {"secret": "a"}}


def tap(**keys):
    return {"network": {"mode": "stack", "tap": {"name": "tap0", "addresses": ["192.0.2.2/24"], **keys}}}


def publish(*ports):
    return {"network": {"mode": "proxy", "publish": list(ports)}}


def on_host(**keys):
    return {"engine": "host", **keys}


def calls(**sides):
    return {"syscalls": sides}


def when(name="socket", **check):
    return {"name": name, "args": [{"index": 0, "op": "eq", "value": 2} | check]}


ROOT_IMAGE = {"path": "/", "type": "image", "source": "docker://app"}

WIDENINGS = [
    ("syscalls.allow", calls(allow=["read"]), calls(allow=["@file-io"])),
    ("syscalls.allow", calls(allow=["read"]), {}),
    ("syscalls.allow", {}, calls(allow=["@default", "bpf"])),
    ("syscalls.allow.name", calls(allow=[when()]), calls(allow=[when("bind")])),
    ("syscalls.allow.args.index", calls(allow=[when()]), calls(allow=[when(index=1)])),
    ("syscalls.allow.args.op", calls(allow=[when()]), calls(allow=[when(op="le")])),
    ("syscalls.allow.args.value", calls(allow=[when(op="lt")]), calls(allow=[when(op="lt", value=3)])),
    ("syscalls.allow.args.mask", calls(allow=[when()]), calls(allow=[when(mask=2**63 - 1)])),
    ("syscalls.block", calls(block=["execve"]), {}),
    ("syscalls.block", calls(block=["socket"]), calls(block=[when()])),
    ("syscalls.block.name", calls(block=[when()]), calls(block=[when("bind")])),
    ("syscalls.block.args.index", calls(block=[when()]), calls(block=[when(index=1)])),
    ("syscalls.block.args.op", calls(block=[when(op="le")]), calls(block=[when()])),
    ("syscalls.block.args.value", calls(block=[when()]), calls(block=[when(value=3)])),
    ("syscalls.block.args.mask", calls(block=[when(mask=255)]), calls(block=[when()])),
    ("syscalls.on_violation", calls(on_violation="kill"), {}),
    ("filesystem.path", {}, files(host())),
    ("filesystem.path", files(host(), mount("hidden", "/a/x")), files(host(), mount("hidden", "/a/x/y"))),
    ("filesystem.path", files(host(), mount("hidden", "/a/x")), files(host("/b"), mount("hidden", "/a/x"))),
    ("filesystem.type", files(host(), mount("tmpfs", "/a/x")), files(host())),
    ("filesystem.type", files(mount("hidden")), files(mount("tmpfs"))),
    ("filesystem.type", {}, files(mount("proc"))),
    ("filesystem.source", files(host()), files(host(source="/srv"))),
    ("filesystem.source", files(host()), files(host(source="/srv/ab"))),
    ("filesystem.mode", files(host()), files(host(mode="rw"))),
    ("filesystem.exclusive", files(host(mode="rw", exclusive="true")), files(host(mode="rw"))),
    ("filesystem.create", files(host()), files(host(create="true"))),
    ("filesystem.hide", files(host(hide=["*.pem"])), files(host())),
    ("filesystem.accounts", files(ROOT_IMAGE), files(ROOT_IMAGE | {"accounts": "true"})),
    ("filesystem.sockets", files(host()), files(host(sockets="true"))),
    ("filesystem.mode", files(host(mode="rw"), host("/a/x", "/srv/a/x")), files(host(mode="rw"))),
    ("filesystem.access", files(host(access="delegated")), files(host())),
    (
        "filesystem.optional",
        files(host(), mount("hidden", "/a/x")),
        files(host(), host("/a/x", "/srv/a/gone", optional=True)),
    ),
    ("filesystem.size", files(mount("tmpfs", size="1M")), files(mount("tmpfs", size="2M"))),
    ("filesystem.size", files(mount("tmpfs", size="1M")), files(mount("tmpfs"))),
    ("filesystem.generate", files(mount("view", content="")), files(mount("view", generate="passwd"))),
    ("network.tap.name", tap(), tap(name="tap1")),
    ("network.tap.addresses", tap(), tap(addresses=["192.0.2.2/16"])),
    ("network.tap.gateways", tap(), tap(gateways=["192.0.2.1"])),
    ("network.tap.name_servers", tap(), tap(name_servers=["192.0.2.1"])),
    ("network.http.host", allow(), http()),
    ("network.http.host", http(), http(host="example.org:8443")),
    ("network.http.methods", http(methods=["GET"]), http(methods=["GET", "PUT"])),
    ("network.http.methods", http(methods=["GET"]), http()),
    ("network.http.paths", http(paths=["/v1/a*"]), http(paths=["/v1/*"])),
    ("network.http.paths", http(paths=["/*"]), http(paths=["/*", "/a%2Fb"])),
    ("network.http.headers.secret", http(), http(headers=KEY)),
    ("network.http.headers.secret", http(headers=KEY), http("B", headers=KEY)),
    ("network.http.tls", http(), http(tls=False)),
    ("network.http.tls", http(host="a.test:80", tls=True), http(host="a.test:80")),
    ("network.http.ca", http(), http(ca="/srv/ca.pem")),
    ("network.upstream", upstream(None), upstream("http://proxy:3128")),
    ("network.upstream", upstream("http://proxy:3128"), upstream("http://other:3128")),
    ("network.publish", publish(), publish("80:80")),
    ("network.publish", publish("80:80"), publish("0.0.0.0:80:80")),
    ("network.allow", allow("192.0.2.0/25:80"), allow("192.0.2.0/24:80")),
    ("network.allow", allow("host:80"), allow("host:80-81")),
    ("network.allow", allow("a.example.org:80"), allow("*.example.org:80")),
    ("network.allow", allow("*.example.org:80"), allow("example.org:80")),
    ("network.allow", allow("*.example.org:80"), allow("badexample.org:80")),
    ("network.allow", allow("0.0.0.0/0:*"), allow("host:80")),
    ("network.allow", allow("0.0.0.0/0:*"), allow("169.254.0.1:80")),
    ("network.allow", allow("[::/0]:*"), allow("192.0.2.1:80")),
    ("resources.memory", {"resources": {"memory": "64M"}}, {"resources": {"memory": "1G"}}),
    ("resources.cpus", {"resources": {"cpus": "0.5"}}, {"resources": {"cpus": "0.75"}}),
    ("resources.pids", {"resources": {"pids": 9}}, {}),
    ("resources.nofile", {"resources": {"nofile": 64}}, {"resources": {"nofile": 65}}),
    ("resources.timeout", {"resources": {"timeout": "59s"}}, {"resources": {"timeout": "1m"}}),
    ("filesystem.program", files(mount("plugin", program="/p")), files(mount("plugin", program="/q"))),
    ("filesystem.host_calls", files(plugin("read")), files(plugin("read", "openat"))),
    ("filesystem.host_calls", files(plugin("read"), plugin("openat", path="/b")), files(plugin("read", "openat"))),
    ("filesystem.source", files(plugin()), files(plugin(source="/srv/a"))),
    ("filesystem.mode", files(plugin(source="/srv/a")), files(plugin(source="/srv/a", mode="rw"))),
    ("filesystem.mode", files(plugin()), files(plugin(mode="rw"))),
    *(
        (
            f"services.{name}.cpus",
            {"scheduling": {"cpus": 0}},
            {"scheduling": {"cpus": 0}, "services": {name: {"cpus": 1}}},
        )
        for name in ("fs", "net", "core", "plugins")
    ),
    ("user", {"user": "daemon"}, {"user": "root"}),
    ("users", {}, {"users": ["www-data"]}),
    ("secrets.file", {}, {"secrets": {"a": {"file": "/srv/a"}}}),
    ("secrets.from_env", {"secrets": {"a": {"from_env": "A"}}}, {"secrets": {"a": {"from_env": "B"}}}),
    ("engine", {}, on_host()),
    ("capabilities", on_host(capabilities=["kill"]), on_host(capabilities=["CAP_KILL", "net_raw"])),
    ("sysctls", on_host(), on_host(sysctls={"net.core.somaxconn": 9})),
    ("scheduling.policy", {"scheduling": {"policy": "idle"}}, {"scheduling": {"policy": "batch"}}),
    ("scheduling.priority", {"scheduling": {"priority": 5}}, {}),
    ("scheduling.cpus", {"scheduling": {"cpus": "0"}}, {"scheduling": {"cpus": "0-1"}}),
]
LATENT = [
    ("network.mode", {}, publish()),
    ("syscalls.block", calls(block=["bpf"]), {}),
    ("filesystem.path", files(host()), files(host(), host("/b", "/srv/a/b"))),
    ("filesystem.type", {}, files(mount("view", content=""))),
    ("filesystem.tag", files(mount("image", source="/i", tag="1")), files(mount("image", source="/i", tag="2"))),
]


def keys_of(annotation, prefix=""):
    """Every leaf key below a model, through lists and unions."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields.items()
        return {
            key for name, field in fields for key in keys_of(field.annotation, f"{prefix}{name}.") or {prefix + name}
        }
    return {key for argument in get_args(annotation) for key in keys_of(argument, prefix)}


def effects(old, new):
    return {change.effect for change in compare(plan_from(**old), plan_from(**new))}


def test_every_policy_key_says_how_it_widens_and_has_an_example():
    assert keys_of(Policy) | {"command", "syscalls.allow", "syscalls.block"} == {*WIDENS, *NEVER_WIDENS}
    assert set(get_args(Engine)) == set(ENGINE_STRENGTH)
    assert {key for key, _, _ in WIDENINGS + LATENT} == set(WIDENS)


@pytest.mark.parametrize(("key", "old", "new"), WIDENINGS + LATENT)
def test_a_widening_is_found_and_its_reverse_narrows(key, old, new):
    assert any(WIDENS[key](plan_from(**old), plan_from(**new)))
    assert "widen" in effects(old, new)
    assert "narrow" in effects(new, old)
    assert not effects(new, new)
    assert bool(excess(plan_from(**new), plan_from(**old))) == ((key, old, new) in WIDENINGS)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, calls(allow=["@default"])),
        (calls(allow=["@time"]), calls(allow=catalogue().expand("@time"))),
        (calls(allow=["read", "write"], block=["write"]), calls(allow=["read"])),
        (calls(allow=[when(op="ne")]), calls(allow=["socket"], block=[when()])),
        (calls(allow=[when(op="le")]), calls(allow=[when(op="lt"), when()])),
        (files(host()), files(host(), host("/a/b", "/srv/a/b"))),
        (files(mount("tmpfs", size="1M")), files(mount("tmpfs", size="1024k"))),
        (files(plugin()), files(plugin("mmap"))),
        ({"services": {"fs": {"cpus": "1,0", "spin": "1ms"}}}, {"services": {"fs": {"cpus": "0-1", "spin": "1000us"}}}),
        (allow("192.0.2.0/24:1-9"), allow("192.0.2.0/25:1-9", "192.0.2.128/25:1-4", "192.0.2.128/25:5-9")),
        (allow("*.example.org:80"), allow("*.example.org:80", "*.a.example.org:80")),
    ],
)
def test_other_words_for_the_same_are_no_change(old, new):
    assert not effects(old, new)


def test_the_workloads_own_settings_change_without_widening_and_values_stay_private():
    old = plan_from(environment={"KEY": "first"}, **files(mount("view", content="a")))
    new = plan_from(environment={"KEY": "second"}, command=["a"], **files(mount("view", content="b")))
    changes = compare(old, new)
    assert [change[:2] for change in changes] == [("change", key) for key in ("command", "environment", "filesystem")]
    assert "second" not in str(changes)


def test_a_link_does_not_lead_out_of_a_ceiling(tmp_path):
    Path(tmp_path, "link").symlink_to("/etc")
    ceiling = plan_from(**files(host(source=str(tmp_path))))
    (change,) = excess(plan_from(**files(host(source=f"{tmp_path}/link"))), ceiling)
    assert change.what == "reading the host's /etc at /a"


def test_dropping_what_hides_a_program_of_the_preset_exceeds_a_ceiling(plan_of):
    ceiling = plan_of("extends: [base]\nfilesystem: [{path: /usr/bin/su, type: hidden}]")
    assert [change.what for change in excess(plan_of("extends: [base]"), ceiling)] == ["reading the host's /usr/bin/su"]


CHECK = st.fixed_dictionaries(
    {
        "index": st.integers(0, 1),
        "op": st.sampled_from(["eq", "ne", "lt", "le", "gt", "ge"]),
        "value": st.integers(0, 7),
        "mask": st.sampled_from([1, 5, 6, 7, 2**64 - 1]),
    }
)
ENTRIES = st.lists(st.lists(CHECK, min_size=1, max_size=2), max_size=2)


@given(ENTRIES, ENTRIES, ENTRIES, ENTRIES)
def test_conditions_widen_exactly_when_some_arguments_newly_pass(old_allow, old_block, new_allow, new_block):
    def matches(entries, arguments):
        return any(
            all(getattr(operator, each["op"])(arguments[each["index"]] & each["mask"], each["value"]) for each in entry)
            for entry in entries
        )

    def passing(allowed, blocked):
        every = itertools.product(range(16), repeat=2)
        return {arguments for arguments in every if matches(allowed, arguments) and not matches(blocked, arguments)}

    def policy(allowed, blocked):
        allowed, blocked = ([{"name": "socket", "args": entry} for entry in side] for side in (allowed, blocked))
        return calls(allow=allowed, block=blocked)

    widens = "widen" in effects(policy(old_allow, old_block), policy(new_allow, new_block))
    # An entry that nothing matches still takes the call out of the refused ones, which counts.
    listed = bool(new_allow) and not old_allow
    assert widens == (listed or bool(passing(new_allow, new_block) - passing(old_allow, old_block)))


PATHS = ["/", "/x", "/x/x", "/x/y", "/y"]
MOUNTS = st.dictionaries(
    st.sampled_from(PATHS), st.tuples(st.sampled_from(PATHS), st.sampled_from(["ro", "rw", "hidden"])), max_size=3
)


@given(MOUNTS, MOUNTS)
def test_mounts_exceed_a_ceiling_exactly_when_they_reach_a_further_file(old, new):
    def reach(mounts):
        for names in (names for depth in range(7) for names in itertools.product("xy", repeat=depth)):
            cuts = [cut for cut in range(len(names) + 1) if "/" + "/".join(names[:cut]) in mounts]
            source, mode = mounts["/" + "/".join(names[: cuts[-1]])] if cuts else ("", "hidden")
            file = (*filter(None, source.split("/")), *names[cuts[-1] :]) if cuts else ()
            if mode != "hidden" and len(file) <= 4:
                yield from {(file, "ro"), (file, mode)}

    def plan(mounts):
        entries = [
            mount("hidden", path) if mode == "hidden" else host(path, f"/srv/none{source}", mode=mode)
            for path, (source, mode) in mounts.items()
        ]
        return plan_from(**files(*entries))

    assert bool(excess(plan(new), plan(old))) == bool(set(reach(new)) - set(reach(old)))
