"""The life of a fleet, in order: fresh hosts, a first deployment, bad releases, upgrades, an audit, and removal."""

import base64
import contextlib
import hashlib
import json
import re
import shutil
import subprocess
import zipfile

import pytest
from ruamel.yaml import YAML

from tests.docs.pages import find_block
from tests.fleet.controller import GREETING, HOME, PASSWORD, SECRET_ARGUMENT, SECRET_CORE, SERVICE, WORKLOADS, workloads
from tests.fleet.hosts import call
from tests.support.installation import COMMAND

LINT_ERROR = workloads(filesystem=[{"path": "/host", "type": "host", "source": "/etc", "mode": "rw"}])
CRASH = {"greeting": "crash", "liteshield_secrets": {"password": SECRET_CORE}}
FLOOD = CRASH | {"greeting": "flood"}
MIGRATION = {"extends": ["base"], "job": True, "command": ["sh", "-c", "echo no such $0; exit 3", "column"]}
FAILED_JOB = {"greeting": "next", "liteshield_workloads": workloads(depends_on=["migrate"]) | {"migrate": MIGRATION}}
HTTP_CHECK = {"http": "8000/health", "interval": "200ms", "start_period": "5s", "retries": 5}
FAILED_CHECK = {"greeting": "sick", "liteshield_workloads": workloads(healthcheck=HTTP_CHECK)}


def snapshot(host):
    """The files that a deployment could touch, and which start of the service is running."""
    places = ("/opt", "/srv", "/etc", "/usr/local", "/var/tmp")
    files = host.output("find", *places, "(", "-type", "d", "-printf", "%p %m %u\n", ")", "-o", "-printf", "%p %C@\n")
    return {*files.splitlines(), invocation(host)}


def invocation(host):
    return host.output("systemctl", "show", "--property=InvocationID", SERVICE)


def listing(host):
    return json.loads(host.output("liteshield", "compose", "-n", "shop", "ps", "--format", "json"))


def pids(host):
    return {workload["name"]: workload["pid"] for workload in listing(host)}


def current(host):
    return int(host.output("readlink", f"{HOME}/current").removeprefix("releases/"))


def releases(host):
    return sorted(map(int, host.output("ls", f"{HOME}/releases").split()))


def answer(greeting=GREETING, password=PASSWORD):
    return {"greeting": greeting, "password": hashlib.sha256(password.encode()).hexdigest()}


def words(play):
    """The output, without the folding of long lines."""
    return " ".join(play.output.split())


@pytest.mark.slow
def test_check_mode_shows_a_first_deployment_and_leaves_a_fresh_host_alone(controller):
    host = controller.hosts[0]
    before = snapshot(host)
    assert host.run("id", "liteshield", check=False).returncode == 1
    play = controller.play("rollout", "--check", "--limit", host.name)
    assert snapshot(host) == before
    assert play.changed()[host.name] > 0
    assert "doctor: cgroup" not in play.output
    assert "(for engine: " not in play.output
    assert "+User=liteshield" in play.output
    assert "+name: shop" in play.output
    assert "added: 'secrets/password'" in play.output


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"liteshield_secrets": SECRET_CORE}, "liteshield_secrets must map names to text"),
        ({"liteshield_secrets": {}}, "wants the secret password, which liteshield_secrets lacks"),
        ({"liteshield_name": "../shop"}, "use lower-case letters"),
        ({"liteshield_mode": "off"}, "must be one of: audit, enforce"),
        ({"liteshield_keep_releases": 0}, "must be at least 1"),
        ({"liteshield_max_denials": -1}, "must be at least 0"),
        ({"liteshield_directories": ["/srv/a", "/srv/a/b/c"]}, "list only one"),
        ({"liteshield_wheel": "missing.whl"}, "missing.whl, which the controller does not have"),
    ],
)
@pytest.mark.slow
def test_a_bad_variable_is_named(controller, variables, message):
    assert message in words(controller.play("rollout", fails=True, **variables))


@pytest.mark.slow
def test_a_first_release_that_fails_leaves_no_service(controller):
    host = controller.hosts[0]
    play = controller.play("rollout", "--limit", host.name, greeting="crash", fails=True)
    assert "cannot log in with ********" in words(play)
    assert "No earlier release was healthy" in words(play)
    assert host.output("systemctl", "show", "--value", "--property=LoadState", SERVICE) == "not-found"
    assert host.output("find", "/etc/systemd", "-name", SERVICE) == ""
    assert host.run("pgrep", "--uid", "liteshield", check=False).stdout == ""


