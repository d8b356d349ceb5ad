"""What `liteshield-oci` makes of a configuration and a policy, before anything runs."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liteshield.errors import LiteShieldError
from liteshield.oci.config import Config, Resources, parse
from liteshield.oci.features import features
from liteshield.oci.network import opens_ports
from liteshield.oci.planning import covering, design_container, plan_process
from liteshield.oci.resources import settings_of, updated
from tests.support.identity import ORDINARY
from tests.support.oci import configuration, merged

ALLOW, ERRNO = "SCMP_ACT_ALLOW", "SCMP_ACT_ERRNO"


@pytest.fixture
def planned(tmp_path):
    (policies := tmp_path / "policies").mkdir()
    (tmp_path / "rootfs").mkdir()

    def make(policy=None, **changes):
        if policy:
            (policies / "default.yaml").write_text(policy)
        config = parse(Config, merged(configuration("true", ORDINARY, tmp_path / "rootfs"), changes))
        design = design_container("one", config, tmp_path, str(policies))
        return covering(plan_process(design, config.process)[0], str(policies), str(tmp_path / "states"))

    return make


def mount(kind, *options):
    return {"mounts": [{"destination": "/data", "type": kind, "source": "/srv", "options": options}]}


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"domainname": "example.org"}, "domainname"),
        ({"process": {"selinuxLabel": "container_t"}}, "process.selinuxLabel"),
        ({"process": {"apparmorProfile": "mine"}}, "process.apparmorProfile"),
        ({"process": {"scheduler": {"policy": "SCHED_FIFO"}}}, "process.scheduler"),
        ({"process": {"rlimits": [{"type": "RLIMIT_AS", "soft": 1 << 30, "hard": 1 << 30}]}}, "RLIMIT_AS"),
        ({"process": {"user": {"uid": 5}}}, "process.user"),
        ({"hooks": {"startContainer": [{"path": "/bin/true"}]}}, "hooks.startContainer"),
        ({"linux": {"devices": [{"path": "/dev/kvm", "type": "c"}]}}, "devices: it comes from a flag such as --priv"),
        ({"linux": {"sysctl": {"kernel.shmmax": "1"}}}, "kernel.shmmax"),
        ({"linux": {"sysctl": {"net.ipv4.ip_forward": "1"}, "namespaces": []}}, "host's network"),
        ({"linux": {"sysctl": {"net./../kernel/x": "1"}}}, "linux.sysctl"),
        ({"linux": {"namespaces": [{"type": "future"}]}}, "linux.namespaces[0].type"),
        ({"linux": {"namespaces": [{"type": "time", "path": "/x"}]}}, "time namespace"),
        ({"linux": {"timeOffsets": {"boottime": {"secs": 5}}}}, "linux.timeOffsets"),
        ({"linux": {"MaskedPaths": ["/secret"]}}, "linux.MaskedPaths"),
        ({"vm": {"kernel": {"path": "/vmlinuz"}}}, "vm"),
        (mount("bind", "remount"), "remounts /data"),
        ({"linux": {"namespaces": [{"type": "mount", "path": "/x"}]}}, "mount namespace"),
        ({"linux": {"uidMappings": [{"containerID": 0, "hostID": 0, "size": 1}]}}, "linux.uidMappings"),
        ({"linux": {"resources": {"blockIO": {"weight": 10}}}}, "linux.resources.blockIO"),
        ({"linux": {"resources": {"memory": {"disableOOMKiller": True}}}}, "memory.disableOOMKiller"),
        ({"linux": {"seccomp": {"defaultAction": ALLOW, "listenerPath": "/x"}}}, "linux.seccomp.listenerPath"),
        ({"linux": {"readonlyPaths": ["/tmp/x"]}}, "linux.readonlyPaths[0]"),
        (mount("nfs"), "mounts[2].type"),
        (mount("bind", "nosymfollow"), "nosymfollow"),
        (mount("tmpfs", "huge=always"), "huge=always"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused_by_name(planned, changes, named):
    with pytest.raises(LiteShieldError, match="cannot honour") as refused:
        planned(**changes)
    assert named in refused.value.message


def test_an_empty_setting_asks_for_nothing(planned):
    linux = {"mountLabel": "", "devices": [], "resources": {"blockIO": {}, "memory": {"disableOOMKiller": False}}}
    assert planned(linux=linux, windows=None) == planned()


def test_an_unknown_property_is_ignored(planned):
    linux = {"future": [1], "resources": {"memory": {"future": 1}}}
    assert planned(future={"a": 1}, process={"future": True}, linux=linux) == planned()


@pytest.mark.parametrize("name", ["containers-default-0.57.4-apparmor1", "containers-default-0.50.1", "crio-default"])
def test_an_engines_default_apparmor_profile_is_accepted(planned, name):
    assert planned(process={"apparmorProfile": name}) == planned()


def test_every_mount_option_that_the_specification_requires_is_a_feature_and_is_accepted(planned):
    required = """async atime bind defaults dev diratime dirsync exec iversion lazytime loud noatime nodev nodiratime
        noexec noiversion nolazytime norelatime nostrictatime nosuid private rbind relatime remount ro rprivate rshared
        rslave runbindable rw shared silent slave strictatime suid sync unbindable"""
    listed = set(features()["mountOptions"])
    assert set(required.split()) <= listed
    assert planned(**mount("tmpfs", *sorted(listed - {"bind", "rbind", "remount"})))
    assert planned(**mount("bind", *sorted(listed - {"tmpcopyup", "remount"})))


@pytest.mark.parametrize(
    ("profile", "is_violation"),
    [
        ({"defaultAction": ALLOW, "syscalls": [{"names": ["clone3"], "action": ERRNO, "errnoRet": 38}]}, False),
        ({"defaultAction": ERRNO, "syscalls": [{"names": ["clone3"], "action": ERRNO, "errnoRet": 38}]}, False),
        ({"defaultAction": ERRNO, "defaultErrnoRet": 38}, False),
        ({"defaultAction": ERRNO, "defaultErrnoRet": 38, "syscalls": [{"names": ["clone3"], "action": ERRNO}]}, True),
        ({"defaultAction": "SCMP_ACT_KILL"}, True),
    ],
)
def test_a_probe_that_the_profile_answers_with_enosys_is_no_violation(planned, profile, is_violation):
    [clone3] = (each for each in planned(linux={"seccomp": profile}).decisions if each.syscall.name == "clone3")
    assert clone3.refusal.explicit == is_violation


@pytest.mark.parametrize("name", ["/etc/passwd", "../outside", "a/b", "outside.yaml", "base", "", "x\n", "missing"])
def test_an_annotation_reaches_only_the_administrators_policies(planned, tmp_path, name):
    (tmp_path / "outside.yaml").write_text("version: 1\n")
    with pytest.raises(LiteShieldError, match=r"not a policy's name|no such policy"):
        planned(annotations={"io.liteshield.policy": name})


def test_a_mistyped_annotation_does_not_leave_the_container_without_its_policy(planned):
    with pytest.raises(LiteShieldError, match="unknown annotation"):
        planned(annotations={"io.liteshield.polcy": "web"})


@pytest.mark.parametrize(
    "keys",
    [
        "filesystem: [{path: /x, type: host, source: /etc}]",
        "filesystem: [{path: /x, type: overlay, source: /etc}]",
        "filesystem: [{path: /x, type: image, source: /x.tar}]",
        "secrets: {key: {file: /etc/hostname}}",
        "engine: host",
    ],
)
def test_a_policy_brings_nothing_of_the_host(planned, keys):
    with pytest.raises(LiteShieldError, match=r"a container(?:'s policy)? cannot"):
        planned(f"version: 1\n{keys}\n")


def test_what_base_gives_of_the_host_is_dropped(planned, tmp_path):
    plan = planned("{version: 1, extends: [base]}")
    assert {each.data for each in plan.mounts if each.type == "host"} == {str(tmp_path / "rootfs"), os.devnull}
    assert plan.network_mode == "none"


@pytest.mark.parametrize("mode", ["proxy", "switch", "stack"])
def test_ports_open_by_themselves_only_in_the_presets_mode(planned, mode):
    """The binder's sockets have the options that `proxy` needs."""
    assert opens_ports(planned())
    assert not opens_ports(planned(f"{{version: 1, extends: [container], network: {{mode: {mode}}}}}"))


