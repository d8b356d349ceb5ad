"""Whatever another tool's profile says, the policy that is imported permits the same, or says that it differs."""

import json
import operator
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from liteshield.compiler.tree import Tree
from liteshield.system.paths import within
from tests.support.profiles import Imported, import_profile

CALLS = ["dup", "kill", "socket"]
ARGUMENTS = [(first, second) for first in (0, 1, 2, 3, 6, 2**32 + 1) for second in (0, 1, 2, 3)]
SYMBOLS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

NAMES = st.lists(st.sampled_from(CALLS), min_size=1, max_size=2, unique=True)
SMALL = st.integers(0, 3)
quick = settings(max_examples=30)


def imported(text: str, source: str) -> Imported:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "profile").write_text(text)
        return import_profile(Path(scratch, "profile"), Path(scratch), source)


COMPARISONS = st.fixed_dictionaries(
    {
        "index": st.integers(0, 1),
        "op": st.sampled_from([*(f"SCMP_CMP_{op.upper()}" for op in SYMBOLS), "SCMP_CMP_MASKED_EQ"]),
        "value": SMALL,
        "valueTwo": SMALL,
    }
)


def libseccomp_holds(comparison: dict, arguments: tuple[int, int]) -> bool:
    argument, op = arguments[comparison["index"]], comparison["op"].removeprefix("SCMP_CMP_").lower()
    if op == "masked_eq":
        return argument & comparison["value"] == comparison["valueTwo"] & comparison["value"]
    return getattr(operator, op)(argument, comparison["value"])


@quick
@given(
    st.sampled_from(["oci", "spo"]),
    st.booleans(),
    st.lists(st.tuples(NAMES, st.lists(COMPARISONS, max_size=2, unique_by=lambda each: each["index"])), max_size=4),
)
def test_a_seccomp_profile_permits_the_same(source: str, is_deny_list: bool, rules: list) -> None:
    default, other = ("SCMP_ACT_ALLOW", "SCMP_ACT_ERRNO")[:: 1 if is_deny_list else -1]
    profile = {"defaultAction": default, "syscalls": [{"names": n, "action": other, "args": a} for n, a in rules]}
    resource = {"kind": "SeccompProfile", "metadata": {"name": "one"}, "spec": profile}
    result = imported(json.dumps(resource if source == "spo" else profile), source)
    for call in CALLS:
        for arguments in ARGUMENTS:
            matched = any(call in names and all(libseccomp_holds(c, arguments) for c in args) for names, args in rules)
            assert result.permits(call, *arguments) == (matched != is_deny_list), (call, arguments)


MINIJAIL_TESTS = {
    **{symbol: getattr(operator, op) for op, symbol in SYMBOLS.items()},
    "&": lambda argument, value: bool(argument & value),
    "in": lambda argument, value: not argument & ~value,
}
ATOMS = st.tuples(st.integers(0, 1), st.sampled_from(list(MINIJAIL_TESTS)), SMALL, st.sampled_from(["{}", "{:#x}|0"]))
EXPRESSIONS = st.lists(st.lists(ATOMS, min_size=1, max_size=3), min_size=1, max_size=2)


@quick
@given(st.dictionaries(st.sampled_from(CALLS), st.tuples(EXPRESSIONS, st.sampled_from(["", "; return EPERM"]))))
def test_a_minijail_policy_permits_the_same(rules: dict) -> None:
    lines = ["exit_group: 1"]
    for call, (cases, ending) in rules.items():
        spelled = (" && ".join(f"arg{at} {op} {form.format(value)}" for at, op, value, form in case) for case in cases)
        lines.append(f"{call}: {' || '.join(spelled)}{ending}")
    result = imported("\n".join(lines), "minijail")
    for call in CALLS:
        cases, _ = rules.get(call, ([], ""))
        for arguments in ARGUMENTS:
            passes = any(all(MINIJAIL_TESTS[op](arguments[at], value) for at, op, value, _ in case) for case in cases)
            assert result.permits(call, *arguments) == passes, (call, arguments)


def systemd_permits(lines: list[tuple[bool, list[str]]], name: str) -> bool:
    """The first line sets the default, the last one that names it decides, and an empty one starts again."""
    verdict = None
    for denies, names in lines:
        if not names:
            verdict = None
        elif name in names:
            verdict = not denies
        elif verdict is None:
            verdict = denies
    return verdict is not False


def systemd_lines(words: list[str]) -> st.SearchStrategy:
    return st.lists(st.tuples(st.booleans(), st.lists(st.sampled_from(words), max_size=2, unique=True)), max_size=4)


FAMILIES = {"AF_UNIX": 1, "AF_INET": 2, "AF_INET6": 10}


@quick
@given(systemd_lines(["dup", "kill", "mkdir"]), systemd_lines(list(FAMILIES)))
def test_a_systemd_unit_permits_the_same(calls: list, families: list) -> None:
    def unit(key: str, lines: list) -> Imported:
        settings = (f"{key}={'~' * bool(denies and names)}{' '.join(names)}\n" for denies, names in lines)
        return imported("[Service]\nExecStart=/bin/true\n" + "".join(settings), "systemd")

    result = unit("SystemCallFilter", calls)
    for call in ("dup", "kill", "mkdir", "rmdir"):
        assert result.permits(call) == systemd_permits(calls, call), call
    result = unit("RestrictAddressFamilies", families)
    for name, number in (FAMILIES | {"AF_NETLINK": 16}).items():
        assert result.permits("socket", number) == systemd_permits(families, name), name


FOLDERS = ["/srv", "/srv/a", "/srv/a/b", "/srv/ab", "/opt"]


@quick
@given(
    st.lists(st.tuples(st.booleans(), st.sampled_from(FOLDERS), st.sampled_from(["r", "rw"])), max_size=5), st.data()
)
def test_an_apparmor_profile_never_gives_more_of_the_hosts_files(drawn: list, data: st.DataObject) -> None:
    rules = [
        (denies, folder, data.draw(st.sampled_from([modes, "w"])) if denies else modes)
        for denies, folder, modes in drawn
    ]
    text = "".join(f"  {'deny ' * denies}{folder}/** {modes},\n" for denies, folder, modes in rules)
    tree = Tree(imported(f"profile one {{\n{text}}}\n", "apparmor").plan.mounts)
    for path in (f"{folder}/file" for folder in FOLDERS):
        granted, denied = (
            {mode for denies, folder, modes in rules if denies == kind and within(path, folder) for mode in modes}
            for kind in (False, True)
        )
        mount = tree.covering(path)
        given_modes = set("rw" if mount.writable else "r") if mount and mount.type == "host" else set()
        # No mount can be written and not read, so a denial of reading hides it.
        assert given_modes == (granted - denied if "r" not in denied else set()), path
