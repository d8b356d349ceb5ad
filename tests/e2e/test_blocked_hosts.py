"""Where user namespaces are blocked, a sandbox does without. If it cannot, `run` and `doctor` name a fix that works."""

import errno
import json
import shutil
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Bundles
from tests.support.containers import write_bundle
from tests.support.namespaces import require_scopes
from tests.support.runner import Result, Runner, Word
from tests.support.stage import Stage

SHOP = Path(__file__).parents[2] / "examples/shop"
ISOLATED = ("unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
# Debian's crun refuses a host with both cgroup versions, so it gets a mount namespace that shows neither.
CRUN = 'mount -t tmpfs none /sys/fs/cgroup && exec crun --cgroup-manager=disabled --root "$PWD/state" run blocked'
NEW_NAMESPACES = 0x7E020000
CONTAINER_FIX = ("seccomp=liteshield.json", "systempaths=unconfined", "apparmor=liteshield-container", "host-profile")

OLD_LANDLOCK = "export LITESHIELD_LANDLOCK_ABI=5\n"
"""As before Linux 6.12, where every sandbox needs namespaces."""

Container = Callable[..., Result]


def refusing(*names: str) -> dict[str, Any]:
    return {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": names, "action": "SCMP_ACT_ERRNO"}]}


def like_dockers_default() -> dict[str, Any]:
    profile = refusing("unshare", "setns", "mount", "umount2", "pivot_root", "fsopen", "sethostname", "keyctl")
    for flag in (1 << bit for bit in range(32) if NEW_NAMESPACES >> bit & 1):
        check = {"index": 0, "value": flag, "valueTwo": flag, "op": "SCMP_CMP_MASKED_EQ"}
        profile["syscalls"].append({"names": ["clone"], "action": "SCMP_ACT_ERRNO", "args": [check]})
    return profile


@pytest.fixture
def container(stage: Stage, native: Runner, cli: Runner, work: Path) -> Container:
    """Runs a shell script in crun, with no capabilities. `liteshield` is the command there."""
    installation = [] if "PYTHONPATH" in cli.environment else [Path(cli.prefix[0]).parents[1]]
    function = (
        f'liteshield() {{ PYTHONPATH={cli.environment.get("PYTHONPATH", "")} {" ".join(map(str, cli.prefix))} "$@"; }}'
    )

    def run(script: str, seccomp: Any = None, *, user: int = 1000, masked: Sequence[str] = ()) -> Result:
        namespaces = ("user", "mount", "pid", "network", "ipc", "uts")
        shown = (stage.root, Path("/etc"), Path("/sbin"), *installation)
        write_bundle(work, seccomp, ("sh", "-ec", f"{function}\ncd {work}\n{script}"), *shown, namespaces=namespaces)
        configuration = json.loads((work / "config.json").read_text())
        own_id = [{"containerID": user, "hostID": 0, "size": 1}]
        configuration["process"] |= {"user": {"uid": user, "gid": user}, "capabilities": {"bounding": []}}
        configuration["linux"] |= {"uidMappings": own_id, "gidMappings": own_id, "maskedPaths": masked}
        (work / "config.json").write_text(json.dumps(configuration))
        assert native.run("mkdir", "-p", "root").status == 0
        return native.run(*ISOLATED, "sh", "-c", CRUN)

    return run


@pytest.fixture
def bundle(bundles: Bundles) -> Path:
    return bundles.launcher({"version": 1, "extends": ["base"], "command": ["echo", "inside"]})


def assert_refused(result: Result, *phrases: str) -> None:
    assert (result.status, result.stdout) == (125, ""), result.stderr
    for phrase in phrases:
        assert phrase in result.stderr


@pytest.mark.parametrize("engine", ["userspace", "host"])
@pytest.mark.parametrize(
    ("seccomp", "masked", "step"),
    [
        pytest.param(like_dockers_default(), (), "create the sandbox's namespaces", id="seccomp"),
        pytest.param(refusing("mount"), (), "make the mounts private", id="mount"),
        pytest.param(refusing("pivot_root"), (), "change the root", id="pivot_root"),
        pytest.param(None, ("/proc/cpuinfo",), "mount the sandbox's /proc", id="masked"),
    ],
)
def test_a_container_is_told_all_of_its_options(
    container: Container, bundles: Bundles, engine: str, seccomp: Any, masked: Sequence[str], step: str
) -> None:
    launcher = bundles.launcher({"version": 1, "extends": ["base"], "engine": engine, "command": ["true"]})
    assert_refused(container(f"{OLD_LANDLOCK}{launcher}", seccomp, masked=masked), step, *CONTAINER_FIX)
    if engine == "userspace":
        require_scopes()
        assert container(str(launcher), seccomp, masked=masked) == Result(0, "", "")


@pytest.mark.parametrize(("seccomp", "name"), [(like_dockers_default(), "user namespaces"), (None, "private /proc")])
def test_doctor_gives_the_same_fix_on_one_line(container: Container, bundle: Path, seccomp: Any, name: str) -> None:
    result = container(f"{OLD_LANDLOCK}{bundle} || liteshield doctor", seccomp, masked=["/proc/cpuinfo"])
    hint = result.stderr.partition("hint: ")[2].splitlines()[0]
    assert result.status == 1
    assert f"  fix for {name}: {hint}" in result.stdout.splitlines()


@pytest.mark.parametrize(
    "refusal", [{"errnoRet": errno.EPERM}, {"errnoRet": errno.ENOSYS}, {"action": "SCMP_ACT_KILL_PROCESS"}]
)
def test_a_filter_that_refuses_the_doorbell_is_named(container: Container, bundle: Path, refusal: Any) -> None:
    profile = refusing("epoll_wait_old")
    profile["syscalls"][0] |= refusal
    assert_refused(container(str(bundle), profile), "refuses epoll_wait_old")


def test_root_without_capabilities_is_told_which_it_needs(container: Container, bundle: Path) -> None:
    assert_refused(container(f"{OLD_LANDLOCK}{bundle}", user=0), "--cap-add SETFCAP")
    require_scopes()
    assert container(str(bundle), user=0).output == "inside\n"


def test_the_shipped_seccomp_profile_is_enough_and_no_more(container: Container, cli: Runner, work: Path) -> None:
    profile = json.loads(cli.run("host-profile", "container-seccomp").output)
    shutil.copytree(SHOP, work / "shop")
    script = f"""
        liteshield run -v shop:/shop:overlay -- sh -c 'touch /shop/new && echo userspace'
        liteshield run --engine host --publish 8080:80 -- echo host
        liteshield compose -f shop/liteshield.yaml up -d
        curl -sS http://127.0.0.1:18080/
        liteshield compose -f shop/liteshield.yaml down
        perl -e 'for ([41, {socket.AF_VSOCK}, 1, 0], [321, 0, 0, 0], [425, 1, 0]) {{
            my ($number, @arguments) = @$_; syscall($number, @arguments); print $! + 0, " " }}'
    """
    assert container(script, profile).output == "userspace\nhost\nWelcome to the shop. You are visitor 1.\n38 38 38 "


@pytest.mark.parametrize("kind", ["user", "mnt", "net"])
def test_a_limit_of_zero_is_named(native: Runner, bundle: Path, kind: str) -> None:
    """The limit is that of the test's own user namespace."""
    script = f'echo "$0" >/proc/sys/user/max_{kind}_namespaces && exec {bundle}'
    limited = native.with_prefix("unshare", "--map-root-user", "sh", "-c", script)
    old = limited.with_environment(LITESHIELD_LANDLOCK_ABI="5")
    assert_refused(old.run(0), f"sysctl -w user.max_{kind}_namespaces=15000")
    assert old.run(15000).output == "inside\n"
    require_scopes()
    assert limited.run(0).output == "inside\n"


@pytest.mark.parametrize(
    ("setting", "value", "fix"),
    [
        ("unprivileged_userns_clone", "0", "sysctl -w kernel.unprivileged_userns_clone=1"),
        ("apparmor_restrict_unprivileged_userns", "1", "liteshield host-profile apparmor | sudo tee"),
    ],
)
def test_a_distributions_setting_is_named(
    container: Container, bundle: Path, setting: str, value: str, fix: str
) -> None:
    """Only Debian's and Ubuntu's kernels have these, so a file stands for each, and a chroot for its refusal."""
    script = f"""
        mount -t tmpfs none /proc/sys/kernel && echo {value} >/proc/sys/kernel/{setting}
        mkdir /tmp/root && mount --rbind / /tmp/root && exec /usr/sbin/chroot /tmp/root {bundle}
    """
    assert_refused(container(f"{OLD_LANDLOCK}unshare --map-root-user --mount sh -ec '{script}'"), fix)


def test_the_apparmor_profile_attaches_to_real_paths(cli: Runner, bundle: Path, work: Path) -> None:
    def attachment(*options: Word) -> str:
        return cli.run("host-profile", "apparmor", *options).output.split('"')[1]

    launcher = attachment()
    assert Path(launcher).match("liteshield/_native/launcher")
    (work / "link").symlink_to(bundle.parent)
    assert attachment("--bundle", "link") == "/{" + ",".join(sorted((launcher[1:], str(bundle)[1:]))) + "}"

    shutil.copytree(bundle.parent, work / "any*")
    for folder, cause in (("any*", "for a pattern"), (".", "is not a bundle")):
        result = cli.run("host-profile", "apparmor", "--bundle", folder)
        assert (result.status, result.stdout) == (1, "")
        assert cause in result.stderr