def test_a_writable_volume_reaches_neither_policies_nor_state(planned, tmp_path):
    plan = planned(mounts=[{"destination": "/host", "type": "bind", "source": str(tmp_path)}])
    assert {each.path for each in plan.mounts if each.type == "hidden"} == {"/host/policies", "/host/states"}


def test_a_call_needs_both_the_policy_and_the_profile(planned):
    policy = """
        version: 1
        syscalls:
          allow: ["@basic", mkdir, rmdir, {name: socket, args: [{index: 0, op: eq, value: 2}]}]
    """
    stream = {"names": ["socket"], "action": ALLOW, "args": [{"index": 1, "op": "SCMP_CMP_EQ", "value": 1}]}
    profile = {
        "defaultAction": ERRNO,
        "syscalls": [{"names": ["exit_group", "mkdir", "link"], "action": ALLOW}, stream],
    }
    decisions = {each.syscall.name: each for each in planned(policy, linux={"seccomp": profile}).decisions}
    assert {name for name, each in decisions.items() if not each.refusal} == {"exit_group", "mkdir", "socket"}
    assert [str(each.entry) for each in decisions["socket"].conditions] == ["socket if arg0 == 2 and arg1 == 1"]


def test_limits_are_the_lower_of_the_bundles_and_the_policys():
    stated = {"memory": {"limit": 900, "swap": -1}, "cpu": {"quota": 20_000, "shares": 1024}, "pids": {"limit": -1}}
    ceilings = {"memory": 500, "cpus": 0.5, "pids": 40}
    old, new = (
        {each.file: each.value for each in settings_of(parse(Resources, stated), ceilings, unified)}
        for unified in (False, True)
    )
    assert new == {
        "memory.max": "500",
        "memory.swap.max": "0",
        "cpu.max": "20000 100000",
        "cpu.weight": "100",
        "pids.max": "40",
    }
    assert (old["memory.memsw.limit_in_bytes"], old["cpu.cfs_quota_us"]) == ("500", "20000")


