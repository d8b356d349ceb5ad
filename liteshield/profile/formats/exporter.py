"""Translates a plan into another tool's format."""

from dataclasses import replace

from liteshield.compiler.plan import Decision, Plan, Refusal
from liteshield.policy.host_catalogue import host_catalogue
from liteshield.profile.formats import oci, oci_listener, spo, systemd_export
from liteshield.profile.formats.notes import Conversion, Notes

_WRITERS = {"oci": oci.write, "spo": spo.write, "systemd": systemd_export.write}


def export_plan(plan: Plan, target: str, listener: str | None = None) -> Conversion:
    """`listener` is the socket of a `liteshield switch`, for the target "oci". Raises `LiteShieldError`."""
    notes = Notes()
    notes.add("wider", "allowed calls reach the host kernel, without the engine's own checks of their arguments")
    for name, origin in plan.capabilities:
        notes.add("narrower", "capabilities are not exported", origin, [name])
    for name, _, origin in plan.sysctls:
        notes.add("skipped", "sysctls are not exported", origin, [name])
    for mount in (mount for mount in plan.mounts if mount.exclusive):
        notes.add(
            "wider", "`exclusive` is not exported, so nothing keeps a second writer from", mount.origin, [mount.data]
        )
    for mount in plan.mounts:
        if mount.hide:
            notes.add("wider", "`hide` is not exported, so nothing hides", mount.origin, mount.hide)
        if mount.create:
            notes.add("narrower", "`create` is not exported, so nothing makes", mount.origin, [mount.data])
    if plan.scheduling:
        notes.add("wider", "`scheduling` is not exported", plan.scheduling.origin)
    if plan.engine != "host":
        plan = replace(plan, decisions=tuple(_for_the_kernel(decision, notes) for decision in plan.decisions))
    text = _WRITERS[target](plan, notes) if listener is None else oci_listener.write(plan, notes, listener)
    return Conversion(text, notes.listed())


def _for_the_kernel(decision: Decision, notes: Notes) -> Decision:
    """Leave to have a call emulated is no leave to have the kernel's, if the host engine wants that one named."""
    is_grantable = decision.syscall.name in host_catalogue().grantable
    if decision.refusal or not (is_grantable or decision.syscall.name in host_catalogue().only_emulated):
        return decision
    cause = "exported only if a policy with `engine: host` names it" if is_grantable else "it would describe the host"
    notes.add("narrower", cause, None, [decision.syscall.name])
    return decision._replace(refusal=Refusal(cause, "", explicit=False, origin=None), conditions=())
