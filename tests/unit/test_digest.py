"""Plans with one digest enforce the same."""

import dataclasses
import functools
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pytest
from pydantic import BaseModel

from liteshield import LiteShieldError, Plan, compile_policy
from liteshield.compiler.digest import LEFT_OUT, canonical, policy_digest
from liteshield.compiler.plan_file import encode_plan
from liteshield.compiler.planner import compile_audit
from liteshield.compose.definition import define
from liteshield.errors import Origin
from liteshield.policy.composition import load_composition
from tests.support.plans import read_records
from tests.unit.test_policy_properties import LEFT_OUT as REMOVED
from tests.unit.test_policy_properties import POLICIES, changed, loaded, places

pytestmark = pytest.mark.not_quick

OTHER_VALUES = [REMOVED, True, False, 3, "other", "/other", "2M", "ro", "errno", "proxy", "ne", "mount", "5:6"]


def compiled(policy: dict) -> Plan:
    """Relative sources would differ with the scratch folder."""
    text = json.dumps(policy)
    for key in ("source", "program", "file"):
        text = text.replace(f'"{key}": "', f'"{key}": "/')
    return compile_policy(loaded({"p.yaml": json.loads(text)}, "p.yaml"))


@functools.cache
def sample(engine: str) -> Plan:
    return compiled(POLICIES[engine])


def parts_of(value: object) -> dict[str | int, object]:
    if isinstance(value, Origin):
        return {}
    if isinstance(value, tuple):
        return value._asdict() if hasattr(value, "_fields") else dict(enumerate(value))
    return dict(vars(value)) if isinstance(value, Plan | BaseModel) else {}


def leaves(value: object, path: tuple = (), kind: tuple = ()) -> Iterator[tuple[tuple, tuple]]:
    """The way to each value that counts, and the same without the places in lists."""
    parts = parts_of(value)
    if not parts and not isinstance(value, Origin):
        yield path, kind
    for key, part in parts.items():
        if key not in LEFT_OUT.get(type(value), ()):
            yield from leaves(part, (*path, key), (*kind, key) if isinstance(key, str) else kind)


def altered(value: object, path: tuple) -> object:
    if not path:
        return not value if isinstance(value, bool) else f"not {value}"
    part = altered(parts_of(value)[path[0]], path[1:])
    if isinstance(value, Plan):
        return dataclasses.replace(value, **{path[0]: part})
    if isinstance(value, BaseModel):
        return value.model_copy(update={path[0]: part})
    if isinstance(path[0], str):
        return value._replace(**{path[0]: part})
    return (*value[: path[0]], part, *value[path[0] + 1 :])


@pytest.mark.parametrize("engine", POLICIES)
def test_every_field_of_every_record_counts(engine: str) -> None:
    paths = list(leaves(plan := sample(engine)))
    random.Random(14).shuffle(paths)
    one_of_each_kind = {kind: path for path, kind in paths}
    assert len(one_of_each_kind) > 50
    before = canonical(plan)
    assert [path for path in one_of_each_kind.values() if canonical(altered(plan, path)) == before] == []


def as_launched(plan: Plan) -> dict[str, list[list[bytes]]]:
    """What the launcher is told to enforce. The samples are written on one line, so their origins are all equal."""
    records = read_records(encode_plan(plan))
    return {name: rows for name, rows in records.items() if name not in ("argument", "environment", "identity")}


@pytest.mark.parametrize("engine", POLICIES)
def test_a_policy_that_the_launcher_can_tell_from_another_has_another_digest(engine: str) -> None:
    chance, seen = random.Random(14), {sample(engine).digest: as_launched(sample(engine))}
    for place in places(POLICIES[engine]):
        for value in (REMOVED, *chance.sample(OTHER_VALUES, 2)) if place[0] != "watch_files" else ():
            try:
                plan = compiled(changed(engine, place, value))
                records = as_launched(plan)
            except LiteShieldError:
                continue
            assert seen.setdefault(plan.digest, records) == records, (place, value)
    assert len(seen) > 30


def test_a_field_that_is_added_later_counts() -> None:
    class Claim(NamedTuple):
        paths: frozenset[str]

    later = dataclasses.make_dataclass("Plan", [("claim", object, None)], bases=(Plan,), frozen=True)
    one, other = (later(**vars(sample("userspace")), claim=Claim(frozenset(paths))) for paths in ("a", "ab"))
    assert policy_digest(one) != policy_digest(other)
    with pytest.raises(TypeError, match="no canonical form"):
        policy_digest(dataclasses.replace(one, claim=object()))


def test_only_fields_that_exist_are_left_out() -> None:
    assert [
        (kind, name) for kind, names in LEFT_OUT.items() for name in names if name not in kind.__annotations__
    ] == []


@pytest.mark.parametrize("engine", ["userspace", "host"])
def test_what_runs_and_what_is_reported_do_not_count(engine: str) -> None:
    plain = {"version": 1, "extends": ["base"], "engine": engine, "resources": {"pids": 99}}
    other = plain | {"command": ["other"], "environment": {"A": "b"}, "watch_files": True}
    assert compile_audit(loaded({"p.yaml": other}, "p.yaml")).digest == compiled(plain).digest


def test_a_secret_counts_when_it_is_passed_as_an_argument() -> None:
    def digest(*words: object) -> str:
        return compiled({"version": 1, "secrets": {"key": {"from_env": "KEY"}}, "command": ["server", *words]}).digest

    assert digest() == digest("key") != digest({"secret": "key"}) == digest("--password", {"secret": "key"})


def test_a_name_that_leads_to_a_workload_differs_from_one_that_leads_outside(tmp_path: Path) -> None:
    def digest(*others: str, audit: bool = False) -> str:
        web = {"command": ["web"], "network": {"mode": "proxy", "allow": ["db:5432"]}}
        workloads = {"web": web} | {name: {"command": [name]} for name in others}
        (tmp_path / "c.yaml").write_text(json.dumps({"version": 1, "name": "c", "workloads": workloads}))
        return define(load_composition(str(tmp_path / "c.yaml")), audit=audit)["web"].plan.digest

    assert digest() == digest("cache") != digest("db") == digest("db", "cache") == digest("db", audit=True)
