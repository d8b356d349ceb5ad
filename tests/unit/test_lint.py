"""`liteshield lint`: its rules, suppressions, configuration and reports."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from liteshield import LiteShieldError
from liteshield.cli.commands import app
from liteshield.lint.config import load_config
from liteshield.lint.rule import all_rules

ROOT = Path(__file__).parents[2]
BASE = "extends: [base]\n"
OPEN = 'network: {mode: proxy, allow: ["0.0.0.0/0:443"]}\n'


def lint(*arguments):
    return CliRunner().invoke(app, ["lint", *map(str, arguments)], catch_exceptions=False)


def findings(*arguments):
    return json.loads(lint(*arguments, "--format", "json").stdout)


def rules(*arguments):
    return [finding["rule"] for finding in findings(*arguments)]


def mounted(source, mode="ro", *more):
    return f"filesystem: [{', '.join([f'{{path: /a, type: host, source: {source}, mode: {mode}}}', *more])}]"


def connecting(source, *more):
    return f"filesystem: [{', '.join([f'{{path: /a, type: host, source: {source}, sockets: true}}', *more])}]"


def viewing(path, content):
    return f"filesystem: [{{path: {path}, type: view, content: {json.dumps(content)}}}]"


def allowing(destination):
    return f'network: {{mode: proxy, allow: ["{destination}"]}}\n'


def gated(rule, more=""):
    return f"secrets: {{a: {{from_env: A}}}}\nnetwork: {{mode: proxy, http: [{{{rule}}}], {more}}}\n"


def ignoring(rule, more=""):
    return f"lint: {{ignore: [{{rule: {rule}, reason: it is meant{more}}}]}}\n"


CHECKED_BY_TCP = "workloads: {a: {extends: [base], command: [sh], healthcheck: {tcp: 80}, syscalls: %s}}"

FLAWED = [
    ("dangerous-grant", 'engine: host\nsyscalls: {allow: ["@default", bpf]}'),
    ("dangerous-grant", "engine: host\ncapabilities: [net_raw]"),
    (
        "fragile-hidden",
        "engine: host\nfilesystem: [{path: /a, type: host, source: /srv/a, mode: rw}, {path: /a/b, type: hidden}]",
    ),
    ("unfit-for-container", "extends: [container]\nreplace: [network.allow]\nsecrets: {a: {from_env: A}}"),
    ("unfit-for-container", "extends: [container]\nreplace: [network.allow]\nnetwork: {publish: ['80:80']}"),
    ("invalid-policy", "comand: [a]"),
    ("invalid-policy", 'network: {publish: ["1:1"]}'),
    ("invalid-policy", "lint: {ignore: [{rule: open-egress}]}"),
    ("invalid-policy", ignoring("open-egress", ", expires: soon")),
    ("invalid-suppression", ignoring("open-egres")),
    ("invalid-suppression", ignoring("exceeds-ceiling")),
    ("expired-suppression", ignoring("open-egress", ", expires: 2001-01-01")),
    ("unused-suppression", ignoring("open-egress")),
    ("writable-system-path", mounted("/usr/local/bin", "rw")),
    ("sensitive-source", mounted("/etc")),
    ("sensitive-source", mounted("/var/run/docker.sock")),
    ("sensitive-source", mounted("/home/someone")),
    ("sensitive-source", mounted("/root/.ssh/id_ed25519")),
    ("sensitive-source", mounted("/etc/ssl", "ro", "{path: /a/private, type: host, source: /gone, optional: true}")),
    ("sensitive-source", "filesystem: [{path: /a, type: host, source: /root/.ssh, optional: true}]"),
    ("open-egress", OPEN),
    ("open-egress", allowing("[::/0]:*")),
    ("open-egress", allowing("*.com:443")),
    ("open-egress", allowing("host:*")),
    (
        "exposed-volume",
        "filesystem: [{path: /a, type: host, source: /srv/a, mode: rw}, {path: /b, type: ext2, source: /srv/a/i}]",
    ),
    ("risky-plugin-call", "filesystem: [{path: /a, type: plugin, program: /opt/p, host_calls: [ioctl]}]"),
    ("replaceable-plugin", "filesystem: [{path: /a, type: plugin, program: /srv/a/p, source: /srv/a, mode: rw}]"),
    ("writable-system-path", "filesystem: [{path: /a, type: plugin, program: /srv/p, source: /usr/share, mode: rw}]"),
    ("system-sockets", "filesystem: [{path: /a, type: host, source: /tmp, sockets: true}]"),
    ("system-sockets", connecting("/tmp/")),
    *(
        ("control-socket", connecting(source))
        for source in ("/run/systemd", "/var/run/dbus/system_bus_socket", "/run/user/1000/bus", "/run/libvirt")
    ),
    *(
        ("control-socket", connecting(source))
        for source in ("/tmp/.X11-unix/X0", "/tmp/ssh-abc/agent.7", "/run/user/7/gnupg", "/tmp/liteshield-1000/shop")
    ),
    *(
        ("sensitive-source", mounted(source))
        for source in ("/etc/letsencrypt", "/etc/letsencrypt/archive", "/etc/wireguard/wg0.conf", "/run/credentials")
    ),
    *(
        ("sensitive-source", mounted(source))
        for source in ("/run/liteshield-shop", "/run/user/7/podman", "/var/lib/jenkins/.ssh", "/home/someone/.m2")
    ),
    *(
        ("writable-system-path", mounted(source, "rw"))
        for source in (
            "/opt/liteshield",
            "/opt/liteshield/installations/0a1b",
            "/opt/liteshield/compositions",
            "/opt/app",
            "/opt/app/bin",
            "/root/.bashrc",
            "/home/a/.local/bin",
        )
    ),
    ("shared-folder", mounted("/var/log", "rw")),
    ("shared-folder", mounted("/tmp")),
    ("misplaced-hidden", mounted("/srv/app", "ro", "{path: /srv/app/.env, type: hidden}")),
    ("hidden-source", mounted("/srv/app/keys", "ro", "{path: /b, type: overlay, source: /srv/app, hide: [keys]}")),
    ("shared-folder", mounted("/home/someone/.cache", "rw")),
    ("sensitive-secret", "secrets: {s: {file: /etc/shadow}}"),
    ("sensitive-secret", "secrets: {s: {file: /etc/ssh/ssh_host_ed25519_key}}"),
    ("sensitive-secret", "secrets: {s: {file: /home/someone/.ssh/id_rsa}}"),
    ("stays-root", "user: root"),
    ("stays-root", 'user: "0:0"'),
    ("stays-root", "user: root\nusers: [root]"),
    ("stays-root", "engine: host\nuser: 0\ncapabilities: [dac_override]"),
    ("secret-in-command", BASE + "command: [sh, --password, hunter2]"),
    ("secret-in-command", BASE + 'command: [sh, "postgres://app:hunter2@db/x"]'),
    ("secret-in-command", BASE + 'command: [sh, -c, "mysql -phunter2"]'),
    (
        "secret-in-command",
        BASE + 'command: [sh, {secret: s, template: "x://a:hunter2@{}"}]\nsecrets: {s: {from_env: S}}',
    ),
    (
        "secret-in-command",
        "workloads: {a: {extends: [base], command: [sh], healthcheck: {command: [env, redis-cli, -a, hunter2]}}}",
    ),
    ("secret-in-command", "filesystem: [{path: /a, type: plugin, program: /opt/p, arguments: [--token=hunter2]}]"),
    ("secret-in-view", viewing("/etc/app.ini", "[db]\nhost = db\npassword = hunter2\n")),
    ("secret-in-view", viewing("/key", "-----BEGIN PRIVATE KEY-----\nhunter2\n")),
    ("link-local-egress", allowing("169.254.0.0/16:80")),
    ("link-local-egress", gated('host: "169.254.0.1:80"')),
    ("secret-in-header", gated("host: a.org, headers: {Authorization: Bearer hunter2}")),
    ("secret-in-header", gated("host: a.org, headers: {X-Api-Key: hunter2}")),
    ("cleartext-secret", gated('host: "a.org:80", headers: {X-Api-Key: {secret: a}}')),
    ("bypassed-gateway", gated("host: a.org, methods: [GET]", 'allow: ["8.0.0.0/8:443"]')),
    ("shadowed-destination", gated("host: a.org", 'allow: ["a.org:443"]')),
    ("shadowed-destination", gated("host: a.org", 'upstream: "http://localhost:3128", allow: ["host:3128"]')),
    ("unused-switch", 'network: {mode: switch, publish: ["5353:53/udp"]}'),
    ("loopback-destination", allowing("127.0.0.1:5432")),
    ("network-without-syscalls", allowing("host:1") + "syscalls: {block: [connect]}"),
    ("secret-in-environment", "environment: {DB_PASSWORD: hunter2}"),
    ("secret-in-environment", 'environment: {DATABASE: "postgres://app:hunter2@db/app"}'),
    ("secret-in-environment", f"environment: {{PAYMENTS: sk_live_{'a' * 24}}}"),
    ("writable-secret", mounted("/srv/a", "rw") + "\nsecrets: {key: {file: /srv/a/key}}"),
    ("public-metrics", 'metrics: "0.0.0.0:9464"\nworkloads: {a: {extends: [base], command: [sh]}}'),
    ("unknown-workload", 'workloads: {a: {extends: [base], command: [sh], network: {mode: proxy, allow: ["b:1"]}}}'),
    ("command-not-mounted", "workloads: {a: {extends: [base], command: [sh], healthcheck: {command: [/opt/ping]}}}"),
    ("invalid-policy", "workloads: {a: {extends: [base], command: [sh], depends_on: [a]}}"),
    ("blind-health-check", CHECKED_BY_TCP % "{block: [accept, accept4]}"),
    ("blind-health-check", CHECKED_BY_TCP % '{allow: ["@basic", socket, bind, listen]}'),
    ("cannot-exit", "syscalls: {block: [exit_group]}"),
    ("missing-essential-syscall", "syscalls: {allow: [exit_group, rt_sigreturn]}"),
    ("unserved-syscall", 'syscalls: {allow: ["@basic", bpf]}'),
    ("unserved-syscall", 'syscalls: {allow: ["@basic", acct]}'),
    ("allowed-and-blocked", 'syscalls: {allow: ["@basic", flock], block: ["@file-io"]}'),
    ("impossible-condition", "syscalls: {block: [{name: socket, args: [{index: 0, op: eq, value: 2, mask: 1}]}]}"),
    ("command-not-mounted", BASE + "command: [/opt/app/run]"),
    ("command-not-mounted", BASE + "command: [./run]\nworkdir: /tmp"),
    ("command-not-mounted", "command: [app]"),
    ("command-not-mounted", BASE + "command: [env]\nenvironment: {PATH: /usr/share}"),
    ("interpreter-not-mounted", "command: [/a/env]\n" + mounted("/usr/bin")),
]


@pytest.mark.parametrize(("rule", "body"), FLAWED)
def test_a_flaw_has_one_finding_with_a_place_and_a_fix(save, rule, body):
    (finding,) = findings(save(body))
    assert (finding["rule"], finding["file"], finding["severity"]) == (rule, "p.yaml", all_rules()[rule].severity)
    assert finding["line"] > 1
    assert finding["hint"]
    assert "hunter2" not in str(finding)


@pytest.mark.parametrize(
    "body",
    [
        BASE + "command: [sh]",
        BASE + "command: [not-installed-here]",
        BASE + "command: [/a/not-built-yet]\n" + mounted(".", "rw"),
        mounted("/var/lib/redis", "rw"),
        mounted("/home/someone/project", "rw"),
        mounted("/usr/src/app", "rw"),
        mounted("/etc/nginx"),
        mounted("/home/someone/.m2", "rw", "{path: /a/settings.xml, type: hidden}"),
        mounted("/home/someone/.cache"),
        mounted("/home/someone/.cache/pip", "rw"),
        mounted("/etc/letsencrypt/live/example.org"),
        mounted("/opt/app"),
        mounted("/opt/app/logs", "rw"),
        mounted("/opt/data", "rw"),
        mounted("/opt/liteshield/.liteshield-stage-a/release/files/web.yaml", "rw"),
        mounted("/var/log/nginx", "rw"),
        mounted("/run/dbus"),
        connecting("/run/postgresql"),
        connecting("/run/systemd/journal/socket"),
        connecting("/run/udev", "{path: /a/control, type: hidden}"),
        "user: root\nusers: [www-data]",
        "user: www-data",
        "user: root\nfilesystem: [{path: /, type: image, source: 'docker://nginx:1', accounts: true}]",
        CHECKED_BY_TCP % "{block: [accept]}",
        "engine: host\nuser: root\nsysctls: {kernel.shmmax: 1000000}",
        "secrets: {a: {file: /etc/ssl/private/site.key}, b: {file: /run/credentials/web.service/token}}",
        BASE + "command: [sh, --password, {secret: s}, --password-file, /run/key]\nsecrets: {s: {from_env: S}}",
        BASE + 'command: [sh, {secret: s, template: "redis://:{}@db"}]\nsecrets: {s: {from_env: S}}',
        viewing("/etc/nsswitch.conf", "passwd: files\n"),
        viewing("/etc/app.ini", "# password = example\n"),
        viewing("/etc/passwd", "app:x:7:7::/:/bin/sh\n"),
        viewing("/etc/pam.d/other", "auth sufficient pam_rootok.so\npassword required pam_deny.so\n"),
        allowing("10.0.0.0/8:*"),
        allowing("*.example.org:443"),
        "environment: {PASSWORD_FILE: key, TOKEN: /run/token, MAX_TOKENS: 100, USE_AUTH: no, PWD: a, SECRET: ''}",
        'syscalls: {allow: ["@basic", "@ipc", rseq, clone3, io_uring_setup], block: [pipe]}',
    ],
)
def test_an_ordinary_policy_is_clean(save, body):
    assert findings(save(body)) == []


def test_what_the_project_ships_is_clean():
    assert findings(ROOT / "examples", ROOT / "policies") == []


def test_every_rule_is_tested():
    assert {rule for rule, _ in FLAWED} | {"exceeds-ceiling"} == set(all_rules())


@pytest.mark.parametrize(
    ("script", "expected"),
    [("#!/bin/sh", []), ("#!/usr/bin/env sh", []), ("#!/opt/python -u", ["interpreter-not-mounted"]), ("text", [])],
)
def test_a_scripts_interpreter_is_sought_inside(save, script, expected):
    save(f"{script}\n".encode(), "app/run")
    assert rules(save(BASE + "command: [/a/run]\n" + mounted("app"))) == expected


def test_links_are_followed_to_sources_and_out_of_mounts(save):
    Path("link").symlink_to("/etc/shadow")
    assert rules(save(mounted("link"))) == ["sensitive-source"]
    assert rules(save("secrets: {s: {file: link}}")) == ["sensitive-secret"]
    assert rules(save("command: [/a/link]\n" + mounted("."))) == ["command-not-mounted"]


def test_tightening_a_parent_is_no_contradiction(save):
    save('syscalls: {allow: ["@basic", flock]}', "parent.yaml")
    assert rules(save("extends: [parent.yaml]\nsyscalls: {block: [flock]}")) == []


def test_warnings_fail_only_under_strict(save):
    clean, warned, wrong = save("", "a.yaml"), save(OPEN, "b.yaml"), save(mounted("/etc"), "c.yaml")
    assert [lint(path).exit_code for path in (clean, warned, wrong, "gone.yaml")] == [0, 0, 1, 1]
    assert [lint(path, "--strict").exit_code for path in (clean, warned)] == [0, 1]


def test_a_suppression_for_one_source_leaves_the_others_reported(save, tmp_path):
    key = "/etc/ssl/private/site.key"
    accepted = "\n" + ignoring("sensitive-source", f", source: {key}")
    assert rules(save(mounted(key) + accepted)) == []
    (other,) = findings(save(mounted(key, "ro", "{path: /b, type: host, source: /etc/shadow}") + accepted))
    assert "/etc/shadow" in other["message"]
    assert rules(save(mounted("/etc/ssl/private") + accepted)) == ["sensitive-source", "unused-suppression"]
    assert rules(save(mounted(key, "rw") + accepted)) == ["writable-system-path"]
    (tmp_path / "link").symlink_to("/etc/shadow")
    misleading = ignoring("sensitive-source", f", source: {tmp_path}/link")
    assert "sensitive-source" in rules(save(mounted(tmp_path / "link") + "\n" + misleading))


def test_who_may_log_in_can_be_read_but_not_changed(save):
    assert rules(save(mounted("/home/ann/.ssh/authorized_keys"))) == []
    assert rules(save(mounted("/home/ann/.ssh/authorized_keys", "rw"))) == ["sensitive-source"]


def test_a_suppression_lasts_until_it_expires_and_is_not_inherited(save):
    assert rules(save(OPEN + ignoring("open-egress", ", expires: 2999-01-01"), "parent.yaml")) == []
    (inherited,) = findings(save("extends: [parent.yaml]"))
    assert (inherited["file"], inherited["line"]) == ("p.yaml", 2)
    assert "(from parent.yaml:2)" in inherited["message"]
    expired = save(OPEN + ignoring("open-egress", ", expires: 2001-01-01"))
    assert rules(expired) == ["open-egress", "expired-suppression"]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("rules: {secret-in-environment: off}", []),
        ("rules: {secret-in-environment: warning}\nforbid_suppressions: false", ["warning"]),
        ("rules: {open-egress: error}\nforbid_suppressions: [open-egress]", ["error"] * 3),
        ("forbid_suppressions: true", ["error", "warning", "error"]),
        ("rules:\nforbid_suppressions: True", ["error", "warning", "error"]),
        ("rules:\n  # open-egress: error\nforbid_suppressions:", ["error"]),
        ("# nothing yet\n", ["error"]),
    ],
)
def test_a_configuration_sets_severities_and_forbids_suppressions(save, config, expected):
    policy = save("environment: {TOKEN: abc}\n" + OPEN + ignoring("open-egress"))
    assert [each["severity"] for each in findings(policy, "--config", save(config.encode(), "c.yaml"))] == expected


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("rule: {}", "unknown key"),
        ("rules: [a]", "a mapping"),
        ("rules: {open-egres: off}", 'did you mean "open-egress"'),
        ("rules: {open-egress: loud}", "unknown severity"),
        ("rules: {exceeds-ceiling: off}", "always an error"),
        ("forbid_suppressions: maybe", "true, false or a list"),
        ("forbid_suppressions: [[a]]", "unknown rule"),
    ],
)
def test_a_mistake_in_the_configuration_is_named(save, config, cause):
    with pytest.raises(LiteShieldError, match=r"^c\.yaml:1:") as caught:
        load_config(save(config.encode(), "c.yaml"))
    assert cause in str(caught.value)


def test_a_second_ceiling_does_not_lift_the_first(save):
    policy = save(BASE + allowing("host:1"))
    for first, second in (("base", policy), (policy, "base")):
        assert rules(policy, "--ceiling", first, "--ceiling", second) == ["exceeds-ceiling"]


def test_a_ceiling_passes_what_is_inside_it_and_cannot_be_suppressed(save):
    ceiling = save(BASE + allowing("*.example.org:443") + mounted("/srv", "rw"), "ceiling.yaml")
    inside = BASE + allowing("a.example.org:443") + mounted("/srv/site") + "\nsyscalls: {block: [flock]}\ncommand: [sh]"
    assert rules(save(inside), "--ceiling", ceiling) == []
    beyond = save(allowing("example.net:443") + ignoring("exceeds-ceiling"))
    assert rules(beyond, "--ceiling", ceiling) == ["exceeds-ceiling", "invalid-suppression"]


def test_a_folder_yields_its_policies_and_no_other_files(save):
    save(OPEN, "a/b/open.yml")
    save(b'{"version": 1, "comand": []}', "a/typo.json")
    save(b"syscalls: {block: [read]}", "a/unversioned.yaml")
    save("syscalls:\n\tblock: []", "a/tab.yaml")
    save(f"version: 1\r\n{OPEN}".encode("utf-16"), "a/wide.yaml")
    save(OPEN, "a/.git/hidden.yaml")
    save(b"version: '3'\nservices: {}", "a/compose.yaml")
    save(b'{"defaultAction": "SCMP_ACT_ERRNO", "syscalls": []}', "a/seccomp.json")
    save(b"{{ if .version }}", "a/template.yaml")
    found = sorted(finding["file"] for finding in findings(".", "a/tab.yaml"))
    assert found == ["a/b/open.yml", "a/tab.yaml", "a/typo.json", "a/unversioned.yaml", "a/wide.yaml"]


@pytest.mark.parametrize(
    "content",
    [
        b"verison: 1\nfilesystem: [{path: /h, type: host, source: /, mode: rw}]",
        b"Version: 1\nenvironment: {A: b}",
        b"vesion: 1\nComand: [sh]\nname: web\nowner: me",
        b"version: 2\nextends: [base]\nowner: me",
        b"version: 1.0\nuser: root",
        b"version: 1\nmounts: []",
        b"extends: base",
        b"extends: [../parent.yaml]",
        b"command: [sh]\nuser: root",
        b'a: 1\nb: 2\nnetwork: {mode: proxy, allow: ["0.0.0.0/0:*"]}',
        b"a: 1\nb: 2\nfilesytem: [{path: /h, type: host, source: /}]",
        b"verison: 1\nworkloads: {a: {command: [sh]}}",
        b"a: 1\nb: 2\nworklods: {a: {extends: [base]}}",
        b"verison: 1\nfilesystem: [{path: /h",
        b"extends:\n\t- base",
        b"a: 1\n---\nversion: 1\n",
        b'{"verison": 1, "filesystem": [{"path": "/h",}',
        b'{"version": 1, "hostname": "caf\xe9"}',
    ],
)
@pytest.mark.parametrize("name", ["p.yaml", ".github/P.JSON"])
def test_a_policy_with_mistakes_is_not_skipped(save, content, name):
    save(content, name)
    assert {(finding["file"], finding["rule"]) for finding in findings(".")} == {(name, "invalid-policy")}


@pytest.mark.parametrize(
    "content",
    [
        b"apiVersion: v1\nkind: Pod\nspec: {containers: [{command: [sh]}]}",
        b"apiVersion: v1\nkind: Service\n---\napiVersion: apps/v1\nkind: Deployment",
        b"apiVersion: 1\ndatasources: []",
        b"services: {web: {command: [sh], extends: base}}\nsecrets: {a: {file: a}}",
        b"version: '2'\nname: shop\nservices: {web: {image: a}}\nnetworks: {a: {}}",
        b"services: {web: {image: a}}\nnetworks: {a: {}}",
        b"name: CI\non: push\njobs: {a: {steps: [{with: {version: 1}}]}}",
        b"version: 2\nupdates: []",
        b"version: 1\nhandlers: {}\nloggers: {}",
        b"network: {version: 2, ethernets: {}}",
        b'{"extends": "./tsconfig.base.json"}',
        b'{"extends": ["base"], "rules": {}}',
        b'{"name": "app", "version": "1.0.0"}',
        b"- hosts: all\n  tasks: [{command: ls}]",
        b"kind: Caf\xe9",
        pytest.param(b"kind: Large\n" + b"#" * (5 << 20), id="large"),
    ],
)
def test_another_tools_file_is_skipped(save, content):
    save(content, "other.yaml")
    save("")
    assert findings(".") == []


def test_links_to_folders_are_followed_once_and_other_peoples_code_is_left_out(save):
    save(OPEN, "elsewhere/linked.yaml")
    save(OPEN, "top/z/own.yaml")
    save(OPEN, "top/.venv/foreign.yaml")
    save(b"", "top/.venv/pyvenv.cfg")
    for name, target in (("out", "../elsewhere"), ("again", "z"), ("circle", "."), ("up", "/")):
        Path("top", name).symlink_to(target)
    assert [finding["file"] for finding in findings("top")] == ["top/z/own.yaml", "top/out/linked.yaml"]


def test_a_folder_without_policies_does_not_pass(tmp_path):
    with pytest.raises(LiteShieldError, match="holds no policy"):
        lint(tmp_path)


@pytest.fixture
def hostile(save):
    return save('environment: {"\\n::error::\\e[2J%[a](b){0}_TOKEN": abc}', "a b,c:d.yaml")


def test_a_policys_text_stays_text(hostile):
    text = lint(hostile).stdout.splitlines()
    assert text[0].startswith("a b,c:d.yaml:2:15: error: the variable \\n::error::\\x1b[2J")
    assert text[0].endswith("[secret-in-environment]")
    assert len(text) == 2
    (command,) = lint(hostile, "--format", "github").stdout.splitlines()
    assert command.startswith("::error file=a b%2Cc%3Ad.yaml,line=2,col=15,title=secret-in-environment::")
    assert "[2J%25" in command


def test_a_letter_that_the_locale_lacks_is_escaped(save):
    result = CliRunner(charset="ascii").invoke(app, ["lint", save("environment: {CAFÉ_TOKEN: abc}")])
    assert "the variable CAF\\xc9_TOKEN" in result.stdout


def test_sarif_points_at_its_rule_and_its_place(hostile):
    log = json.loads(lint(Path(hostile).absolute(), "--format", "sarif").stdout)
    (run,) = log["runs"]
    (result,) = run["results"]
    assert (log["version"], result["level"]) == ("2.1.0", "error")
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "secret-in-environment"
    assert "[a\\](b){{0}}" in result["message"]["text"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b%2Cc%3Ad.yaml"},
        "region": {"startLine": 2, "startColumn": 15},
    }


def test_the_pre_commit_hook_runs_lint_on_policies(save):
    (hook,) = YAML(typ="safe").load(ROOT / ".pre-commit-hooks.yaml")
    names = ["web.liteshield.yaml", "deploy/policies/web.yml", "compose.yaml"]
    assert [bool(re.search(hook["files"], name)) for name in names] == [True, True, False]
    assert CliRunner().invoke(app, [*hook["entry"].split()[1:], save(mounted("/etc"))]).exit_code == 1
