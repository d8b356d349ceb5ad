"""What a policy's files are called, and where they are, changes only what is printed."""

import datetime
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from liteshield import LiteShieldError, compile_policy, load_policy
from liteshield.compiler.plan_file import encode_plan
from liteshield.errors import Origin
from liteshield.lint.config import Config
from liteshield.lint.linter import lint_policy
from liteshield.oci.network import opens_ports
from liteshield.oci.policies import choose_policy
from liteshield.profile.merge import unite
from tests.support.plans import read_records

pytestmark = pytest.mark.not_quick

ETC = {"path": "/h", "type": "host", "source": "/etc", "mode": "rw"}
HIDDEN = {"path": "/h/shadow", "type": "hidden"}
IMAGE = {"path": "/", "type": "image", "source": "/image.tar"}
PARENTS = [
    {"extends": ["base"], "filesystem": [ETC, HIDDEN], "environment": {"PASSWORD": "hunter2hunter2"}},
    {"extends": ["base"], "engine": "host", "filesystem": [ETC]},
    {"extends": ["base"], "filesystem": [IMAGE, ETC], "environment": {"A": "b"}},
    {"filesystem": [HIDDEN], "environment": {"A": "b"}, "network": {"mode": "proxy", "allow": ["0.0.0.0/0:*"]}},
]
# Pieces of the texts that LiteShield itself prints for origins.
PIECES = ["preset ", "base", "container", "-v ", "-e ", ":12", " (", ")", "the default", "not found", "error: ", "é"]
names = st.lists(st.sampled_from(PIECES), min_size=2, max_size=3).map("".join).filter(lambda name: " " in name)


def outcome(parent: dict, folder: str, name: str) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as temporary:
        file, child = Path(temporary, folder, name), Path(temporary, "default.yaml")
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"version": 1, **parent}))
        child.write_text(json.dumps({"version": 1, "extends": [f"./{folder}/{name}"]}))
        return {
            "plans": [enforcement(path) for path in (file, child)],
            "findings": [findings(path) for path in (file, child)],
            "merged": unite([str(file)], f"{temporary}/merged.yaml").policy,
            "container": as_container(temporary),
        }


def enforcement(path: Path) -> object:
    plan = compile_policy(load_policy(path))
    return plan.digest, None if plan.images else [mount[:-1] for mount in read_records(encode_plan(plan))["mount"]]


def findings(path: Path) -> list[tuple[str, str]]:
    return sorted((each.rule, each.severity) for each in lint_policy(str(path), Config(), [], datetime.date.min))


def as_container(directory: str) -> object:
    try:
        plan = compile_policy(choose_policy({}, directory))
    except LiteShieldError as error:
        return error.message
    return plan.digest, plan.environment, opens_ports(plan)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from(PARENTS), st.just(".") | names, names)
@example(PARENTS[0], ".", "preset a.yaml")
@example(PARENTS[1], ".", "preset base")
@example(PARENTS[2], "preset folder", "a b")
@example(PARENTS[3], ".", "preset container")
@example(PARENTS[0], ".", "-v a.yaml")
def test_renaming_or_moving_a_policy_changes_no_enforcement_and_no_finding(parent, folder, name):
    assert outcome(parent, folder, name) == outcome(parent, ".", "plain.yaml")


def test_a_files_name_is_not_taken_for_the_label_of_a_message():
    error = LiteShieldError("it is wrong", "mend it", Origin.named("error: a.yaml").at(1, 2))
    assert error.as_text("warning") == "error: a.yaml:1:2: warning: it is wrong\n  hint: mend it"
    assert error.as_line() == "error: a.yaml:1:2: it is wrong; hint: mend it"