@pytest.mark.usefixtures("deployed")
class TestDeployed:
    def test_every_host_serves_with_its_secret_and_with_text_as_it_was_given(self, controller):
        assert [controller.get(host) for host in controller.hosts] == [answer()] * 3

    def test_the_service_is_enabled_and_unprivileged(self, controller):
        for host in controller.hosts:
            assert host.output("systemctl", "is-enabled", SERVICE) == "enabled"
            listed = listing(host)
            assert [workload["state"] for workload in listed] == ["running"] * 2
            main = host.output("systemctl", "show", "--value", "--property=MainPID", SERVICE)
            for pid in (main, *(workload["pid"] for workload in listed)):
                assert host.output("ps", "-o", "user:20=", "-p", pid) == "liteshield"

    def test_low_ports_are_served_and_no_sandbox_keeps_the_right_to_bind_them(self, controller):
        host = controller.hosts[0]
        assert controller.get(host, port=443) == answer()
        holders = host.output("sh", "-c", "for pid in $(pgrep -u liteshield); do cat /proc/$pid/status; done")
        held = re.findall(r"^Name:\t(.*)\n(?:.*\n)*?CapPrm:\t(\w+)$", holders, re.MULTILINE)
        assert {"python3", "sleep", "liteshield-net", "liteshield-log"} <= {name for name, _ in held}
        # The two are `up` and its supervisor.
        assert [int(capabilities, 16) for _, capabilities in held if int(capabilities, 16)] == [1 << 10] * 2, held

    def test_a_host_serves_its_metrics(self, controller):
        fetch = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:9464/metrics').read().decode())"
        assert re.search(r'^liteshield_up{.*"web".*} 1', controller.hosts[0].output("python3", "-c", fetch), re.M)

    def test_the_unit_is_hardened(self, controller):
        result = controller.hosts[0].run("systemd-analyze", "security", "--threshold=40", SERVICE, check=False)
        assert result.returncode == 0, result.stdout

    def test_systemd_accepts_the_unit(self, controller):
        for host in controller.hosts:
            result = host.run("systemd-analyze", "verify", f"/etc/systemd/system/{SERVICE}")
            assert result.stdout + result.stderr == ""

    def test_the_service_writes_its_data_and_nothing_of_the_release(self, controller):
        host = controller.hosts[0]
        assert controller.get(host, "/visit") == "noted"
        assert host.output("stat", "--format=%U", "/srv/shop data/visited") == "liteshield"
        find = ("find", "/opt/liteshield", "-writable", "-not", "-type", "l")
        assert host.output("runuser", "-u", "liteshield", "--", *find) == ""

    def test_only_the_service_can_read_a_secret(self, controller):
        host, secret = controller.hosts[1], f"{HOME}/current/secrets/password"
        copies = host.output("grep", "-rlF", SECRET_CORE, "/opt", "/etc", "/home", "/tmp", "/var", "/run").split()
        assert sorted(copies) == [host.output("realpath", secret), host.output("sh", "-c", f"ls {HOME}/sources/*/pa*")]
        for copy in copies:
            assert host.output("stat", "--format=%U %a", copy) == "liteshield 400"
            assert "Permission denied" in host.run("runuser", "-u", "deploy", "cat", copy, check=False).stderr

    def test_a_second_run_changes_nothing(self, controller):
        before = [snapshot(host) for host in controller.hosts]
        play = controller.play("rollout")
        assert play.changed() == {"host1": 0, "host2": 0, "host3": 0}
        assert [snapshot(host) for host in controller.hosts] == before

    @pytest.mark.slow
    def test_check_mode_shows_a_change_without_making_it(self, controller):
        host, secret = controller.hosts[0], f"{SECRET_CORE}-next"
        before = snapshot(host)
        changed = workloads(
            command=["python3", "/srv/server.py", f"--old={PASSWORD}", f"--new={secret}", SECRET_ARGUMENT]
        )
        variables = {"liteshield_workloads": changed, "liteshield_secrets": {"password": secret}}
        play = controller.play("rollout", "--check", "--limit", host.name, **variables)
        assert snapshot(host) == before
        assert '+    - "--new=********"' in play.output
        assert "changed: 'secrets/password'" in play.output

    @pytest.mark.slow
    def test_a_policy_that_fails_lint_changes_nothing(self, controller):
        before = [snapshot(host) for host in controller.hosts]
        play = controller.play("rollout", liteshield_workloads=LINT_ERROR, liteshield_user="other", fails=True)
        assert "[writable-system-path]" in play.output
        assert [snapshot(host) for host in controller.hosts] == before

    @pytest.mark.slow
    def test_a_host_that_fails_doctor_is_left_alone(self, controller):
        # Root can still read the library, so only the service's user is in want of it.
        host, library = controller.hosts[0], "/usr/lib/x86_64-linux-gnu/libseccomp.so.2"
        before = snapshot(host)
        host.run("chmod", "600", library)
        try:
            play = controller.play("rollout", greeting="next", fails=True)
        finally:
            host.run("chmod", "644", library)
        assert "finds that liteshield cannot run sandboxes" in words(play)
        assert snapshot(host) == before

    @pytest.mark.slow
    def test_what_the_host_lacks_is_found_before_the_running_release_is_touched(self, controller):
        host = controller.hosts[0]
        before, running = snapshot(host), pids(host)
        lacking = workloads(
            network={"publish": ["0.0.0.0:22:8022"]},
            filesystem=[{"path": "/missing", "type": "host", "source": "/srv/missing"}],
            secrets={"password": {}, "key": {"file": "/etc/ssh/host_key"}},
        )
        play = controller.play("rollout", liteshield_workloads=lacking, fails=True)
        assert "the service was not touched" in words(play)
        assert "web: port 0.0.0.0:22: Address already in use" in words(play)
        assert "web: port 0.0.0.0:80" not in words(play)
        assert "/srv/missing: No such file or directory" in words(play)
        assert "/etc/ssh/host_key is not a readable file" in words(play)
        play = controller.play("rollout", liteshield_metrics="127.0.0.1:22", fails=True)
        assert "metrics: port 127.0.0.1:22: Address already in use" in words(play)
        assert (snapshot(host), pids(host)) == (before, running)

    @pytest.mark.parametrize(
        ("variables", "message"),
        [
            pytest.param(FLOOD, "in web), and liteshield_max_denials is 100", id="denials"),
            pytest.param(CRASH, "cannot log in with ********", id="crash", marks=pytest.mark.slow),
            pytest.param(FAILED_JOB, "no such column", id="job", marks=pytest.mark.slow),
            pytest.param(FAILED_CHECK, "web is unhealthy", id="http", marks=pytest.mark.slow),
        ],
    )
    def test_a_bad_release_stops_at_the_first_host_and_rolls_back(self, controller, variables, message):
        first, *others = controller.hosts
        good, before = current(first), [snapshot(host) for host in others]
        untouched = invocation(first), pids(first)["idle"]
        play = controller.play("rollout", fails=True, **variables)
        assert list(play.recap) == [first.name]
        assert re.search(rf"fatal: .*{re.escape(message)}", words(play))
        assert variables != FLOOD or "the password is ********" in words(play)
        assert f"Release {good} is running again" in words(play)
        assert current(first) == good
        assert controller.get(first) == answer()
        assert (invocation(first), pids(first)["idle"]) == untouched
        assert [snapshot(host) for host in others] == before

    @pytest.mark.slow
    def test_a_rollback_does_not_run_the_older_migration_again(self, controller):
        host = controller.hosts[0]

        def migrating(version):
            job = MIGRATION | {"command": ["sh", "-c", f"echo {version} >>/data/schema"]}
            return workloads(depends_on=["migrate"]) | {"migrate": job | {"filesystem": WORKLOADS["web"]["filesystem"]}}

        controller.play("rollout", "--limit", host.name, liteshield_workloads=migrating("old"))
        controller.play("rollout", liteshield_workloads=migrating("new"), greeting="flood", fails=True)
        assert host.output("cat", "/srv/shop data/schema").split() == ["old", "new"]
        # The denials of the failed release do not count against the next.
        controller.play("rollout", "--limit", host.name)
        assert controller.get(host) == answer()

    @pytest.mark.slow
    def test_a_rollout_under_load_loses_no_request_on_any_host(self, controller):
        untouched = [(invocation(host), pids(host)["idle"]) for host in controller.hosts]
        with contextlib.ExitStack() as stack:
            loads = [stack.enter_context(controller.load(host, 10_000)) for host in controller.hosts]
            controller.play("rollout", greeting="next", liteshield_workloads=workloads(replicas=2))
            controller.play("rollout", greeting="last", liteshield_workloads=workloads(replicas=2), liteshield_serial=3)
            controller.play("rollout", liteshield_serial=3)
        for answers in loads:
            assert answers.keys() == {GREETING, "next", "last"}, loads
            assert sum(answers.values()) >= 10_000
        assert [(invocation(host), pids(host)["idle"]) for host in controller.hosts] == untouched

    @pytest.mark.slow
    def test_engines_volumes_and_overlays_work_under_the_hardened_unit(self, controller, tmp_path):
        host, volume = controller.hosts[0], "/srv/shop data/disk.img"
        call(COMMAND, "volume", "create", "--size", "8M", tmp_path / "disk.img")
        image = base64.b64encode((tmp_path / "disk.img").read_bytes()).decode()
        host.run("runuser", "-u", "liteshield", "--", "sh", "-c", 'base64 -d >"$0"', volume, input=image)
        script = ["sh", "-c", "echo written >/work/file && exec sleep infinity"]
        usual = {"extends": ["base"], "command": script}
        overlay = {"filesystem": [{"path": "/work", "type": "overlay", "source": "."}]}
        more = {
            "volume": usual | {"filesystem": [{"path": "/work", "type": "ext2", "source": volume, "mode": "rw"}]},
            "stack": usual | overlay | {"network": {"mode": "stack", "publish": ["0.0.0.0:81:81"]}},
            "switch": usual | overlay | {"network": {"mode": "switch", "publish": ["0.0.0.0:83:83"]}},
            "kernel": usual | overlay | {"engine": "host", "network": {"mode": "proxy", "publish": ["0.0.0.0:82:82"]}},
        }
        controller.play("rollout", "--limit", host.name, liteshield_workloads=workloads() | more)
        for name in more:
            assert host.output("liteshield", "compose", "-n", "shop", "exec", name, "cat", "/work/file") == "written"
        host.run("systemctl", "reload", SERVICE)
        controller.play("rollout", "--limit", host.name)

    @pytest.mark.slow
    @pytest.mark.parametrize("options", [(), ("--host-user", "liteshield")], ids=["root", "host-user"])
    def test_a_hardened_unit_that_stays_root_runs_both_engines(self, controller, options):
        host, file, service = controller.hosts[2], "/srv/plain.yaml", "liteshield-plain.service"
        idle = {"extends": ["base"], "command": ["sleep", "infinity"], "healthcheck": {"command": ["true"]}}
        both = {"usual": idle, "kernel": idle | {"engine": "host"}}
        host.run("tee", file, input=json.dumps({"version": 1, "name": "plain", "workloads": both}))
        host.run("liteshield", "compose", "-f", file, "unit", *options, "-o", f"/run/systemd/system/{service}")
        host.run("systemctl", "daemon-reload")
        try:
            started = host.run("systemctl", "start", service, check=False)
            assert started.returncode == 0, host.output("journalctl", "--unit", service)
            host.run("systemctl", "reload", service)
        finally:
            host.run("systemctl", "stop", service)

    @pytest.mark.slow
    def test_a_release_of_version_1_is_rolled_back_to_and_upgraded(self, controller):
        host = controller.hosts[0]
        old, unit = current(host), host.output("cat", f"{HOME}/current/unit")
        # Version 1 pinned nothing, and hardened nothing.
        unit = re.sub(r"# These fit.*(?=\[Install)", "", unit.replace(".pinned", ""), flags=re.DOTALL)
        host.run("systemctl", "stop", SERVICE)
        host.run("tee", f"{HOME}/current/unit", f"/etc/systemd/system/{SERVICE}", input=unit)
        host.run("rm", f"{HOME}/current/pins.json", f"{HOME}/current/files/liteshield.pinned.yaml")
        host.run("rm", "-r", f"{HOME}/sources")
        host.run("sh", "-c", f"cd {HOME}/releases && ls | grep -vx {old} | xargs rm -rf")
        # Nor could it publish a low port.
        host.run("sed", "-i", 's/publish: .*]/publish: ["0.0.0.0:8000:8000"]/', f"{HOME}/current/files/web.yaml")
        host.run("systemctl", "daemon-reload")
        host.run("systemctl", "start", SERVICE)

        assert f"Release {old} is running again" in words(controller.play("rollout", fails=True, **CRASH))
        assert controller.get(host, port=8000) == answer()
        controller.play("rollout", "--limit", host.name)
        assert controller.get(host) == answer()

    @pytest.mark.slow
    def test_a_release_that_keeps_restarting_fails_and_stays_if_rollback_is_off(self, controller):
        host = controller.hosts[0]
        good, unstable = current(host), workloads()
        unstable["idle"] |= {"command": ["sleep", "2"], "restart": "always"}
        variables = {"liteshield_rollback_on_failure": False, "liteshield_settle_seconds": 6}
        play = controller.play("rollout", liteshield_workloads=unstable, fails=True, **variables)
        assert "It stays in place" in words(play)
        assert "idle restarted within 6 s" in words(play) or "idle is restarting" in words(play)
        assert current(host) > good

    @pytest.mark.slow
    def test_an_upgrade_prunes_old_releases_and_their_installation(self, controller, tmp_path):
        host, password = controller.hosts[0], f"{SECRET_CORE}\nrotated\n"
        wheel = shutil.copy(controller.wheel, tmp_path)
        with zipfile.ZipFile(wheel, "a") as archive:
            archive.comment = b"another build"
        old = host.output("ls", "/opt/liteshield/installations")
        variables = {"liteshield_wheel": wheel, "liteshield_secrets": {"password": password}}
        deployed = []
        for greeting in ("one", "two", "three"):
            assert old in host.output("ls", "/opt/liteshield/installations")
            controller.play("rollout", "--limit", host.name, greeting=greeting, **variables)
            assert controller.get(host) == answer(greeting, password)
            deployed.append(current(host))
        assert releases(host) == deployed
        (new,) = host.output("ls", "/opt/liteshield/installations").split()
        assert new != old

    @pytest.mark.slow
    def test_a_run_repairs_a_release_that_was_edited_on_the_host(self, controller):
        host = controller.hosts[1]
        edited = current(host)
        host.run("rm", f"{HOME}/current/files/server.py")
        controller.play("rollout", "--limit", host.name, liteshield_keep_releases=1)
        assert releases(host) == [edited + 1]
        pins = json.loads(host.output("cat", f"{HOME}/current/pins.json"))
        assert host.output("ls", f"{HOME}/sources").split() == sorted(pins.values())
        assert controller.get(host) == answer()

    def test_an_audit_of_several_hosts_becomes_one_proposal_that_deploys(self, controller):
        hosts, limit = controller.hosts[1:], "--limit=host2,host3"
        # Ansible would expand the second name if the proposal let it.
        paths = ["/var/opt/prices.txt", "/var/opt/{{ 6 * 7 }}.txt"]
        requests = ["/read/" + path.encode().hex() for path in paths]
        for host in hosts:
            host.run("tee", *paths, input="content")
        assert "has not been audited" in words(controller.play("gather", limit, fails=True))
        controller.play("rollout", limit, liteshield_mode="audit", liteshield_serial=2)
        for host, request in zip(hosts, requests, strict=True):
            assert controller.get(host, request) == "FileNotFoundError"
        controller.get(hosts[0], "/read/" + f"/var/opt/{PASSWORD}".encode().hex())
        controller.get(hosts[1], "/read/" + b"/etc/shadow".hex())
        assert controller.get(hosts[1], "/edit") == "PermissionError"
        for host in hosts:
            # Stopping flushes the events.
            host.run("systemctl", "stop", SERVICE)

        before = [snapshot(host) for host in hosts]
        controller.play("gather", limit)
        assert [snapshot(host) for host in hosts] == before
        proposal = controller.folder / "liteshield-proposal"
        changes = (proposal / "changes.txt").read_text().splitlines()
        for path in paths:
            assert any(line.startswith("web: widens filesystem") and path in line for line in changes), changes
        assert any("left out read /etc/shadow" in line for line in changes), changes
        assert any("/srv/web.yaml stays unwritable" in line for line in changes), changes
        assert "source: ./web.yaml\n" in (proposal / "workloads.yml").read_text()
        events = [json.loads(line) for line in (proposal / "events.jsonl").read_text().splitlines()]
        assert {("host2", paths[0]), ("host3", paths[1])} <= {(event["host"], event["target"]) for event in events}
        assert not any(SECRET_CORE in file.read_text() for file in proposal.iterdir())

        controller.play("rollout", "--limit", hosts[0].name, "--extra-vars", f"@{proposal}/workloads.yml")
        assert [controller.get(hosts[0], request) for request in requests] == ["content"] * 2
        assert controller.get(hosts[0]) == answer()
        assert "--audit" not in hosts[0].output("systemctl", "cat", SERVICE)

    @pytest.mark.slow
    def test_the_walk_through_deploys_a_recorded_service(self, controller):
        host, limit = controller.hosts[2], "--limit=host3"
        programs = ["/usr/bin/redis-server", "/usr/bin/redis-cli"]
        files = {*programs, *re.findall(r"=> (/\S+)", call("ldd", *programs).stdout)}
        archive = subprocess.check_output(["tar", "-ch", *(re.sub("^/lib", "/usr/lib", each) for each in files)])
        subprocess.run(
            ["nsenter", "-t", str(host.init), "-a", "tar", "-xC/", "--skip-old-files"], input=archive, check=True
        )
        record = find_block("service.md", "profile record").steps()[-1][0].partition("#")[0]
        use = "for _ in $(seq 600); do redis-cli -p 6380 set key value && break; sleep 0.1; done"
        script = f"mkdir -p /srv/cache /root/cache/policies; cd /root/cache; {record} & {use}; kill $!; wait $!"
        host.run("sh", "-c", f"{script}; rm -r /srv/cache")
        (controller.folder / "policies").mkdir()
        (controller.folder / "policies/redis.yaml").write_text(host.output("cat", "/root/cache/policies/redis.yaml"))
        variables = YAML(typ="safe").load(find_block("service.md", "liteshield_name").text)
        variables |= {"liteshield_wheel": str(controller.wheel), "liteshield_secrets": {}, "liteshield_metrics": ""}
        controller.play("rollout", limit, "--check", **variables)
        controller.play("rollout", limit, **variables)
        assert host.output("redis-cli", "-p", "6380", "save") == "OK"
        assert "healthy" in host.output("liteshield", "compose", "-n", "cache", "ps")
        controller.play("rollout", limit, **variables, liteshield_state="absent")

    def test_absent_removes_everything_but_the_data(self, controller):
        host = controller.hosts[1]
        assert controller.get(host, "/visit") == "noted"
        controller.play("rollout", "--limit", host.name, liteshield_state="absent")
        assert host.output("find", "/opt", "/etc", "/usr/local", "/var", "/run", "-name", "*liteshield*") == ""
        assert host.output("systemctl", "show", "--value", "--property=LoadState", SERVICE) == "not-found"
        assert host.run("pgrep", "--uid", "liteshield", check=False).stdout == ""
        assert host.output("stat", "--format=%U", "/srv/shop data/visited") == "liteshield"

    @pytest.mark.slow
    def test_absent_leaves_another_composition_running_and_changes_nothing_twice(self, controller):
        host, limit = controller.hosts[0], "--limit=host1"
        idle = {"idle": workloads()["idle"] | {"depends_on": []}}
        other = {"liteshield_name": "other", "liteshield_workloads": idle, "liteshield_metrics": ""}
        controller.play("rollout", limit, **other)
        before = snapshot(host)
        assert controller.play("rollout", limit, "--check", liteshield_state="absent").changed() == {host.name: 1}
        assert snapshot(host) == before
        assert controller.play("rollout", limit, liteshield_state="absent").changed() == {host.name: 1}
        assert controller.play("rollout", limit, liteshield_state="absent").changed() == {host.name: 0}
        assert host.output("ls", "/opt/liteshield/compositions") == "other"
        assert len(host.output("ls", "/opt/liteshield/installations").split()) == 1
        host.run("liteshield", "compose", "-n", "other", "ps", "--check")
