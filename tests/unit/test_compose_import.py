"""`compose import`: what each key of a Docker Compose file becomes."""

import copy
import datetime
import json
import os
import random
import stat
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from liteshield.cli.commands import app
from liteshield.docker_compose.importer import Imported, import_composition
from liteshield.docker_compose.variables import Variables
from liteshield.docker_compose.withheld import Withheld
from liteshield.errors import LiteShieldError, Origin
from liteshield.lint.config import Config
from liteshield.lint.linter import lint_policy
from liteshield.policy.values import template_pieces
from liteshield.profile.formats.notes import Notes

PASSWORD = "Tr0ub4dor-3"
LENDERS = "".join(f"  s{step}: {{volumes_from: [s{step + 1}]}}\n" for step in range(40)) + "  s40: {image: x}"


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")


class Result:
    """An import that has passed `lint --strict`."""

    def __init__(self, text: str, output: str | None = "liteshield.yaml", **environment: str) -> None:
        Path("compose.yaml").write_text(text)
        self.imported: Imported = import_composition("compose.yaml", output, environment)
        self.text = self.imported.conversion.text
        Path(output or "liteshield.yaml").write_text(self.text)
        assert lint_policy(output or "liteshield.yaml", Config(), (), datetime.date.today()) == []
        self.workloads = YAML(typ="safe").load(self.text)["workloads"]
        self.notes = "\n".join(map(str, self.imported.conversion.notes))

    def value_of(self, workload: str, secret: str) -> str:
        return self.imported.secret_files[os.path.basename(self.workloads[workload]["secrets"][secret]["file"])]


def one(keys: str, rest: str = "") -> str:
    return f"services:\n  a: {{image: app, {keys}}}\n{rest}"


def check(*command: str, **keys: object) -> dict[str, object]:
    return {"command": list(command), "interval": "30s", "timeout": "30s", "retries": 3, "start_period": "30s"} | keys


@pytest.mark.parametrize(
    ("keys", "key", "expected"),
    [
        ("""command: "run -x 'a b' $$HOME" """, "command", ["run", "-x", "a b", "$HOME"]),
        ("entrypoint: /init --, command: [no, 1.10, '']", "command", ["/init", "--", "no", "1.10", ""]),
        ("entrypoint: [''], command: [run]", "command", ["run"]),
        ("environment: [A=b=c, EMPTY=, UNSET]", "environment", {"A": "b=c", "EMPTY": ""}),
        ("environment: {A: no, B: 010, UNSET: }", "environment", {"A": "no", "B": "010"}),
        ("user: '7:8'", "user", "7:8"),
        ("user: www:www", "user", "www"),
        ("working_dir: /srv", "workdir", "/srv"),
        ("restart: unless-stopped", "restart", "always"),
        ("restart: on-failure:3", "restart", "on-failure"),
        ("restart: always, deploy: {restart_policy: {condition: none}}", "restart", None),
        ("stop_signal: SIGQUIT", "stop_signal", "QUIT"),
        ("stop_grace_period: 1m30s", "stop_timeout", "90s"),
        ("scale: 3", "replicas", 3),
        ("deploy: {replicas: 2}", "replicas", 2),
        ("mem_limit: 1gb, cpu_quota: 50000, pids_limit: -1", "resources", {"memory": "1gb", "cpus": "0.5"}),
        ("deploy: {resources: {limits: {cpus: '2', pids: 90}}}", "resources", {"cpus": 2, "pids": 90}),
        ("ulimits: {nofile: {soft: 1024, hard: 1048576}}", "resources", {"nofile": 65536}),
        ("healthcheck: {test: [CMD, ping], retries: 7}", "healthcheck", check("ping", retries=7)),
        ("healthcheck: {test: a || b}", "healthcheck", check("/bin/sh", "-c", "a || b")),
        ("healthcheck: {test: [NONE]}", "healthcheck", None),
        ("healthcheck: {test: ping, disable: true}", "healthcheck", None),
    ],
)
def test_a_key_is_translated(keys: str, key: str, expected: object) -> None:
    assert Result(one(keys)).workloads["a"].get(key) == expected


