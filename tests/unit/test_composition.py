"""Reading, printing, comparing and explaining compositions."""

import json
import signal
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from liteshield import LiteShieldError
from liteshield.cli.commands import app
from liteshield.compose import logs
from liteshield.compose.definition import define
from liteshield.compose.health import pause_after
from liteshield.compose.member import restart_delay
from liteshield.policy.composition import load_composition
from liteshield.policy.composition_models import Healthcheck

SH = "extends: [base], command: [sh]"
EXCLUSIVE = "{path: /d, type: host, source: /srv, mode: rw, exclusive: true}"
FULL = """name: shop
metrics: "[::1]:9464"
x-shared: &shared {extends: [base], restart: always}
workloads:
  web:
    <<: *shared
    command: [sh, "a 'b'", "no"]
    environment: {MODE: "0755"}
    secrets: {key: {file: ./key, env: KEY}}
    resources: {memory: 64M}
    depends_on: [cache]
    network: {mode: proxy, allow: ["cache:6379", "example.org:443"], publish: ["8080:80"]}
    healthcheck: {command: [test, "é 😀"], interval: 1m30s, retries: 2, start_period: 250ms}
    stop_signal: SIGQUIT
    stop_timeout: 0
    replicas: 2
  cache:
    extends: [policies/redis.yaml]
    replace: [network.publish]
    healthcheck: {tcp: 6379}
  migrate: {extends: [base], command: [sh], job: true, env_file: [migrate.env], depends_on: [web]}
  admin: {extends: [base], command: [sh], healthcheck: {http: "80/up?a=b", restart: true}, depends_on: [web]}"""


