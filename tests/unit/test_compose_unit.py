"""The systemd unit of a composition, as systemd itself reads it."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from liteshield import LiteShieldError
from liteshield.cli.commands import app

BODY = "name: shop\nworkloads: {a: {extends: [base], command: [sh]}}"
HOSTILE = "a b%n$HOME${X}\"'\\;\n[Service]\nExecStartPre=x\t\x1b é\u2028"


def render(*options, file):
    arguments = ["compose", "-f", file, "unit", "--executable", "/usr/bin/env", *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def verify(unit, **variables):
    command = ["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", Path(unit).absolute()]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=60, check=False)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), "Type=notify\n"),
        (("--user", "www-data", "--audit"), "User=www-data\n"),
        (("--host-user", "nobody"), " --host-user nobody\n"),
        (("--user-manager",), "WantedBy=default.target\n"),
    ],
)
def test_systemd_accepts_the_unit(save, options, expected):
    render("-o", "liteshield-shop.service", *options, file=save(BODY))
    text = Path("liteshield-shop.service").read_text()
    assert expected in text
    assert (" --audit\n" in text) == ("--audit" in options)
    result = verify("liteshield-shop.service")
    assert (result.returncode, result.stderr) == (0, "")


def test_hostile_paths_stay_one_argument_each(save):
    file = save(BODY, f"{HOSTILE}/c.yaml")
    render("-o", "liteshield-shop.service", "--events", f"/{HOSTILE}", file=file)
    result = verify("liteshield-shop.service")
    assert (result.returncode, result.stderr) == (0, "")

    # With debugging on, systemd prints the commands that it has parsed, quoted for a shell. It undoes $$ at the start.
    dump = verify("liteshield-shop.service", SYSTEMD_LOG_LEVEL="debug").stdout
    start, reload = re.findall(r"Command Line: (.*)", dump)
    escapes = {"n": "\n", "t": "\t", "033": "\x1b"}
    words = [
        re.sub(r"\\([0-7]{3}|.)", lambda found: escapes.get(found[1], found[1]), word.strip('"')).replace("$$", "$")
        for word in re.findall(r'"(?:[^"\\]|\\.)*"|\S+', start)
    ]
    assert words == [
        *("/usr/bin/env", "compose", "--file", str(Path(file).absolute()), "--name", "shop"),
        *("--state-dir", "/run/liteshield-shop", "up", "--events", f"/{HOSTILE}"),
    ]
    assert reload.endswith(" reload")


@pytest.mark.parametrize("option", ["--user", "--host-user", "--executable"])
def test_what_systemd_could_not_take_as_text_is_refused(save, option):
    with pytest.raises(LiteShieldError, match=r"is not a user's name|systemd cannot run"):
        render(option, HOSTILE, file=save(BODY))


def test_a_link_to_the_current_release_stays_a_link(save):
    save(BODY, "releases/1/c.yaml")
    Path("current").symlink_to("releases/1")
    assert f" --file {Path.cwd()}/current/c.yaml " in render(file="current/c.yaml").stdout


def workload(keys):
    return f"name: shop\nworkloads: {{a: {{extends: [base], command: [sh], {keys}}}}}"


@pytest.mark.parametrize(
    "keys", ["", "network: {mode: proxy, publish: ['443:8443']}", "engine: kvm", "engine: host"], ids=repr
)
def test_the_unit_of_an_ordinary_user_is_hardened(save, keys):
    render("--user", "www-data", "-o", "liteshield-shop.service", file=save(workload(keys)))
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=40", "./liteshield-shop.service"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("keys", "lost", "gained"),
    [
        ("network: {mode: proxy, publish: ['8080:80']}", set(), set()),
        (
            "network: {mode: proxy, publish: ['80:8080']}",
            {"CapabilityBoundingSet"},
            {"CapabilityBoundingSet", "AmbientCapabilities"},
        ),
        ("filesystem: [{path: /data, type: host, source: /usr/local/var, mode: rw}]", {"ProtectSystem"}, set()),
        ("filesystem: [{path: /data, type: host, source: /usr/local/var}]", set(), set()),
        (
            "engine: host, scheduling: {policy: fifo, priority: 1}",
            {"RestrictRealtime", "RestrictNamespaces", "SystemCallFilter"},
            {"RestrictAddressFamilies"},
        ),
    ],
)
def test_the_unit_gives_way_only_to_what_a_workload_needs(save, keys, lost, gained):
    def settings(keys):
        lines = render("--user", "www-data", file=save(workload(keys))).stdout.splitlines()
        return {line for line in lines if not line.startswith("#")}

    plain, needing = settings(""), settings(keys)
    assert {line.partition("=")[0] for line in plain - needing} == lost
    assert {line.partition("=")[0] for line in needing - plain} == gained


def test_metrics_on_a_low_port_get_the_right_to_bind_it(save):
    assert "AmbientCapabilities=CAP_NET_BIND" in render("--user", "www-data", file=save(f"{BODY}\nmetrics: 946")).stdout


def test_an_image_in_a_registry_is_no_path_in_the_current_folder(save, monkeypatch):
    file = os.path.abspath(save(workload("filesystem: [{path: /, type: image, source: 'docker://app'}]")))
    monkeypatch.chdir("/dev")
    assert "DevicePolicy=closed" in render("--user", "www-data", file=file).stdout


def test_homes_stay_open_for_a_link_that_leads_into_one(save):
    Path("data").symlink_to("/home/shop/data")
    file = save(workload("filesystem: [{path: /data, type: host, source: data}]"))
    assert "ProtectHome" not in render("--user", "www-data", file=file).stdout


@pytest.mark.parametrize(
    ("options", "said"),
    [((), "runs as root"), (("--user", "no-such"), "has no user no-such"), (("--user", "nobody"), "")],
)
def test_a_unit_that_stays_root_or_lacks_its_user_gets_a_note(save, options, said):
    messages = render(*options, file=save(BODY)).stderr
    assert (said in messages, bool(messages)) == (True, bool(said))


@pytest.mark.parametrize(("mode", "is_noted"), [(0o775, True), (0o777, False)])
def test_a_folder_that_the_user_cannot_write_to_gets_a_note(save, mode, is_noted):
    Path("data").mkdir()
    Path("data").chmod(mode)
    file = save(workload("filesystem: [{path: /data, type: host, source: data, mode: rw}]"))
    assert ("daemon cannot write to" in render("--user", "daemon", file=file).stderr) == is_noted