@pytest.mark.parametrize(
    ("ports", "published"),
    [
        ("8080:80", ["0.0.0.0:8080:80"]),
        ("'127.0.0.1:53:5353/udp'", ["127.0.0.1:53:5353/udp"]),
        ("'[::1]:81:80', '::1:82:80'", ["[::1]:81:80", "[::1]:82:80"]),
        ("9000-9001:80-81", ["0.0.0.0:9000:80", "0.0.0.0:9001:81"]),
        ("9000-9009:80", ["0.0.0.0:9000:80"]),
        ("{target: 80, published: '81', host_ip: 127.0.0.2, mode: host}", ["127.0.0.2:81:80"]),
        ("3000, '127.0.0.1::80'", None),
    ],
)
def test_ports_are_published(ports: str, published: list[str] | None) -> None:
    result = Result(one(f"ports: [{ports}]"))
    assert result.workloads["a"].get("network", {}).get("publish") == published
    assert ("publish nothing" in result.notes) == (published is None)


@pytest.mark.parametrize(
    ("keys", "root"),
    [
        ("", {"source": "docker://app", "mode": "rw"}),
        ("command: -v, read_only: true", {"source": "docker://app", "mode": "ro", "entrypoint": True}),
        ("command: -v, entrypoint: run", {"source": "docker://app", "mode": "rw"}),
        ("build: {context: ., args: [A=1]}", {"source": "./liteshield.images/app.tar", "mode": "rw"}),
    ],
)
def test_the_image_is_the_root(keys: str, root: dict[str, object]) -> None:
    assert Result(one(keys)).workloads["a"]["filesystem"] == [{"path": "/", "type": "image", "accounts": True} | root]


def test_networks_become_rules() -> None:
    result = Result("""
services:
  proxy: {image: x, networks: [front]}
  app: {image: x, networks: {front: , back: {aliases: [api]}}, expose: [80, 90-91/tcp, 53/udp], ports: ["1:2"]}
  db: {image: x, networks: [back]}
  alone: {image: x}
  closed: {image: x, network_mode: none}
networks: {front: , back: {internal: true}}
""")
    rules = {name: each.get("network", {}).get("allow") for name, each in result.workloads.items()}
    to_app = ["app:80", "app:90-91", "app:2"]
    assert rules == {"proxy": to_app, "app": ["proxy:*", "db:*"], "db": to_app, "alone": None, "closed": None}
    assert "narrower: proxy, app and alone can reach nothing outside" in result.notes
    assert "does not resolve for app (api)" in result.notes


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("networks: [inner]", {"allow": ["b:*"]}),
        ("networks: [inner, default]", {"publish": ["0.0.0.0:81:80"], "allow": ["b:*"]}),
        ("networks: [local]", {"publish": ["127.0.0.1:81:80"]}),
        ("networks: [apart]", {"publish": ["0.0.0.0:81:80"]}),
        ("network_mode: bridge", {"publish": ["0.0.0.0:81:80"]}),
        ("network_mode: none", None),
    ],
)
def test_what_a_network_closes_stays_closed(keys: str, expected: dict[str, object] | None) -> None:
    rest = """  b: {image: x, networks: [inner, apart]}
networks:
  inner: {internal: true}
  local: {driver_opts: {com.docker.network.bridge.host_binding_ipv4: 127.0.0.1}}
  apart: {driver_opts: {com.docker.network.bridge.enable_icc: "false"}}
"""
    network = Result(one(f"ports: ['81:80'], {keys}", rest)).workloads["a"].get("network")
    assert network == (expected and {"mode": "proxy"} | expected)


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ("DB_HOST=shop-db", "shop-db"),
        ("URL=pg://app:secret@shop-db/x", "shop-db"),
        ("PEERS=a:1,shop-db:5432", "shop-db"),
        ("PEERS=db:1,shop-db:5432", "db"),
        ("URL=pg://shop-db:secret@elsewhere/x", "db"),
        ("DB_NAME=shop-db", "db"),
    ],
)
def test_a_workload_has_the_name_by_which_the_others_reach_it(setting: str, name: str) -> None:
    text = one(f"environment: ['{setting}'], depends_on: [db]", "  db: {image: x, container_name: shop-db}")
    client = Result(text).workloads["a"]
    assert (client["network"]["allow"], client["depends_on"]) == ([f"{name}:*"], [name])