def command(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


@pytest.fixture
def full(save):
    redis = "extends: [base]\ncommand: [redis-server]\nfilesystem: [{path: /data, type: host, source: ./data}]\n"
    save(redis + 'network: {mode: proxy, publish: ["8080:6379"]}', "policies/redis.yaml")
    Path("migrate.env").write_text("SCHEMA=7\n")
    return save(FULL, "liteshield.yaml")


def test_workloads_come_in_starting_order_with_their_keys_and_defaults(full):
    cache, web, *_ = load_composition(full).workloads.values()
    assert (cache.name, cache.policy.hostname, cache.policy.publish) == ("cache", "cache", {})
    assert cache.policy.filesystem["/data"][0].source == str(Path("policies/data").resolve())
    assert (cache.keys.restart, cache.keys.stop_signal, cache.keys.stop_timeout) == ("no", signal.SIGTERM, 10)
    assert (cache.keys.healthcheck.interval, web.keys.healthcheck.interval) == (1, 90)
    assert (web.keys.restart, web.keys.stop_signal, web.keys.stop_timeout) == ("always", signal.SIGQUIT, 0)


def test_the_folder_names_a_composition_that_has_no_name(save):
    assert load_composition(save(f"workloads: {{a: {{{SH}}}}}", "My Shop.v2/c.yaml")).name == "my-shop-v2"


@pytest.mark.parametrize(
    ("workloads", "line", "said"),
    [
        ([f"a: {{{SH}, depends_on: [b]}}", f"b: {{{SH}, depends_on: [a]}}"], 4, "goes in a circle: a -> b -> a"),
        ([f"a: {{{SH}, depends_on: [a]}}"], 3, "goes in a circle: a -> a"),
        ([f"cache: {{{SH}}}", f"b: {{{SH}, depends_on: [cach]}}"], 4, 'did you mean "cache"?'),
        (
            [
                f'a: {{{SH}, network: {{mode: proxy, publish: ["0.0.0.0:80:1"]}}}}',
                f'b: {{{SH}, network: {{mode: proxy, publish: ["80:2"]}}}}',
            ],
            4,
            "b publishes 127.0.0.1:80, and a has that port (p.yaml:3)",
        ),
        (["a: {extends: [base]}"], 3, "the workload a has no command"),
        (["a:"], 3, '"a" has no value'),
        ([f"a: {{{SH}}}", f"a: {{{SH}}}"], 4, 'duplicate key "a"'),
        ([f"../a: {{{SH}}}"], 3, '"../a" is not a name'),
        ([f"host: {{{SH}}}"], 3, 'cannot be named "host"'),
        ([f"a: {{{SH}, healthchek: {{}}}}"], 3, 'did you mean "healthcheck"?'),
        ([f"a: {{{SH}, healthcheck: {{}}}}"], 3, 'one of "command", "tcp" and "http"'),
        ([f"a: {{{SH}, healthcheck: {{command: ping}}}}"], 3, '"command" must be a list'),
        ([f"a: {{{SH}, healthcheck: {{tcp: 1, interval: 0}}}}"], 3, "too short"),
        ([f"a: {{{SH}, healthcheck: {{tcp: 70000}}}}"], 3, "is not a port"),
        ([f"a: {{{SH}, restart: unless-stopped}}"], 3, "use one of no, on-failure, always"),
        ([f"a: {{{SH}, stop_signal: TREM}}"], 3, 'did you mean "TERM"?'),
        ([f"a: {{{SH}, stop_timeout: soon}}"], 3, "is not a duration"),
        ([f"a: {{{SH}, depends_on: {{b: {{condition: service_healthy}}}}}}"], 3, "as in `depends_on: [cache]`"),
        ([f"a: {{{SH}, syscalls: {{allow: [epol_wait]}}}}"], 3, 'did you mean "epoll_wait"?'),
        ([f"a: {{{SH}, filesystem: [{{path: /a, type: host, sorce: b}}]}}"], 3, 'did you mean "source"?'),
        (["a: {extends: [gone.yaml]}"], 3, "cannot read gone.yaml"),
        ([f"a: {{{SH}, healthcheck: {{tcp: 1, http: 1}}}}"], 3, 'one of "command", "tcp" and "http"'),
        ([f'a: {{{SH}, healthcheck: {{http: "http://localhost/"}}}}'], 3, "is not a port and a path"),
        ([f'a: {{{SH}, healthcheck: {{http: "80/a\\r\\nHost: b"}}}}'], 3, "is not a port and a path"),
        ([f"a: {{{SH}, job: true, restart: always}}"], 3, "would never be done"),
        ([f"a: {{{SH}, job: true, healthcheck: {{tcp: 1}}}}"], 3, "has a health check"),
        ([f"a: {{{SH}, job: true, replicas: 2}}"], 3, "because it is a job"),
        ([f"a: {{{SH}, replicas: 0}}"], 3, "is not a number of replicas"),
        ([f'a: {{{SH}, replicas: 2, network: {{mode: proxy, publish: ["53:53/udp"]}}}}'], 3, "datagrams"),
        (
            [f"a: {{{SH}, replicas: 2, filesystem: [{EXCLUSIVE}]}}"],
            3,
            "only one sandbox can write to /srv",
        ),
        ([f"a: {{{SH}, env_file: [gone.env]}}"], 3, "gone.env does not exist"),
        ([f"a: {{{SH}}}\nmetrics: localhost:9464"], 4, "is not a numeric IP address"),
        ([f'a: {{{SH}, network: {{mode: proxy, publish: ["9464:1"]}}}}\nmetrics: 9464'], 3, "`metrics` has that port"),
        ([f"a: {{{SH}, healthcheck: {{tcp: 1, interval: 2s, max_interval: 1s}}}}"], 3, "is shorter than"),
        ([f'a: {{{SH}, ports: ["80:80"]}}'], 3, "`network: {mode: proxy, publish:"),
        (["a: {image: redis}"], 3, "type: image"),
        (["{}"], 2, "has no workload"),
        (["- a"], 3, '"workloads" must be a mapping'),
    ],
)
def test_a_mistake_is_named_with_its_line_and_a_fix(save, workloads, line, said):
    with pytest.raises(LiteShieldError) as caught:
        define(load_composition(save("\n  ".join(["workloads:", *workloads]))))
    assert str(caught.value).startswith(f"p.yaml:{line}:")
    assert said in str(caught.value)
    assert caught.value.hint


_KEYS = "workloads a healthcheck command tcp depends_on restart network allow filesystem secrets resources name version"
_KEYS += " job replicas env_file http metrics"
_ANYTHING = st.recursive(
    st.sampled_from([None, 1, "a", "", "1s"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS.split()), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.sampled_from(_KEYS.split()), _ANYTHING, max_size=3))
def test_any_shape_gives_a_composition_or_a_located_error(save, keys):
    origins = []
    for document in ({"workloads": {"a": {"command": ["sh"], **keys}}}, keys):
        try:
            loaded = load_composition(save(json.dumps({"version": 1, **document}).encode()))
            origins += [workload.origin for workload in loaded.workloads.values()]
        except LiteShieldError as error:
            origins.append(error.origin)
    assert [origin.line for origin in origins] == [1] * len(origins)


def test_config_prints_a_composition_that_means_the_same(full, save):
    printed = save(command("compose", "config").stdout.encode(), "elsewhere/printed.yaml")
    before, after = (define(load_composition(path)) for path in (full, printed))
    assert [(each.meaning, each.lifecycle) for each in after.values()] == [
        (each.meaning, each.lifecycle) for each in before.values()
    ]
    assert json.loads(command("compose", "config", "--format", "json").stdout)["name"] == "shop"


def test_the_schema_takes_a_composition_and_refuses_a_misspelt_key(full):
    validator = jsonschema.Draft202012Validator(json.loads(command("schema", "--composition").stdout))
    document = YAML(typ="safe").load(Path(full))
    validator.validate(document)
    document["workloads"]["web"]["restrat"] = "no"
    assert not validator.is_valid(document)


_PEER = f'a: {{{SH}, network: {{mode: proxy, allow: ["b:1"]}}}}'
_NARROW = f'{SH}, syscalls: {{allow: ["@basic"]}}'


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (f"a: {{{SH}}}, b: {{{SH}}}", f"b: {{{SH}, stop_timeout: 10000ms}}, a: {{{SH}}}", []),
        (f"a: {{{SH}}}", f"a: {{{SH}}}, b: {{{SH}}}", [("b", "widen", "workloads")]),
        (f"a: {{{SH}}}", f"a: {{{SH}, restart: always}}", [("a", "change", "restart")]),
        (
            f"a: {{{SH}, network: {{mode: proxy}}}}, b: {{{SH}}}",
            f"{_PEER}, b: {{{SH}}}",
            [("a", "widen", "network.allow")],
        ),
        (
            f"{_PEER}, b: {{{SH}}}",
            _PEER,
            [("a", "widen", "network.allow"), ("a", "narrow", "network.allow"), ("b", "narrow", "workloads")],
        ),
        (f"a: {{{_NARROW}}}", f"a: {{{_NARROW}, healthcheck: {{command: [sh]}}}}", [("a", "widen", "healthcheck")]),
        (f"a: {{{_NARROW}}}", f"a: {{{_NARROW}, healthcheck: {{tcp: 1}}}}", [("a", "change", "healthcheck")]),
    ],
)
def test_diff_compares_what_each_workload_permits(save, old, new, expected):
    files = [save(f"workloads: {{{text}}}", name) for text, name in ((old, "old.yaml"), (new, "new.yaml"))]
    result = command("profile", "diff", *files, "--format", "json", "--fail-on", "widen")
    assert [
        (each["workload"], each["effect"], each["key"]) for each in json.loads(result.stdout)["changes"]
    ] == expected
    assert result.exit_code == any(effect == "widen" for _, effect, _ in expected)


