"""`extends`, `replace`, defaults and the base preset."""

import os

import pytest

from liteshield import compile_policy, load_policy

PARENT = """\
command: [old, word]
hostname: parent
workdir: /parent
environment: {A: parent, B: parent}
syscalls: {allow: [read], block: [flock], on_violation: kill}
filesystem: [{path: /a, type: tmpfs, size: 1M}, {path: /b, type: tmpfs}]
network: {mode: proxy, publish: ["1:1"]}"""
CHILD = """\
extends: [parent.yaml]
command: [new]
hostname: child
environment: {B: child}
syscalls: {allow: [write], block: [fsync]}
filesystem: [{path: //a/, type: hidden}]
network: {publish: ["2:2"]}"""


def collections(policy):
    return {
        "environment": dict(policy.environment),
        "syscalls.allow": set(policy.allow),
        "syscalls.block": set(policy.block),
        "filesystem": {path: mount.type for path, (mount, _) in policy.filesystem.items()},
        "network.publish": {port.port for port in policy.publish},
    }


UNITED = {
    "environment": {"A": "parent", "B": "child"},
    "syscalls.allow": {"read", "write"},
    "syscalls.block": {"flock", "fsync"},
    "filesystem": {"/a": "hidden", "/b": "tmpfs"},
    "network.publish": {1, 2},
}


def test_a_bare_policy_has_the_defaults_and_an_empty_tree(plan_of):
    plan = plan_of("")
    assert (plan.engine, plan.hostname, plan.workdir) == ("userspace", "liteshield", "/")
    assert (plan.network_mode, plan.on_violation) == ("none", "errno")
    assert plan.mounts == plan.environment == plan.command == plan.publish == ()


def test_later_scalars_win_and_collections_unite(save):
    save(PARENT, "parent.yaml")
    policy = load_policy(save(CHILD))
    assert (policy.command, policy.hostname, policy.workdir) == (("new",), "child", "/parent")
    assert (policy.on_violation, policy.network_mode) == ("kill", "proxy")
    assert collections(policy) == UNITED


@pytest.mark.parametrize("key", UNITED)
def test_replace_drops_what_one_key_inherits(save, key):
    save(PARENT, "parent.yaml")
    own = collections(load_policy(save(CHILD.partition("\n")[2])))
    assert collections(load_policy(save(f"{CHILD}\nreplace: [{key}]"))) == UNITED | {key: own[key]}


def test_replacing_allow_with_nothing_returns_to_the_default(save):
    policy = load_policy(save(PARENT, "parent.yaml"), save("replace: [syscalls.allow]"))
    assert (policy.allow, policy.allow_origin) == ({}, None)


def test_a_shared_parent_does_not_undo_its_first_child(save):
    save("extends: [base]\nenvironment: {HOME: /home}", "left.yaml")
    save("extends: [base]", "right.yaml")
    assert load_policy(save("extends: [left.yaml, right.yaml]")).environment["HOME"] == "/home"


def test_a_source_is_relative_to_the_file_that_states_it(save, tmp_path):
    save("filesystem: [{path: /a, type: host, source: ../site/}]", "app/parts/files.yaml")
    (mount,) = compile_policy(load_policy(save("extends: [parts/files.yaml]", "app/p.yaml"))).mounts
    assert (mount.data, str(mount.origin)) == (f"{tmp_path}/app/site", "parts/files.yaml:2")


def test_a_source_keeps_its_last_link_and_follows_one_before_dot_dot(plan_of, tmp_path):
    os.makedirs("deep/inner")
    os.symlink("deep/inner", "link")
    plan = plan_of("filesystem: [{path: /a, type: host, source: link}, {path: /b, type: host, source: link/../x}]")
    assert [mount.data for mount in plan.mounts] == [f"{tmp_path}/link", f"{tmp_path}/deep/x"]


def test_a_file_cannot_pose_as_a_preset(save):
    save("hostname: impostor", "base")
    assert (load_policy("base").hostname, load_policy("./base").hostname) == ("liteshield", "impostor")


def test_mounts_come_parents_first(plan_of):
    plan = plan_of(
        "filesystem:\n" + "\n".join(f"- {{path: {path}, type: tmpfs}}" for path in ("/a/b", "/a-", "/a", "/"))
    )
    assert [mount.path for mount in plan.mounts] == ["/", "/a", "/a/b", "/a-"]


def test_base_shows_system_files_read_only_and_nothing_private():
    plan = compile_policy(load_policy("base"))
    sources = [mount.data for mount in plan.mounts if mount.type == "host"]
    assert {"/usr", "/bin", "/lib64", "/etc/ld.so.cache", "/etc/ssl/certs"} <= set(sources)
    for private in ("/etc/shadow", "/etc/ssl/private", "/root", "/home", "/var", "/run", "/tmp"):
        assert not any(f"{private}/".startswith(f"{source.rstrip('/')}/") for source in sources)
    assert [(mount.type, mount.path) for mount in plan.mounts if mount.writable] == [
        ("tmpfs", "/dev/shm"),
        ("tmpfs", "/run"),
        ("tmpfs", "/run/lock"),
        ("tmpfs", "/tmp"),
        ("tmpfs", "/var/tmp"),
    ]
    assert plan.network_mode == "none"