def test_conditions_make_jobs_and_profiles_choose_services() -> None:
    text = """
services:
  web: {image: x, links: [Old.Db], depends_on: {migrate: {condition: service_completed_successfully}, debug: {}}}
  migrate: {image: x, restart: always, healthcheck: {test: ping}}
  Old.Db: {image: x}
  debug: {image: x, profiles: [debug]}
"""
    workloads = Result(text).workloads
    assert workloads["web"]["depends_on"] == ["old-db", "migrate"]
    assert (workloads["migrate"]["job"], workloads["migrate"]["restart"]) == (True, "on-failure")
    assert "debug" in Result(text, COMPOSE_PROFILES="a, debug").workloads.keys() - workloads.keys()


def test_mounts_are_found_from_the_composition_and_spare_the_host() -> None:
    Path("site.conf").touch()
    keys = """tmpfs: "/run:size=1m", shm_size: 2g, configs: [note], volumes: ["data:/data", ./site.conf:/site.conf:ro,
        "..:/src", /src/node_modules, /var/run/docker.sock:/docker.sock, /etc/localtime:/etc/localtime]"""
    result = Result(one(keys, "volumes: {data: }\nconfigs: {note: {content: 'to ${WHO}'}}"), "../up.yml", WHO="me")
    assert {mount.pop("path"): mount for mount in result.workloads["a"]["filesystem"][1:]} == {
        "/data": {"type": "host", "source": "./up.volumes/data", "mode": "rw", "create": True},
        "/site.conf": {"type": "host", "source": "./shop/site.conf", "mode": "ro"},
        "/src": {"type": "host", "source": ".", "mode": "rw", "create": True},
        "/src/node_modules": {
            "type": "host",
            "source": "./up.volumes/a+src+node_modules",
            "mode": "rw",
            "create": True,
        },
        **{f"/src/up.{kind}": {"type": "hidden"} for kind in ("secrets", "volumes", "images")},
        "/docker.sock": {"type": "hidden"},
        "/etc/localtime": {"type": "host", "source": "/etc/localtime", "mode": "ro"},
        "/dev/shm": {"type": "tmpfs", "size": "2g"},
        "/run": {"type": "tmpfs", "size": "1m"},
        "/note": {"type": "view", "content": "to me"},
    }
    assert all(path in result.notes for path in ("docker.sock", "/etc/localtime", "a+src+node_modules"))


def test_a_volume_is_neither_shared_nor_writable_unless_it_is_in_docker() -> None:
    volumes = "volumes: {a_data: , docs: {driver_opts: {o: 'bind,ro', device: /srv/docs}}}"
    keys = "volumes: [/data, 'a_data:/named', /b/c, /b_c, 'docs:/docs']"
    mounts = Result(one(keys, volumes)).workloads["a"]["filesystem"][1:]
    assert len({mount["source"] for mount in mounts}) == 5
    assert mounts[-1] == {"path": "/docs", "type": "host", "source": "/srv/docs", "mode": "ro"}
    outside = Result(one("volumes: [{source: docs, target: /d, volume: {subpath: ../x}}]", volumes))
    assert outside.workloads["a"]["filesystem"][1]["source"] == "/srv/docs/x"
    assert "wider: the replicas of a (/data) share" in Result(one("scale: 2, volumes: [/data]")).notes


def test_extends_and_include_keep_each_files_folder_and_variables() -> None:
    Path("lib").mkdir()
    Path("lib/.env").write_text("TAG=2\n")
    Path("lib/more.yaml").write_text("services: {more: {image: 'x:${TAG}'}}")
    Path("lib/base.yaml").write_text(one("command: [old], environment: {A: 1, B: 1}, volumes: [./d:/d, ./e:/e]"))
    own = "extends: {file: lib/base.yaml, service: a}, command: [new], environment: [B=2], volumes: [./e:/e]"
    workloads = Result(f"include: [lib/more.yaml]\nservices: {{b: {{{own}}}}}").workloads
    assert workloads["more"]["filesystem"][0]["source"] == "docker://x:2"
    assert (workloads["b"]["command"], workloads["b"]["environment"]) == (["new"], {"A": "1", "B": "2"})
    assert [mount["source"] for mount in workloads["b"]["filesystem"]] == ["docker://app", "./lib/d", "./e"]