def test_diff_and_explain_show_replicas_jobs_and_metrics(save):
    old = save(f"workloads: {{a: {{{SH}}}, b: {{{SH}}}}}", "old.yaml")
    new = save(f"metrics: 9464\nworkloads: {{a: {{{SH}, replicas: 3}}, b: {{{SH}, job: true}}}}", "new.yaml")
    lines = command("profile", "diff", str(old), str(new)).stdout.splitlines()
    assert [" ".join(line.partition(" (new")[0].split()[1:]) for line in lines] == [
        "widens metrics: metrics are served at 127.0.0.1:9464",
        "widens a: replicas: 1 becomes 3",
        "changes b: job: (none) becomes true",
    ]
    explained = json.loads(command("explain", "--format", "json", str(new)).stdout)
    a, b = explained["workloads"].values()
    assert (explained["metrics"], a["replicas"], b["job"]) == ("127.0.0.1:9464", 3, True)
    assert "served at 127.0.0.1:9464" in command("explain", str(new)).stdout


def test_a_check_runs_inside_only_where_it_loses_nothing_and_harms_nothing(save):
    syscalls = {"plain": "{}", "narrow": "{block: [socket]}", "killing": "{on_violation: kill}"}
    lines = [f"{name}: {{{SH}, healthcheck: {{command: [sh]}}, syscalls: {keys}}}" for name, keys in syscalls.items()]
    definitions = define(load_composition(save("\n  ".join(["workloads:", *lines]))))
    assert [name for name, definition in definitions.items() if definition.checks_inside] == ["plain"]