def files_of(resources, **ceilings):
    return {each.file: each.value for each in settings_of(resources, ceilings, True)}


@pytest.mark.parametrize(("shares", "weight"), [(1, 1), (2, 1), (102, 17), (1024, 100), (2048, 174), (1 << 20, 10_000)])
def test_cpu_shares_become_the_weight_that_runc_gives(shares, weight):
    assert files_of(parse(Resources, {"cpu": {"shares": shares}})) == {"cpu.weight": str(weight)}


def test_unified_overrides_the_bundles_limits_and_not_the_policys():
    stated = {"memory": {"limit": 900, "swap": 900}, "unified": {"memory.swap.max": "70"}}
    assert files_of(parse(Resources, stated)) == {"memory.max": "900", "memory.swap.max": "70"}
    stated["unified"] |= {"memory.max": "max", "pids.max": "7", "cpu.max": "9000 10000"}
    held = files_of(parse(Resources, stated), memory=500, pids=40, cpus=0.5)
    assert held == {"memory.max": "500", "memory.swap.max": "0", "pids.max": "7", "cpu.max": "5000 10000"}
    with pytest.raises(LiteShieldError, match=r"the policy limits memory\.max"):
        files_of(parse(Resources, {"unified": {"memory.max": "1G"}}), memory=500)


def test_an_update_replaces_what_unified_had_set():
    old = parse(Resources, {"unified": {"pids.max": "7", "memory.high": "9"}}).model_dump(by_alias=True)
    assert files_of(updated(old, {"pids": {"limit": 50}})) == {"pids.max": "50", "memory.high": "9"}


_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=6) | st.sampled_from(["/", "/a/../b", "bind"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["type", "path", "destination", "defaultAction", "uid", "x"]), inner, max_size=3
        )
    ),
    max_leaves=5,
)
_PLACES = ("process.args", "process.cwd", "process.env", "process.user", "process.rlimits", "root", "hostname")
_LINUX_PLACES = ("linux.seccomp", "linux.namespaces", "linux.maskedPaths", "linux.readonlyPaths", "linux.sysctl")


def test_any_value_is_planned_or_refused_with_a_message(planned):
    @settings(max_examples=30, derandomize=True, deadline=None, database=None)
    @given(st.sampled_from(_PLACES + _LINUX_PLACES), _VALUES)
    def check(place, value):
        for key in reversed(place.split(".")):
            value = {key: value}
        try:
            outcome = planned(**value).command
        except LiteShieldError as error:
            outcome = error.message
        assert outcome

    check()