def test_a_file_of_variables_is_copied_only_if_it_has_to_be() -> None:
    Path("a.env").write_text("A=1\nB='$A'\n")
    assert Result(one("env_file: [a.env, {path: b.env, required: false}]")).workloads["a"]["env_file"] == ["./a.env"]
    Path(".env").write_text("TOP=t\nHIGHER=${TOP}2\n")
    Path("b.env").write_text('C=c\nD="${C} \\$C $HIGHER"\nA=2\n')
    workload = Result(one("env_file: [a.env, b.env], environment: [C=own]"), TOP="callers").workloads["a"]
    assert workload["environment"] == {"A": "2", "B": "$A", "C": "own", "D": "c $C callers2"}
    assert "env_file" not in workload
    raw = Result(one("env_file: [{path: a.env, format: raw}]")).workloads["a"]
    assert raw["environment"] == {"A": "1", "B": "'$A'"}


@pytest.mark.parametrize("output", ["liteshield.yaml", None])
@pytest.mark.parametrize(
    "text",
    [
        one(f"environment: {{DB_PASSWORD: {PASSWORD}, ALSO: 'x {PASSWORD}'}}, command: [wait, {PASSWORD}]"),
        one(f"environment: ['URL=postgres://app:{PASSWORD}@db/x']"),
        one("environment: {PLAIN: '${API_TOKEN}', URL: 'redis://${REDIS_PASSWORD}'}"),
        one(f"command: [run, '${{OTHER_PASSWORD:-{PASSWORD}}}']"),
        one(f"command: run --password {PASSWORD}"),
        one(f"command: [sh, -c, 'a --token={PASSWORD}; b --secret=x{PASSWORD}']"),
        one(f"healthcheck: {{test: mysqladmin ping -p{PASSWORD}}}"),
        one(f"environment: [SIGNING_SALT={PASSWORD}, JWT_KEY=x{PASSWORD[::-1]}]"),
        one(f"environment: [PASSWORD_ADMIN={PASSWORD}, SECRET_KEY_2=x{PASSWORD[::-1]}]"),
        one(f"environment: [DB_PASSWORD2={PASSWORD}]"),
        one(f"command: [run, --accessAuthCode={PASSWORD}]"),
        one("env_file: .env"),
        one("configs: [c]", "configs: {c: {content: 'key ${API_TOKEN}'}}"),
        one("secrets: [s]", "secrets: {s: {environment: REDIS_PASSWORD}}"),
        one("volumes: [v:/v]", f"volumes: {{v: {{driver_opts: {{o: 'password={PASSWORD}'}}}}}}"),
    ],
)
def test_no_credential_is_in_the_result(text: str, output: str | None) -> None:
    Path(".env").write_text(f"REDIS_PASSWORD={PASSWORD}\n")
    result = Result(text, output, API_TOKEN=PASSWORD)
    assert not any(each in result.text + result.notes for each in (PASSWORD, PASSWORD[::-1]))
    assert output or not result.imported.secret_files


def test_a_callers_credential_stays_a_variable_even_if_it_is_not_set() -> None:
    keys = "environment: {A: '${API_TOKEN}', B: '${DB_PASSWORD:?set it}'}, command: [run, '-x=$DB_PASSWORD']"
    result = Result(one(keys), API_TOKEN=PASSWORD)
    assert result.workloads["a"]["secrets"] == {
        "a": {"from_env": "API_TOKEN", "env": "A"},
        "b": {"from_env": "DB_PASSWORD", "env": "B"},
    }
    assert result.workloads["a"]["command"] == ["run", {"secret": "b", "template": "-x={}"}]
    assert not result.imported.secret_files


