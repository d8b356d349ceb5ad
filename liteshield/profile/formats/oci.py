"""Seccomp JSON: the OCI runtime specification's, and what Docker and Podman add to it."""

import errno
import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from liteshield.compiler.plan import Decision, Plan
from liteshield.compiler.widths import narrowed
from liteshield.errors import LiteShieldError, quoted
from liteshield.policy.catalogue import ALL_BITS
from liteshield.policy.document import Node
from liteshield.policy.models import ArgumentCheck, Operator
from liteshield.profile.formats.checks import Check, Rule, TooManyRulesError, seccomp_rules
from liteshield.profile.formats.documents import Fields, choose, read_documents, text_of
from liteshield.profile.formats.draft import Draft
from liteshield.profile.formats.notes import Notes

_Outcome = Literal["allow", "errno", "kill"]

ACTIONS: dict[str, _Outcome] = {
    "SCMP_ACT_ALLOW": "allow",
    "SCMP_ACT_LOG": "allow",
    "SCMP_ACT_ERRNO": "errno",
    "SCMP_ACT_TRACE": "errno",
    "SCMP_ACT_NOTIFY": "errno",
    "SCMP_ACT_TRAP": "kill",
    "SCMP_ACT_KILL": "kill",
    "SCMP_ACT_KILL_THREAD": "kill",
    "SCMP_ACT_KILL_PROCESS": "kill",
}
_MASKED = "SCMP_CMP_MASKED_EQ"
OPERATORS: dict[str, Operator] = {
    "SCMP_CMP_EQ": "eq",
    "SCMP_CMP_NE": "ne",
    "SCMP_CMP_LT": "lt",
    "SCMP_CMP_LE": "le",
    "SCMP_CMP_GT": "gt",
    "SCMP_CMP_GE": "ge",
    _MASKED: "eq",
}
_TRANSLATED = ("defaultAction", "defaultErrnoRet", "defaultErrno", "architectures", "archMap", "syscalls")
_THIS_MACHINE = {"amd64", "x86_64", "scmp_arch_x86_64"}
_OLDEST_KERNEL = (6, 1)
_ERRNOS = "refusals give EPERM, or ENOSYS for calls that libraries probe, in place of the error set for"


def recognises(text: str) -> bool:
    return re.search(r"""(?im)(?:^|[{,])[ \t]*["']?(?:defaultAction|ociVersion)["']?\s*:""", text) is not None


def read(text: str, draft: Draft, wanted: str | None) -> None:
    documents = read_documents(text, draft.origin)
    if not documents:
        raise LiteShieldError("the file holds no profile", "give a seccomp profile in JSON", draft.origin)
    profile = Fields(documents[choose([""] * len(documents), wanted, draft.origin)], "the profile")
    if profile.get("linux") or profile.get("ociVersion"):
        message = "only linux.seccomp is read from a container's configuration, not its mounts, user or limits"
        draft.notes.add("wider", message, draft.origin)
        profile = Fields(profile.section("linux").need("seccomp"), "linux.seccomp")
    read_profile(profile, draft)


def read_profile(profile: Fields, draft: Draft, *handled: str) -> None:
    """`handled` are further keys that the caller reads."""
    default = _outcome(profile.need("defaultAction"), draft, ["the default"])
    draft.allows_the_rest = default == "allow"
    if default == "errno":
        _note_errno(profile, "defaultErrnoRet", "defaultErrno", draft, ["the default"])
        draft.lacks_the_rest = _is_enosys(profile, "defaultErrnoRet", "defaultErrno")
    for key, origin in profile.others(*_TRANSLATED, *handled).items():
        if key in ("flags", "listenerPath", "listenerMetadata", "targetWorkload"):
            draft.notes.add("skipped", "no counterpart", origin, [key])
        else:
            draft.notes.add("wider", "unknown keys, which may have restricted something", origin, [key])
    if {name.lower() for name in profile.texts("architectures")} - _THIS_MACHINE or profile.items("archMap"):
        draft.notes.add("narrower", "only x86-64 calls are served, not 32-bit or x32 ones", profile.origin)
    outcomes = {default, *read_rules(profile, draft)}
    draft.on_violation = "kill" if "kill" in outcomes else "errno"
    if {"kill", "errno"} <= outcomes:
        draft.notes.add("narrower", "some rules kill and some fail the call; here every refusal kills", profile.origin)


