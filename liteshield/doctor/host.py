"""Checks what every sandbox needs of the host and of this installation."""

import os
import re
from pathlib import Path

from liteshield import resources
from liteshield.compiler import bpf
from liteshield.compiler.plan import Filter
from liteshield.doctor import probes
from liteshield.doctor.check import Check
from liteshield.doctor.host_engine import check_landlock
from liteshield.doctor.kvm import check_kvm
from liteshield.doctor.limits import check_cgroups
from liteshield.doctor.stack import check_lwip, check_tun
from liteshield.doctor.volumes import check_libext2fs
from liteshield.errors import LiteShieldError

_OLDEST_KERNEL = (6, 1)
_IN_DOCKER = "in Docker, start the container with --security-opt"
# Each setting that turns user namespaces off, with its value when it does and a value that turns them on.
_NAMESPACE_SETTINGS = (
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
)


def check_host() -> list[Check]:
    system = os.uname()
    if system.machine != "x86_64":
        # The probes make syscalls by their x86-64 numbers.
        return [Check("x86-64", "failed", system.machine, "use an x86-64 host")]
    checks = [
        Check("x86-64", "ok"),
        check_kernel(system.release),
        *_namespaces(),
        Check.of(
            "seccomp user notification",
            probes.attempt(probes.user_notification),
            "use a kernel with CONFIG_SECCOMP_FILTER, outside any sandbox that holds a seccomp listener",
        ),
        Check.of(
            "Syscall User Dispatch",
            probes.attempt(probes.syscall_user_dispatch),
            "use Linux 6.1 or later, outside any sandbox that filters prctl",
        ),
        _wake_up(),
        _libseccomp(),
        _native_parts(),
    ]
    can_start = all(check.status != "failed" for check in checks)
    return checks + check_cgroups() + _optional_parts() if can_start else checks


def _optional_parts() -> list[Check]:
    return [
        check._replace(name=f"{check.name} (for {use})", status="ok" if check.status == "ok" else "warning")
        for check, use in (
            (check_landlock(), "engine: host"),
            (check_libext2fs(), "type: ext2"),
            (check_lwip(), "network.mode: stack"),
            (check_tun(), "network.tap"),
            (check_kvm(), "engine: kvm"),
        )
    ]


def check_kernel(release: str) -> Check:
    version = tuple(map(int, re.findall(r"\d+", release)[:2]))
    return Check.of("Linux 6.1 or later", release if version < _OLDEST_KERNEL else "", "upgrade the kernel", release)


def _namespaces() -> list[Check]:
    namespaces = Check.of("user namespaces", probes.attempt(probes.user_namespaces), _namespace_fix())
    if namespaces.status == "failed":
        return [namespaces, Check("private /proc", "failed", "it needs user namespaces", "fix those first")]
    fix = f"no mount may cover part of the host's /proc; {_IN_DOCKER} systempaths=unconfined"
    return [namespaces, Check.of("private /proc", probes.attempt(probes.procfs), fix)]


def _namespace_fix() -> str:
    for name, off, on in _NAMESPACE_SETTINGS:
        setting = Path("/proc/sys", *name.split("."))
        if os.access(setting, os.R_OK) and setting.read_text().strip() == off:
            return f"as root, run `sysctl -w {name}={on}`, and keep the setting in /etc/sysctl.d"
    return f"run outside any chroot; {_IN_DOCKER} seccomp=unconfined --security-opt apparmor=unconfined"


def _wake_up() -> Check:
    name = "SYNC_WAKE_UP (optional)"
    if failure := probes.attempt(probes.synchronous_wake_up):
        return Check(name, "warning", failure, "file requests are faster on Linux 6.6 or later")
    return Check(name, "ok")


def _libseccomp() -> Check:
    try:
        bpf.compile_filter(Filter("guest", (), "kill"))
    except LiteShieldError as error:
        return Check("libseccomp", "failed", error.message, error.hint)
    return Check("libseccomp", "ok", f"through {bpf.binding().__name__}")


def _native_parts() -> Check:
    name = "launcher and runtime"
    try:
        parts = [resources.native("launcher"), resources.native("runtime")]
    except LiteShieldError as error:
        return Check(name, "failed", error.message, error.hint)
    failure = next((f"{part} is not executable" for part in parts if not os.access(part, os.X_OK)), "")
    return Check.of(name, failure, "reinstall LiteShield on a file system without noexec", str(parts[0].parent))