def test_the_default_pause_between_checks_grows_while_they_pass():
    assert [pause_after(Healthcheck(tcp=1), passes) for passes in (0, 1, 2, 5, 6, 10**6)] == [1, 1, 2, 16, 30, 30]
    assert pause_after(Healthcheck(tcp=1, interval="2s"), 100) == 2
    assert pause_after(Healthcheck(tcp=1, interval="2s", max_interval="5s"), 100) == 5


def test_a_policy_is_not_compared_with_a_composition(full):
    with pytest.raises(LiteShieldError, match="is a composition, and the other is a policy"):
        command("profile", "diff", "base", full)


def test_a_ceiling_holds_each_workload_and_lets_them_reach_each_other(save):
    ceiling = save("extends: [base]\nnetwork: {mode: proxy}", "ceiling.yaml")
    outward = f'b: {{{SH}, network: {{mode: proxy, allow: ["example.org:1"]}}}}'
    save(f"workloads:\n  {_PEER}\n  {outward}", "app/liteshield.yaml")
    findings = json.loads(command("lint", "app", "--ceiling", ceiling, "--format", "json").stdout)
    assert [(each["rule"], each["line"]) for each in findings] == [("exceeds-ceiling", 4)]


def test_explain_lists_apart_what_a_composition_adds(save):
    alone = json.loads(command("explain", save('syscalls: {allow: ["@basic"]}'), "--format", "json").stdout)
    file = save('workloads: {a: {extends: [p.yaml], command: [sh], healthcheck: {command: ["true"]}}}', "c.yaml")
    composed = json.loads(command("explain", file, "--format", "json").stdout)["workloads"]["a"]
    assert composed["syscalls"] == alone["syscalls"]
    assert composed["host_interface"]["guest"] == alone["host_interface"]["guest"]
    added = composed["additions"]
    assert added["door"]["host_calls"]["net"] == composed["host_interface"]["services"]["net"]
    assert "execve" in added["healthcheck"]["syscalls"]
    assert "execveat" in added["exec"]["host_calls"]["guest"]
    assert "guest" not in added["supervision"]["host_calls"]
    assert "What the composition adds" in command("explain", file).stdout


@given(st.lists(st.text("ab\n", min_size=1, max_size=9).map(str.encode), max_size=8))
def test_output_is_cut_into_the_same_lines_however_it_arrives(chunks):
    cutter = logs.Lines(longest=3)
    lines = [line for chunk in [*chunks, b""] for line in cutter.feed(chunk)]
    whole = b"".join(chunks).splitlines()
    assert lines == [line[at : at + 3] for line in whole for at in range(0, len(line) or 1, 3)]


def test_the_pause_before_a_restart_doubles_up_to_half_a_minute():
    assert [restart_delay(ends) for ends in (0, 1, 8, 9, 10_000)] == [0.1, 0.2, 25.6, 30, 30]