def test_the_command_writes_secrets_for_their_owner_alone() -> None:
    Path("compose.yaml").write_text(one(f"environment: [DB_PASSWORD={PASSWORD}], privileged: true"))
    arguments = ["compose", "import", "compose.yaml", "-o", "liteshield.yaml"]
    for _ in range(2):
        done = CliRunner().invoke(app, arguments)
        assert (done.exit_code, done.stdout) == (0, "")
    assert "compose.yaml:2: narrower: `privileged` is left out of a\n" in done.stderr
    secret = Path("liteshield.secrets/DB_PASSWORD")
    assert secret.read_text() == PASSWORD
    assert [stat.S_IMODE(path.stat().st_mode) for path in (secret, secret.parent)] == [0o600, 0o700]
    secret.parent.rename("elsewhere")
    secret.parent.symlink_to("elsewhere")
    assert "not a link" in str(CliRunner().invoke(app, arguments).exception)


def test_importing_again_keeps_a_secret_that_was_changed() -> None:
    Path("compose.yaml").write_text(one(f"environment: [DB_PASSWORD={PASSWORD}]"))
    arguments, secret = ["compose", "import", "compose.yaml", "-o", "liteshield.yaml"], "liteshield.secrets/DB_PASSWORD"
    assert CliRunner().invoke(app, arguments).exit_code == 0
    Path(secret).write_text("rotated")
    assert f"the earlier one is kept as {secret}.~1~\n" in CliRunner().invoke(app, arguments).stderr
    assert "earlier" not in CliRunner().invoke(app, arguments).stderr
    assert [Path(each).read_text() for each in (secret, f"{secret}.~1~")] == [PASSWORD, "rotated"]


def test_an_image_to_build_is_listed_first_and_has_a_folder() -> None:
    Path("compose.yaml").write_text(one("privileged: true", "  web: {build: .}"))
    done = CliRunner().invoke(app, ["compose", "import", "compose.yaml", "-o", "liteshield.yaml"])
    action = "to do: build the image of web, and save it with `docker save -o liteshield.images/web.tar IMAGE`"
    assert done.stderr.splitlines()[0] == f"compose.yaml:3: {action}"
    Path("liteshield.images/web.tar").touch()
    assert "to do" not in CliRunner().invoke(app, ["compose", "import", "compose.yaml", "-o", "liteshield.yaml"]).stderr


@pytest.mark.parametrize(
    ("keys", "is_wider"), [("", True), ("user: app", True), ("user: '0:0'", False), ("read_only: true", False)]
)
def test_a_user_who_may_write_to_the_whole_image_is_listed(keys: str, is_wider: bool) -> None:
    assert ("wider: a can write to the whole image" in Result(one(keys)).notes) == is_wider


def test_a_mounted_credential_is_readable_by_the_workloads_user() -> None:
    Path("compose.yaml").write_text(one("user: app, configs: [c]", f"configs: {{c: {{content: password={PASSWORD}}}}}"))
    assert CliRunner().invoke(app, ["compose", "import", "compose.yaml", "-o", "liteshield.yaml"]).exit_code == 0
    config = Path("liteshield.secrets/c")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (config, config.parent)] == [0o644, 0o700]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing\n", "the file is empty"),
        ("version: 1\nworkloads: {}", 'unknown key "workloads"'),
        ("services: {a: {command: x}}", "no `image` and no `build`"),
        ("services: {a: {extends: b}, b: {extends: a}}", "goes in a circle"),
        (one("", "name: магазин"), "is not a name"),
        (one("enviroment: [A=1]"), 'did you mean "environment"'),
        (one("depends_on: [b]"), '"b" is not among the `services`'),
        (one("volumes: [data:/d]"), '"data" is not among the `volumes`'),
        (one("volumes: ['C:\\data:/d']"), "is not a volume"),
        (one("ports: [1-3:1-2]"), "differ in length"),
        (one("ports: [70000:80]"), "not a port"),
        pytest.param(one("volumes_from: [s0]", LENDERS), "over 32 steps", id="a long chain of volumes_from"),
        (one("env_file: gone"), "gone is missing"),
        (one("hostname: '${HOST:?name it}'"), "HOST is required: name it"),
        (one("hostname: '${A_TOKEN}'"), "would show it as plain text"),
        (one("hostname: '${A'"), "never closed"),
        (one("mem_limit: lots"), "is not a size"),
    ],
)
def test_bad_input_is_refused_with_its_cause(text: str, cause: str) -> None:
    with pytest.raises(LiteShieldError) as raised:
        Result(text)
    assert cause in str(raised.value)
    assert raised.value.origin.file == "compose.yaml"


