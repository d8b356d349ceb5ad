"""`resources` and `secrets` through the compiler and the profile commands, and what fits a live update."""

import pytest

from liteshield import LiteShieldError, compile_policy, load_policy
from liteshield.compiler.joined import joined_plan
from liteshield.compiler.launching import managed, with_report
from liteshield.compiler.live import as_applied, obstacle
from liteshield.policy.writer import render_policy
from liteshield.profile.formats.exporter import export_plan
from liteshield.profile.merge import unite
from tests.support.plans import plan_from

DATA = {"path": "/data", "type": "host", "source": "/srv/data", "mode": "rw"}
KEY = {"key": {"file": "/srv/key", "env": "KEY"}}


def calls(plan):
    return {(process.process, call) for process in plan.filters for call in process.calls}


def test_each_feature_adds_only_its_own_host_calls():
    plain = plan_from()
    assert calls(plan_from(secrets=KEY, resources={"timeout": "1s", "nofile": 64})) == calls(plain)
    cgroup = {("supervisor", call) for call in ("unlinkat", "futex", "pread64")}
    assert calls(plan_from(resources={"pids": 9})) - calls(plain) == cgroup
    report = {("supervisor", call) for call in ("openat2", "fsync", "renameat2")}
    assert calls(with_report(plain, "report.json")) - calls(plain) == cgroup | report
    narrow = plan_from(syscalls={"allow": ["@basic"]})
    assert calls(managed(narrow)) - calls(narrow) == {("fs", "read")}


def test_a_join_has_the_interface_of_the_same_policy_under_default_syscalls():
    keys = {"filesystem": [DATA], "user": "nobody"}
    narrow = plan_from(**keys, syscalls={"allow": ["@basic"], "on_violation": "kill"}, resources={"pids": 9})
    assert joined_plan(narrow).filters == plan_from(**keys).filters


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"environment": {"KEY": "x"}}, "the variable KEY is already set"),
        ({"filesystem": [{"path": "/run/secrets/key", "type": "tmpfs"}]}, "collides with the mount"),
        ({"filesystem": [{"path": "/run", "type": "view", "content": ""}]}, "collides with the mount"),
    ],
)
def test_nothing_else_may_take_a_secrets_place(keys, message):
    with pytest.raises(LiteShieldError, match=message):
        plan_from(secrets=KEY, **keys)


def test_a_merge_keeps_the_highest_limits_and_relative_secrets(tmp_path):
    first, second, output = (tmp_path / name for name in ("a.yaml", "b.yaml", "c.yaml"))
    first.write_text("version: 1\nresources: {memory: 1G, cpus: 0.5, timeout: 1m30s}\nsecrets: {a: {file: key}}")
    second.write_text("version: 1\nresources: {memory: 64M, cpus: 1.25}\nsecrets: {b: {from_env: B, env: C}}")
    united = unite([str(first), str(second)], str(output))
    output.write_text(render_policy(united.policy))
    plan = compile_policy(load_policy(str(output)))
    assert list(map(str, plan.limits)) == ["cpus: 1.25", "memory: 1G", "timeout: 90s"]
    assert [secret[:4] for secret in plan.secrets] == [
        ("a", "file", str(tmp_path / "key"), None),
        ("b", "variable", "B", "C"),
    ]
    assert "file: ./key" in output.read_text()
    assert united.notes == ["the `timeout` limit stays (a.yaml:2), although another policy has none"]


def test_an_export_carries_limits_and_secrets_or_says_that_it_cannot():
    plan = plan_from(secrets=KEY, resources={"memory": "1G", "cpus": "1.5", "pids": 9, "timeout": "2m"})
    wanted = {"MemoryMax=1073741824", "CPUQuota=150%", "TasksMax=9", "RuntimeMaxSec=120", "LoadCredential=key:/srv/key"}
    wanted.add("EnvironmentFile=/etc/credstore/key.env")
    assert wanted <= set(export_plan(plan, "systemd").text.splitlines())
    notes = [note.message for note in export_plan(plan, "oci").notes]
    assert "a seccomp profile holds no limits: cpus, memory, pids, timeout" in notes
    assert "a seccomp profile holds no secrets: key" in notes


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"filesystem": [DATA | {"mode": "ro"}]}, None),
        ({"filesystem": [DATA, {"path": "/data/a", "type": "hidden"}]}, None),
        ({"syscalls": {"block": ["mkdir", "mkdirat"]}}, None),
        ({"filesystem": []}, "the mount at /data goes"),
        ({"filesystem": [DATA | {"source": "/srv"}]}, "the mount at /data changes"),
        ({"filesystem": [DATA, {"path": "/data/a", "type": "tmpfs"}]}, "a new mount"),
        ({"filesystem": [DATA, {"path": "/", "type": "hidden"}]}, "other mounts"),
        ({"network": {"mode": "proxy", "allow": ["host:80"]}}, "host:80 is its first rule for TCP to the outside"),
        ({"syscalls": {"block": ["mremap"]}}, "only a new filter can take mremap"),
        ({"syscalls": {"on_violation": "kill"}}, "`syscalls.on_violation` changes"),
        ({"resources": {"pids": 9}}, "`resources` changes"),
        ({"secrets": KEY}, "`secrets` changes"),
        ({"user": "nobody"}, "`user` changes"),
    ],
)
def test_what_fits_a_live_update(keys, reason):
    launched = plan_from(filesystem=[DATA])
    found = obstacle(launched, launched, plan_from(**{"filesystem": [DATA]} | keys))
    assert reason in found if reason else found is None


def watches_names(plan):
    return "fs_watch_names" in {operation.name for operation in plan.operations}


def test_a_live_update_leaves_the_watches_of_the_cache_as_they_were_launched():
    no_inotify = {"block": ["inotify_init", "inotify_init1", "inotify_add_watch", "inotify_rm_watch"]}
    unwatched = plan_from(filesystem=[DATA], syscalls=no_inotify)
    read_only = plan_from(filesystem=[DATA | {"mode": "ro"}], syscalls=no_inotify)
    watched = plan_from(filesystem=[DATA])
    assert list(map(watches_names, (unwatched, read_only, watched))) == [False, True, True]

    assert obstacle(unwatched, unwatched, read_only) is None
    assert not watches_names(as_applied(unwatched, read_only))
    assert obstacle(watched, watched, unwatched) is None
    assert watches_names(as_applied(watched, unwatched))
    assert "the fs filter lacks" in obstacle(unwatched, unwatched, watched)


def test_the_guest_keeps_a_call_that_writes_only_if_nothing_is_left_to_write():
    launched = plan_from(filesystem=[DATA])
    assert ("guest", "msync") in calls(managed(launched))
    assert obstacle(launched, launched, plan_from(filesystem=[DATA | {"mode": "ro"}])) is None
    without = plan_from(filesystem=[DATA], syscalls={"block": ["msync"]})
    assert obstacle(launched, launched, without) == "only a new filter can take msync from the guest"
