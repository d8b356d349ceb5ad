"""What the compiler and the tools around it make of `network.http` and `network.upstream`."""

import importlib.util
import json
from pathlib import Path

import h11
import jsonschema
import pytest
from click.testing import CliRunner

from liteshield import LiteShieldError, compile_policy, explain, load_policy
from liteshield.cli.commands import app
from liteshield.compiler.gateway_sandbox import gateway_plan
from liteshield.compiler.live import obstacle
from liteshield.compiler.peer_sockets import with_peer_socket
from liteshield.compiler.plan_file import encode_plan
from liteshield.compiler.planner import compile_audit
from liteshield.oci.policies import choose_policy
from liteshield.policy.schema import policy_schema
from liteshield.review.compare import compare, excess
from liteshield.switch import container_plan
from tests.support.plans import plan_from

TOKEN = {"token": {"from_env": "TOKEN"}}
RULE = {
    "host": "api.example.org",
    "methods": ["GET"],
    "paths": ["/v1/*"],
    "headers": {"Authorization": {"secret": "token", "template": "Bearer {}"}, "X-Team": "blue"},
}


def keys(rule=RULE, secrets=TOKEN, **network):
    return {"secrets": secrets, "network": {"mode": "proxy", "http": [rule], **network}}


def as_text(stated):
    return "\n".join(f"{key}: {json.dumps(value)}" for key, value in stated.items())