def expression(choose: Callable[[Any], Any], depth: int) -> str:
    name = choose(["SET", "EMPTY", "UNSET"])
    if depth and choose([True, True, False]):
        return f"${{{name}{choose(['-', ':-', '+', ':+'])}{expression(choose, depth - 1)}}}{expression(choose, 0)}"
    return choose([f"${name}.", f"${{{name}}}", "x y", ":", "-", ""])


def test_variables_are_filled_in_as_a_shell_does() -> None:
    choose = random.Random(21).choice
    texts = [expression(choose, 3) for _ in range(500)]
    given = {"SET": "a$b", "EMPTY": ""}
    script = "".join(f'printf "%s\\n" "{text}"\n' for text in texts)
    shell = subprocess.run(["/bin/sh"], input=script, env=given, capture_output=True, text=True, check=True)
    variables = Variables(given, Withheld(), Notes())
    assert [variables.fill(text, Origin.named("f")) for text in texts] == shell.stdout.splitlines()


def test_any_words_reach_the_workload_as_they_were_written() -> None:
    generator = random.Random(21)
    pieces = [*"{}$'\" \\\n#:é\x1b\u2028", "{}", "{{}}", "null", "--password=", PASSWORD, "redis://:p@h"]
    for _ in range(30):
        words = ["run", *("".join(generator.choices(pieces, k=generator.randrange(5))) for _ in range(6))]
        command = [word.replace("$", "$$") for word in words]
        service = {"image": "x", "command": command, "environment": {"PASSWORD": PASSWORD}}
        result = Result(json.dumps({"services": {"a": service}}))
        assert PASSWORD not in result.text
        assert words == [
            word
            if isinstance(word, str)
            else result.value_of("a", word["secret"]).join(template_pieces(word.get("template", "{}")))
            for word in result.workloads["a"]["command"]
        ]


def test_a_damaged_file_is_refused_or_passes_lint() -> None:
    generator = random.Random(21)
    example = Path(__file__).parents[2] / "examples/stack/compose.yaml"
    whole = json.loads(json.dumps(YAML(typ="safe").load(example)))
    Path("app.env").touch()
    oddities = [None, "", [], {}, [[]], {"a": None}, -1, 0, 1e99, "\0", "${", "a:b:c:d", "/", True, "²", [None]]
    outcomes = set()
    for _ in range(40):
        document = parent = copy.deepcopy(whole)
        key = "services"
        while isinstance(parent[key], dict | list) and parent[key] and generator.random() < 0.9:
            parent = parent[key]
            key = generator.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        parent[key] = generator.choice(oddities)
        try:
            outcomes.add(bool(Result(json.dumps(document)).workloads))
        except LiteShieldError as error:
            outcomes.add(False)
            assert error.origin  # noqa: PT017
    assert outcomes == {True, False}


def test_volumes_with_one_name_are_one_folder() -> None:
    volumes = "volumes: {first: {name: shared}, second: {name: shared}, shared: {}}"
    result = Result(one("volumes: ['first:/a', 'second:/b', 'shared:/c']", volumes))
    folders = [Path(mount["source"]).name for mount in result.workloads["a"]["filesystem"][1:]]
    assert folders == ["first", "first", "shared"]


def test_no_two_images_share_an_archive_and_no_two_volumes_a_folder() -> None:
    names = ["org/app", "org_app", "org/app:1", "org/app/1", "web", None, "x" * 250, "x" * 251]
    services = {f"s{index}" if name else "web": {"image": name, "build": "."} for index, name in enumerate(names)}
    services["web"]["volumes"] = ["/a b", "/a_b", "/.c", "/c", "/d/e", "/d+e"]
    workloads = Result(json.dumps({"services": services})).workloads
    archives = [Path(each["filesystem"][0]["source"]).name for each in workloads.values()]
    assert archives[:4] == ["org+app.tar", "org_app.tar", "org+app=1.tar", "org+app+1.tar"]
    assert len(set(archives)) == len(names)
    assert max(map(len, archives)) <= 255
    assert len({mount["source"] for mount in workloads["web"]["filesystem"][1:]}) == 6