def read_rules(profile: Fields, draft: Draft) -> set[_Outcome]:
    outcomes = set()
    for node in profile.items("syscalls"):
        entry = Fields(node, "a rule")
        entry.refuse_others("names", "name", "action", "args", "errnoRet", "errno", "includes", "excludes", "comment")
        names = _names(entry)
        outcome = _outcome(entry.need("action"), draft, names)
        rules = _rules(entry, draft, names)
        if not _applies(entry, outcome, draft, names):
            continue
        outcomes.add(outcome)
        if outcome == "errno":
            _note_errno(entry, "errnoRet", "errno", draft, names)
        if outcome != "allow":
            is_enosys = outcome == "errno" and _is_enosys(entry, "errnoRet", "errno")
            draft.lacks |= {name: is_enosys and draft.lacks.get(name, True) for name in names}
        for rule in rules:
            (draft.allow if outcome == "allow" else draft.block)(names, entry.origin, rule)
    return outcomes


def _names(entry: Fields) -> list[str]:
    if entry.text("name") or (entry.get("name") and not entry.get("names")):
        return [entry.text("name"), *entry.texts("names")]
    entry.need("names")
    return entry.texts("names")


def _one_of(node: Node, choices: Iterable[str], what: str) -> str:
    if (text := text_of(node)) not in choices:
        raise LiteShieldError(f"unknown {what} {quoted(text)}", f"use one of {', '.join(choices)}", node.origin)
    return text


def _outcome(node: Node, draft: Draft, subjects: list[str]) -> _Outcome:
    action = _one_of(node, ACTIONS, "action")
    if action == "SCMP_ACT_LOG":
        draft.notes.add("skipped", "allowed without the logging of SCMP_ACT_LOG", node.origin, subjects)
    elif action in ("SCMP_ACT_TRACE", "SCMP_ACT_NOTIFY", "SCMP_ACT_TRAP"):
        draft.notes.add("narrower", f"refused, as nothing here handles {action}", node.origin, subjects)
    return ACTIONS[action]


def _is_enosys(fields: Fields, number: str, name: str) -> bool:
    return fields.text(number) == str(errno.ENOSYS) or fields.text(name) == "ENOSYS"


def _note_errno(fields: Fields, number: str, name: str, draft: Draft, subjects: list[str]) -> None:
    if fields.text(number) not in ("", str(errno.EPERM)) or fields.text(name) not in ("", "EPERM"):
        draft.notes.add("skipped", _ERRNOS, fields.origin, subjects)


def _rules(entry: Fields, draft: Draft, names: list[str]) -> list[Rule]:
    checks = tuple(_check(Fields(node, "a comparison")) for node in entry.items("args"))
    if len({check.argument for check in checks}) == len(checks):
        return [checks]
    message = "an argument is compared twice, so each comparison is a rule of its own, as runc reads it, for"
    draft.notes.add("wider", message, entry.origin, names)
    return [(check,) for check in checks]


def _check(fields: Fields) -> Check:
    fields.refuse_others("index", "value", "valueTwo", "op")
    operator = _one_of(fields.need("op"), OPERATORS, "operator")
    argument, value = fields.number("index", 5), fields.number("value", ALL_BITS)
    if operator == _MASKED:
        return Check(argument, "eq", fields.number("valueTwo", ALL_BITS) & value, value)
    return Check(argument, OPERATORS[operator], value)


def _applies(entry: Fields, outcome: _Outcome, draft: Draft, names: list[str]) -> bool:
    """Judged for x86-64 and a workload with no capabilities. Where the kernel decides, the stricter reading wins."""
    includes, excludes = entry.section("includes"), entry.section("excludes")
    for section in (includes, excludes):
        section.refuse_others("arches", "caps", "minKernel")
    wanted, unwanted = ({name.lower() for name in section.texts("arches")} for section in (includes, excludes))
    if (wanted and not wanted & _THIS_MACHINE) or unwanted & _THIS_MACHINE:
        draft.notes.add("skipped", "rules for other architectures", entry.origin, names)
        return False
    if includes.texts("caps"):
        message = "a workload holds no capabilities, so rules that need one are left out"
        draft.notes.add("narrower" if outcome == "allow" else "skipped", message, entry.origin, names)
        return False
    if excludes.text("minKernel") and _kernel(excludes) <= _OLDEST_KERNEL:
        draft.notes.add("skipped", "rules for kernels older than LiteShield supports", entry.origin, names)
        return False
    if _kernel(includes) > _OLDEST_KERNEL or excludes.text("minKernel"):
        draft.notes.add("narrower", "refused on every kernel, where the rule depends on it", entry.origin, names)
        return outcome != "allow"
    return True


