"""Checks what every sandbox needs of the host and of this installation."""

import os
import re

from liteshield import resources
from liteshield.compiler import bpf
from liteshield.compiler.plan import Filter
from liteshield.doctor.check import Check
from liteshield.doctor.host_engine import check_landlock
from liteshield.doctor.kvm import check_kvm
from liteshield.doctor.limits import check_cgroups
from liteshield.doctor.stack import check_tun
from liteshield.doctor.trial import empty_plan, try_plan
from liteshield.errors import LiteShieldError
from liteshield.layers import host_layers, lacks_namespaces
from liteshield.system import probes

_OLDEST_KERNEL = (6, 1)


def check_host() -> list[Check]:
    system = os.uname()
    if system.machine != "x86_64":
        # The probes make syscalls by their x86-64 numbers.
        return [Check("x86-64", "failed", system.machine, "use an x86-64 host")]
    needs = [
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
    checks = [Check("x86-64", "ok"), check_kernel(system.release), *_namespaces(_none_failed(needs)), *needs]
    return [*checks, _confinement(), *check_cgroups(), *_optional_parts()] if _none_failed(checks) else checks


def _none_failed(checks: list[Check]) -> bool:
    return all(check.status != "failed" for check in checks)


def _optional_parts() -> list[Check]:
    landlock = check_landlock()
    return [
        # No one key of a policy tells whether a host can do without it altogether.
        landlock._replace(status="warning") if landlock.status == "failed" else _optional(landlock, "engine: host"),
        _optional(check_tun(), "network.tap"),
        _optional(check_kvm(), "engine: kvm"),
    ]


def _optional(check: Check, use: str) -> Check:
    check = check._replace(name=f"{check.name} (for {use})", needed_for=use)
    return check if check.status == "ok" else check._replace(status="warning")


def check_kernel(release: str) -> Check:
    version = tuple(map(int, re.findall(r"\d+", release)[:2]))
    return Check.of("Linux 6.1 or later", release if version < _OLDEST_KERNEL else "", "upgrade the kernel", release)


def _namespaces(can_try: bool) -> list[Check]:
    """The launcher tries them itself, because AppArmor may grant it what it refuses to Python."""
    names = ("user namespaces", "private /proc")
    if not can_try:
        return [Check(name, "failed", "it cannot be tried yet", "fix the other checks first") for name in names]
    if not lacks_namespaces():
        return _try_namespaces(names, "userspace")
    # The userspace engine does without them here, so only the other can say what is in the way.
    return [_only_for_host_engine(check) for check in _try_namespaces(names, "host")]


def _only_for_host_engine(check: Check) -> Check:
    if check.status == "ok":
        return check
    detail = f"{check.detail}. Only `engine: host`, plugins and containers need this"
    return check._replace(status="warning", detail=detail, needed_for="engine: host")


def _try_namespaces(names: tuple[str, str], engine: str) -> list[Check]:
    namespaces = try_plan(names[0], empty_plan(engine=engine))
    if namespaces.status == "failed":
        return [namespaces, Check(names[1], "failed", "it needs user namespaces", "fix those first")]
    return [namespaces, try_plan(names[1], empty_plan(with_proc=True, engine=engine))]


def layers_in_force() -> tuple[str, ...]:
    """Empty if no sandbox can start."""
    try:
        return host_layers()
    except LiteShieldError:
        return ()


def _confinement() -> Check:
    """A sandbox that runs without namespaces has yet to be tried."""
    name, detail = "confinement", ", ".join(layers_in_force())
    check = try_plan(name, empty_plan(with_proc=True)) if lacks_namespaces() else Check(name, "ok")
    return check._replace(detail=detail) if check.status == "ok" else check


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
        parts = [resources.native("launcher"), resources.native("runtime"), *resources.native("programs").iterdir()]
    except LiteShieldError as error:
        return Check(name, "failed", error.message, error.hint)
    failure = next((f"{part} is not executable" for part in parts if not os.access(part, os.X_OK)), "")
    return Check.of(name, failure, "reinstall LiteShield on a file system without noexec", str(parts[0].parent))
