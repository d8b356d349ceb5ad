"""`type: plugin` and `services`, from the policy to the plan."""

import pytest

from liteshield.compiler.joined import joined_plan
from liteshield.compiler.live import obstacle
from liteshield.compiler.plan_file import encode_plan
from liteshield.errors import LiteShieldError
from liteshield.profile.merge import unite
from tests.support.plans import plan_from


def plugin(**keys):
    return {"filesystem": [{"path": "/p", "type": "plugin", "program": "/opt/p", **keys}]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        *((plugin(host_calls=[call]), f"no plugin can have {call}") for call in ("ptrace", "socket", "fork", "clone3")),
        (plugin(host_calls=["chroot"]), "no plugin can have chroot"),
        (plugin(host_calls=["opnat"]), 'did you mean "openat"'),
        (plugin(host_calls=["@file-io"]), "name each call"),
        (plugin(arguments=["a"] * 65), "at most 64 arguments"),
        (plugin() | {"engine": "host"}, "the host engine has no plugin mounts"),
        ({"services": {"fs": {"spin": "1ms"}}, "engine": "host"}, "the host engine has no service"),
        ({"services": {"fs": {"spin": "50"}}}, "is not a time to spin"),
        ({"services": {"fs": {"spin": "1001ms"}}}, "too long to spin"),
        ({"services": {"fs": {"cpus": "2-1"}}}, "is not a list of CPUs"),
        ({"services": {"fs": {"cpu": "1"}}}, 'did you mean "cpus"'),
        ({"services": {"plugin": {}}}, 'did you mean "plugins"'),
    ],
)
def test_what_cannot_be_honoured_is_refused(keys, message):
    with pytest.raises(LiteShieldError) as refusal:
        plan_from(**keys)
    assert message in str(refusal.value)


def test_a_declared_call_keeps_its_argument_checks_and_changes_the_digest():
    plan = plan_from(**plugin(host_calls=["clone", "prlimit64", "openat"]))
    checked = {rule.call: rule.checks_arguments for rule in plan.filters[-1].rules}
    assert (checked["clone"], checked["prlimit64"], checked["openat"]) == (True, True, False)
    assert plan.digest != plan_from(**plugin()).digest


def test_a_joined_sandbox_starts_no_plugin():
    plan = plan_from(**plugin(mode="rw"))
    assert b"/opt/p" in encode_plan(plan)
    assert b"/opt/p" not in encode_plan(joined_plan(plan))


def test_a_change_of_mounts_beside_a_plugin_takes_a_restart():
    plan = plan_from(**plugin())
    hiding = plan_from(filesystem=[*plugin()["filesystem"], {"path": "/p/x", "type": "hidden"}])
    assert obstacle(plan, plan, plan) is None
    assert obstacle(plan, plan, hiding) == "the mounts change beside a plugin"


def test_a_merge_unites_host_calls_and_keeps_services_and_relative_programs(tmp_path):
    first = {"version": 1, "services": {"fs": {"spin": "0"}}, **plugin(program="./p", host_calls=["read"])}
    second = {"version": 1, "services": {"fs": {"cpus": "1"}}, **plugin(program="./p", host_calls=["openat"])}
    policy = unite([first, second], str(tmp_path / "merged.yaml")).policy
    assert (policy.filesystem[0].program, policy.filesystem[0].host_calls) == ("./p", ("read", "openat"))
    assert (policy.services.fs.spin, policy.services.fs.cpus) == ("0", "1")