def _kernel(section: Fields) -> tuple[int, ...]:
    version = section.text("minKernel") or "0.0"
    if not re.fullmatch(r"[0-9]{1,4}\.[0-9]{1,4}", version):
        raise LiteShieldError(f"{quoted(version)} is not a kernel version", 'write it as in "5.10"', section.origin)
    return tuple(map(int, version.split(".")))


def write(plan: Plan, notes: Notes) -> str:
    return json.dumps(profile_of(plan, notes), indent=2) + "\n"


def profile_of(
    plan: Plan, notes: Notes, guarded: Mapping[str, Sequence[Rule]] | None = None, largest: int = ALL_BITS
) -> dict[str, Any]:
    """`guarded` has the only arguments that some calls may take, for a container that a listener serves.

    `largest` is the largest number that the format holds.
    """
    lacking = "mounts" if guarded else "mounts and network"
    notes.add("wider", f"a seccomp profile holds syscalls only; give the container its {lacking}")
    for limit in plan.limits:
        notes.add("wider", "a seccomp profile holds no limits", limit.origin, [limit.name])
    for secret in plan.all_secrets:
        notes.add("narrower", "a seccomp profile holds no secrets", secret.origin, [secret.name])
    rules = {each.syscall.name: _exported_rules(each, notes, guarded or {}, largest) for each in plan.decisions}
    if () not in rules["execve"]:
        notes.add("wider", "execve is allowed, because the runtime starts the command under the filter")
        rules["execve"] = [()]
    entries: list[dict[str, Any]] = [
        {"names": sorted(name for name in rules if () in rules[name]), "action": "SCMP_ACT_ALLOW"},
        *(
            {"names": [name], "action": "SCMP_ACT_ALLOW", "args": list(map(_comparison, rule))}
            for name in sorted(rules)
            if () not in rules[name]
            for rule in rules[name]
        ),
    ]
    probes = sorted(call.name for call, *_ in plan.decisions if call.probe and not rules[call.name])
    if probes and plan.on_violation == "errno":
        entries.append({"names": probes, "action": "SCMP_ACT_ERRNO", "errnoRet": errno.ENOSYS})
    default = "SCMP_ACT_KILL_PROCESS" if plan.on_violation == "kill" else "SCMP_ACT_ERRNO"
    return {"defaultAction": default, "architectures": ["SCMP_ARCH_X86_64"], "syscalls": entries}


def stated_rules(decision: Decision, effect: Literal["allow", "block"]) -> list[Rule]:
    entries = (condition.entry for condition in decision.conditions if condition.effect == effect)
    return [tuple(Check(c.index, c.op, c.value, c.mask) for c in entry.args) for entry in entries]


def _exported_rules(
    decision: Decision, notes: Notes, guarded: Mapping[str, Sequence[Rule]], largest: int
) -> list[Rule]:
    if decision.refusal:
        return []
    name = decision.syscall.name
    pairs = itertools.product(stated_rules(decision, "allow") or [()], guarded.get(name, [()]))
    allowed, blocked = [(*stated, *guard) for stated, guard in pairs], stated_rules(decision, "block")
    try:
        rules = seccomp_rules(allowed, blocked)
        if not all(_fits(rule, largest) for rule in rules):
            rules = seccomp_rules(_as_linux_reads(name, allowed), _as_linux_reads(name, blocked))
    except TooManyRulesError:
        notes.add("narrower", "refused, as the conditions need too many rules", decision.conditions[0].origin, [name])
        return []
    fitting = [rule for rule in rules if _fits(rule, largest)]
    if fitting != rules:
        message = f"rules with a value or a mask above {largest:#x} are left out, so fewer arguments or none pass for"
        notes.add("narrower", message, decision.conditions[0].origin, [name])
    return fitting


def _fits(rule: Rule, largest: int) -> bool:
    return all(check.value <= largest and (check.mask <= largest or check.mask == ALL_BITS) for check in rule)


def _as_linux_reads(call: str, rules: Iterable[Rule]) -> list[Rule]:
    """Without the upper half of an `int`, which the engines ignore too."""

    def narrow(check: Check) -> Check:
        stated = ArgumentCheck.model_construct(index=check.argument, op=check.op, value=check.value, mask=check.mask)
        read = narrowed(call, stated)
        return check._replace(value=read.value, mask=read.mask)

    return [tuple(map(narrow, rule)) for rule in rules]


def _comparison(check: Check) -> dict[str, Any]:
    if check.mask != ALL_BITS:
        return {"index": check.argument, "value": check.mask, "valueTwo": check.value, "op": _MASKED}
    return {"index": check.argument, "value": check.value, "op": f"SCMP_CMP_{check.op.upper()}"}