def command(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        (keys({"host": "*.example.org"}), "is not one host"),
        (keys({"host": "https://example.org"}), "is not one host"),
        (keys({"host": "localhost:8443"}), "write host.liteshield.internal:8443"),
        (keys({"paths": ["/"]}), 'missing key "host"'),
        (keys(RULE | {"method": ["GET"]}), 'did you mean "methods"'),
        (keys(RULE | {"methods": ["get"]}), "write it in upper case"),
        (keys(RULE | {"methods": []}), "would allow nothing"),
        (keys(RULE | {"methods": "GET"}), '"methods" must be a list'),
        (keys(RULE | {"paths": None}), '"paths" has no value'),
        (keys(RULE | {"paths": ["v1/*"]}), 'does not start with "/"'),
        (keys(RULE | {"paths": ["/v1?a=b"]}), "has a query"),
        (keys(RULE | {"headers": {"Host": "other"}}), "writes the header Host itself"),
        (keys(RULE | {"headers": {"A b": "c"}}), "is not a header's name"),
        (keys(RULE | {"headers": {"A": "b\r\nC: d"}}), "cannot go in a header"),
        (keys(RULE | {"headers": {"A": "b", "a": "c"}}), "set twice"),
        (keys(RULE | {"headers": {"A": {"secret": "token", "templat": "{}"}}}), 'did you mean "template"'),
        (keys(RULE | {"headers": {"A": {"template": "{}"}}}), 'missing key "secret"'),
        (keys(secrets={}), 'a header uses the secret "token", which is not defined'),
        (keys(secrets={"token": {"from_env": "TOKEN", "env": "TOKEN"}}), "cannot go in a variable"),
        (keys(secrets=TOKEN | {"copy": {"from_env": "TOKEN"}}), "copy would show it"),
        (keys() | {"command": ["echo", {"secret": "token"}]}, "cannot go in the command"),
        (keys(mode="none"), "the network mode is none"),
        (keys(mode="stack", tap={"name": "tap0", "addresses": ["192.0.2.2/24"]}), "cannot share the tap"),
        (keys(http=[RULE | {"ca": "/a.pem"}, RULE | {"ca": "/b.pem"}]), "already has another `ca`"),
        (keys({"host": "example.org:80", "ca": "/a.pem"}), "has no use for `ca`"),
        (keys() | {"filesystem": [{"path": "/run/gateway", "type": "tmpfs"}]}, "collide with the mount"),
        (keys(upstream="socks5://proxy:1080"), "is not the URL of an HTTP proxy"),
        (keys(upstream="http://me:hunter2@proxy:3128"), "cannot hold a proxy's login"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_cause(error_of, stated, cause):
    error = error_of(as_text(stated))
    assert cause in error
    assert error.startswith("p.yaml:")
    assert "hunter2" not in error


@pytest.mark.parametrize("engine", ["userspace", "kvm", "host"])
def test_only_the_gateway_has_the_secret_and_it_reaches_only_its_hosts(engine):
    plan = plan_from(**keys(allow=["other.org:443"]), engine=engine)
    own = gateway_plan(plan)
    assert (plan.secrets, [secret.name for secret in own.secrets]) == ((), ["token"])
    assert (own.engine, [str(host) for host, _ in own.egress]) == ("userspace", ["api.example.org:443"])
    assert not any(mount.writes_host for mount in own.mounts)
    assert not {"execve", "fork"} & {each.syscall.name for each in own.decisions if each.served}


def test_with_only_a_gateway_the_workloads_net_cannot_connect_anywhere():
    services = explain(plan_from(**keys()))["host_interface"]["services"]
    assert "socketpair" in services["net"]
    assert not {"socket", "connect"} & set(services["net"])
    assert "socketpair" not in plan_from(network={"mode": "proxy", "allow": ["a.org:1"]}).host_interface


@pytest.mark.parametrize("compiler", [compile_policy, compile_audit])
@pytest.mark.parametrize("kind", ["host", "overlay"])
def test_a_secrets_file_is_hidden_wherever_a_mount_would_show_it(save, compiler, kind):
    Path("link").symlink_to(".")
    stated = keys(secrets={"token": {"file": "link/keys/token"}})
    plan = compiler(load_policy(save(as_text(stated | {"filesystem": [{"path": "/w", "type": kind, "source": "."}]}))))
    assert [mount.path for mount in plan.mounts if mount.type == "hidden"] == ["/w/keys/token"]
    alone = {"path": "/t", "type": "host", "source": "keys/token"}
    with pytest.raises(LiteShieldError, match="would show the secret token"):
        compiler(load_policy(save(as_text(stated | {"filesystem": [alone]}))))


def test_the_host_engine_refuses_a_secrets_file_in_a_mount():
    stated = keys(secrets={"token": {"file": "/srv/a/token"}})
    with pytest.raises(LiteShieldError, match="the host engine cannot keep that hidden"):
        plan_from(**stated, engine="host", filesystem=[{"path": "/w", "type": "host", "source": "/srv/a"}])


def test_the_workload_cannot_change_the_gateways_libraries():
    folder = Path(h11.__file__).resolve().parents[1]
    plan = plan_from(**keys(), filesystem=[{"path": "/w", "type": "host", "source": str(folder), "mode": "rw"}])
    assert {"/w/h11", "/w/wsproto", "/w/cryptography"} <= {mount.path for mount in plan.mounts if not mount.writable}


@pytest.mark.parametrize(
    ("value", "found"), [("any-text-1234", []), (f"sk_live_{'a' * 24}", ["secret-in-environment"])]
)
def test_lint_accepts_a_stand_in_for_a_key_that_the_gateway_adds(save, value, found):
    report = command("lint", save(as_text(keys() | {"environment": {"TOKEN": value}})), "--format", "json")
    assert [finding["rule"] for finding in json.loads(report)] == found


def test_the_policys_own_variables_stay():
    environment = dict(
        plan_from(**keys(), environment={"PIP_CERT": "/mine", "JAVA_TOOL_OPTIONS": "-Xmx1g"}).environment
    )
    assert (environment["PIP_CERT"], environment["JAVA_TOOL_OPTIONS"]) == ("/mine", "-Xmx1g")
    assert "/run/gateway/" in environment["_JAVA_OPTIONS"]


def test_missing_libraries_are_named_with_the_extra_that_brings_them(monkeypatch):
    plan = plan_from(**keys())
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(LiteShieldError, match=r"package h11, which is missing\n.*pip install 'liteshield\[gateway\]'"):
        encode_plan(plan)


def test_both_keys_are_explained_and_in_the_schema(save):
    stated = keys(upstream="HTTP://Proxy.example.org:3128/")
    jsonschema.validate({"version": 1, **stated}, policy_schema())
    described = json.loads(command("explain", save(as_text(stated)), "--format", "json"))
    headers = RULE["headers"] | {"X-Team": None}
    assert described["network"]["http"] == [
        RULE | {"host": "api.example.org:443", "tls": True, "headers": headers, "ca": None, "origin": "p.yaml:3"}
    ]
    assert described["network"]["upstream"]["proxy"] == "http://proxy.example.org:3128"
    assert described["secrets"][0]["path"] is None
    text = " ".join(command("explain", "p.yaml").split())
    for part in ("GET to api.example.org:443 at /v1/*", "which only the gateway has", "http://proxy.example.org:3128"):
        assert part in text
    assert "blue" not in text


def test_a_merge_keeps_the_rules_and_the_proxy(save):
    save(as_text(keys(RULE | {"ca": "./ca.pem"}, upstream="http://proxy:3128")), "a/one.yaml")
    save(as_text(keys({"host": "host:8443"}, {}, allow=["*.example.org:443"])), "two.yaml")
    merging = CliRunner().invoke(app, ["profile", "merge", "a/one.yaml", "two.yaml", "-o", "all.yaml"])
    assert "api.example.org:443 stays behind the gateway" in merging.stderr
    assert "./a/ca.pem" in Path("all.yaml").read_text()
    merged = compile_policy(load_policy("all.yaml"))
    assert merged.digest == compile_policy(load_policy("a/one.yaml", "two.yaml")).digest


def test_a_later_file_adds_rules_unless_it_replaces_them(save):
    first = save(as_text(keys(upstream="http://proxy:3128")), "first.yaml")
    later = 'network: {http: [{host: "b.org"}]}'
    assert len(load_policy(first, save(later)).http) == 2
    replaced = load_policy(first, save(f"{later}\nreplace: [network.http, network.upstream]"))
    assert ([str(rule.host) for rule, _ in replaced.http], replaced.upstream) == (["b.org:443"], None)


def test_a_ceiling_admits_narrower_requests_and_no_other_use_of_its_secret():
    def beyond(stated, ceiling):
        return [change.what for change in excess(plan_from(**stated), plan_from(**ceiling))]

    outright = {"network": {"mode": "proxy", "allow": ["*.example.org:443"]}}
    assert beyond(keys(RULE | {"paths": ["/v1/models/*"]}), keys()) == []
    assert beyond(keys(RULE | {"headers": {}}, {}), outright) == []
    assert beyond(keys(), outright | {"secrets": TOKEN}) == []
    assert "adding the host's variable TOKEN" in beyond(keys(), outright)[0]
    assert "reading the host's variable TOKEN" in beyond({"secrets": TOKEN}, keys())[0]
    assert "past the gateway" in beyond(outright, keys(allow=["*.example.org:443"]))[0]
    assert "past the proxy" in beyond(keys(), keys(upstream="http://proxy:3128"))[0]


def test_another_header_is_a_change_that_takes_a_restart():
    old, new = (plan_from(**keys(RULE | {"headers": RULE["headers"] | {"X-Team": team}})) for team in ("blue", "red"))
    assert [change.what for change in compare(old, new)] == [
        "the header X-Team for api.example.org:443 has another value"
    ]
    assert obstacle(old, old, new) == "`network.http` changes"


def test_what_cannot_have_a_gateway_or_a_proxy_refuses_them_by_name(save):
    with pytest.raises(LiteShieldError, match="names a workload"):
        with_peer_socket(plan_from(**keys({"host": "db"})), "/", "web", ["db"])
    for name, network in (("http", [{"host": "a.org"}]), ("upstream", "http://proxy:3128")):
        save(as_text({"network": {"mode": "proxy", name: network}}), "default.yaml")
        with pytest.raises(LiteShieldError, match=rf"a container cannot have network\.{name}"):
            choose_policy({}, ".")
        with pytest.raises(LiteShieldError, match=rf"a container cannot have network\.{name}"):
            container_plan(load_policy("default.yaml"))
