"""Other tools' profiles become policies that permit the same, and every difference is stated."""

import json
import socket
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liteshield import LiteShieldError
from liteshield.profile.formats.constants import constants
from tests.support.installation import COMMAND
from tests.support.profiles import SAMPLES, Imported, import_profile

pytestmark = pytest.mark.not_quick

REAL = Path(__file__).parents[3] / "shared" / "profiles"
NULL_VALUE = {"index": 0, "value": None, "op": "SCMP_CMP_EQ"}
FORMATS = {
    "seccomp.json": "oci",
    "resources.yaml": "spo",
    "worker.policy": "minijail",
    "notes.service": "systemd",
    "notes.apparmor": "apparmor",
}


@pytest.fixture
def sample(tmp_path):
    return lambda name, document=None: import_profile(SAMPLES / name, tmp_path, document=document)


@pytest.fixture
def imported(tmp_path):
    def imported(content: str | bytes, source: str | None = None, document: str | None = None) -> Imported:
        (tmp_path / "profile").write_bytes(content.encode() if isinstance(content, str) else content)
        return import_profile(tmp_path / "profile", tmp_path, source, document)

    return imported


def seccomp(default: str, *rules: dict) -> str:
    return json.dumps({"defaultAction": f"SCMP_ACT_{default}", "syscalls": rules}, indent="\t")


def test_seccomp_rules_keep_their_conditions(sample):
    result = sample("seccomp.json")
    assert result.permits("read")
    assert not result.permits("openat")
    assert [result.permits("socket", *call) for call in ((10, 1), (11, 1), (2, 3))] == [True, False, False]
    assert [result.permits("mmap", 0, 0, rights) for rights in (3, 5)] == [True, False]
    assert not result.said("wider")
    assert "bpf" in result.said("narrower")
    assert "stat64" in result.said("skipped")


def test_seccomp_rules_are_judged_for_x86_64_without_capabilities_on_the_oldest_kernel(sample):
    result = sample("seccomp.json")
    assert [result.permits(name) for name in ("kill", "dup", "dup2", "dup3")] == [False, False, True, False]
    assert "kill" in result.said("narrower")
    assert "dup3" in result.said("narrower")


def test_a_seccomp_deny_list_allows_the_rest(imported):
    result = imported(seccomp("LOG", {"Names": ["mkdir"], "Action": "SCMP_ACT_KILL_PROCESS"}))
    assert (result.permits("mkdir"), result.permits("rmdir"), result.plan.on_violation) == (False, True, "kill")
    assert "SCMP_ACT_LOG" in result.said("skipped")


def test_a_refusal_beats_an_allowance(imported):
    rules = ({"names": ["dup"], "action": f"SCMP_ACT_{action}"} for action in ("ERRNO", "ALLOW"))
    result = imported(seccomp("ERRNO", *rules))
    assert not result.permits("dup")
    assert "another refuses: dup" in result.said("narrower")


def test_an_argument_compared_twice_gives_alternatives_and_says_so(imported):
    checks = [{"index": 0, "value": value, "op": "SCMP_CMP_EQ"} for value in (1, 2)]
    result = imported(seccomp("ERRNO", {"names": ["socket"], "action": "SCMP_ACT_ALLOW", "args": checks}))
    assert [result.permits("socket", family) for family in range(4)] == [False, True, True, False]
    assert "socket" in result.said("wider")


def test_a_container_configuration_gives_its_seccomp_section(imported):
    profile = json.loads(seccomp("ERRNO", {"names": ["read"], "action": "SCMP_ACT_ALLOW"}))
    result = imported(json.dumps({"ociVersion": "1.0.0", "linux": {"seccomp": profile}}))
    assert result.permits("read")
    assert "mounts" in result.said("wider")


def test_a_file_of_several_profiles_says_how_to_pick_one(sample):
    with pytest.raises(LiteShieldError, match=r"2 profiles\n.*--document.*1 runtime, 2 app"):
        sample("resources.yaml")
    assert not sample("resources.yaml", "1").permits("read")
    assert [sample("resources.yaml", "app").permits(name) for name in ("read", "close", "dup")] == [True, True, False]


def test_minijail_expressions_keep_their_meaning(sample):
    result = sample("worker.policy")
    stream = socket.SOCK_STREAM | socket.SOCK_CLOEXEC
    assert [result.permits("mmap", 0, 0, rights) for rights in (3, 7)] == [True, False]
    assert [result.permits("clone", flags) for flags in (0x10100, 0x100)] == [True, False]
    assert [result.permits("socket", *call) for call in ((1, 2), (2, stream), (2, 1))] == [True, True, False]
    assert [result.permits("umask", mask) for mask in (0o21, 0o22)] == [False, True]
    assert [result.permits("ioctl", 0, request) for request in (0x5451, 0)] == [True, False]
    assert (result.permits("open"), result.plan.on_violation) == (False, "kill")
    assert "VENDOR_RESET" in result.said("narrower")


def test_a_minijail_include_is_sought_beside_the_file_and_united(imported, tmp_path):
    text = "prctl: arg0 == PR_SET_NAME\n@include /usr/share/nowhere/shared.policy\n"
    with pytest.raises(LiteShieldError, match=r"profile:2:1: .*cannot find.*\n.*put shared.policy beside"):
        imported(text)
    (tmp_path / "shared.policy").write_text("prctl: arg0 == PR_GET_NAME\n")
    assert [imported(text).permits("prctl", option) for option in (14, 15, 16)] == [False, True, True]


def test_a_minijail_deny_list_allows_the_rest(imported):
    result = imported("@denylist\n{mkdir, rmdir[arch=arm64,x86_64], link[arch=arm]}: return EPERM\n")
    assert [result.permits(name) for name in ("mkdir", "rmdir", "link")] == [False, False, True]


def test_constants_match_the_system_headers(tmp_path):
    headers = "errno fcntl sched signal time termios netinet/in netinet/tcp sys/ioctl sys/mman sys/prctl sys/resource"
    lines = [f"#include <{name}.h>" for name in (*headers.split(), "asm/prctl", "linux/futex")]
    values = {name: value for name, value in constants().items() if name not in ("O_LARGEFILE", "SIG_DFL", "SIG_IGN")}
    lines += [
        f'#ifdef {name}\nif ((int)({name}) != (int){value}) puts("{name}");\n#endif' for name, value in values.items()
    ]
    split = len(headers.split()) + 2
    source = "\n".join([*lines[:split], "#include <stdio.h>", "int main(void) {", *lines[split:], "}"])
    subprocess.run(["gcc", "-D_GNU_SOURCE", "-xc", "-", "-o", tmp_path / "check"], input=source, text=True, check=True)
    assert subprocess.check_output(tmp_path / "check", text=True) == ""


def test_a_unit_gives_its_command_files_and_network(sample):
    result = sample("notes.service")
    assert result.plan.command == ("/usr/bin/notes", "--title", "My notes", "--rate", "5%")
    assert {("MODE", "no"), ("GREETING", "a\tb")} <= set(result.plan.environment)
    assert result.mounts == {
        "/fonts": "ro",
        "/scratch": "tmpfs",
        "/srv/notes": "rw",
        "/srv/notes/keys": "hidden",
        "/srv/notes/templates": "ro",
        "/var/lib/notes": "rw",
    }
    assert {str(destination) for destination, _ in result.plan.egress} == {"192.0.2.0/24:*", "host:*"}
    assert result.plan.user[0] == "notes"
    assert result.said("wider") == "`user` is only what the workload sees; start it as that user, or with --host-user"


@pytest.mark.parametrize(
    ("settings", "user", "said"),
    [
        ("User=web\nGroup=web", "web", "--host-user"),
        ("User=33\nGroup=4", "33:4", "--host-user"),
        ("User=web\nGroup=adm", "web", "Group= is not translated"),
        ("User=%i", None, "filled in later"),
        ("User=web\nDynamicUser=yes", None, "not enforced: User"),
        ("Group=adm", None, "not enforced: Group"),
    ],
)
def test_a_unit_gives_its_user(imported, settings, user, said):
    result = imported(f"[Service]\n{settings}\n")
    assert (result.plan.user and result.plan.user[0]) == user
    assert said in result.said("wider")


@pytest.mark.parametrize(
    ("name", "settings", "command", "said"),
    [
        (
            "a.service",
            "ExecStart=/bin/a $X -${X}- $$X x$X\nEnvironment=\"X=1 '2 3'\"",
            ["1", "2 3", "-1 '2 3'-", "$X", "x$X"],
            "",
        ),
        ("a.service", "ExecStart=/bin/a -f $MORE\nEnvironmentFile=-/etc/default/a", ["-f"], "does not set: MORE"),
        ("a.service", "ExecStart=:/bin/a $X", ["$X"], ""),
        ("a-b@c-d.service", "ExecStart=/bin/a %i %I %j %t/%p %%i", ["c-d", "c/d", "b", "/run/a-b", "%i"], ""),
        ("a@.service", "ExecStart=/bin/a %p %i %H", ["a", "%i", "%H"], "must replace: %i, %H"),
    ],
)
def test_a_unit_keeps_a_command_with_variables_and_specifiers(tmp_path, name, settings, command, said):
    (tmp_path / name).write_text(f"[Service]\n{settings}\n")
    result = import_profile(tmp_path / name, tmp_path)
    assert result.plan.command == ("/bin/a", *command)
    assert said in result.said("skipped")


@pytest.mark.parametrize(
    ("families", "outcome"),
    [("AF_UNIX AF_INET", "errno"), ("~AF_UNIX", "errno"), ("AF_UNIX AF_NETLINK", "kill"), ("~AF_PACKET", "kill")],
)
def test_a_unit_kills_unless_a_name_lookup_would_die(imported, families, outcome):
    result = imported(f"[Service]\nSystemCallFilter=@system-service\nRestrictAddressFamilies={families}\n")
    assert result.plan.on_violation == outcome
    assert ("getaddrinfo" in result.said("wider")) == (outcome == "errno")


def test_an_empty_syscall_name_is_skipped(imported):
    rules = {"names": ["", "dup"], "action": "SCMP_ACT_ALLOW"}, {"name": "", "action": "SCMP_ACT_ALLOW"}
    result = imported(seccomp("ERRNO", *rules))
    assert result.permits("dup")
    assert "an empty syscall name" in result.said("skipped")


def test_a_unit_gives_its_syscalls_and_the_conditions_that_it_implies(sample):
    result = sample("notes.service")
    assert [result.permits(name) for name in ("read", "fchmod", "chmod", "setpriority")] == [True, True, False, False]
    assert [family for family in range(64) if result.permits("socket", family)] == [1, 10]
    assert [result.permits("mmap", 0, 0, rights) for rights in (3, 5, 7)] == [True, True, False]
    assert result.plan.on_violation == "errno"


def test_a_systemd_deny_list_is_reset_and_amended_as_systemd_does(imported):
    lines = ("~read", "", "~@chown @brand-new mkdir", "fchown")
    result = imported("[Service]\n" + "".join(f"SystemCallFilter={line}\n" for line in lines))
    assert [result.permits(name) for name in ("read", "chown", "mkdir", "fchown")] == [True, False, False, True]
    assert result.plan.on_violation == "kill"
    assert "@brand-new" in result.said("wider")


@pytest.mark.parametrize(
    ("lines", "mounts"),
    [
        ("ReadWritePaths=/tmp/a\nPrivateTmp=yes", {"/var/tmp": "tmpfs"}),
        ("ReadOnlyPaths=/home/a\nProtectHome=tmpfs", {}),
        ("ReadWritePaths=/home\nProtectHome=read-only", {"/home": "ro"}),
        ("ReadWritePaths=/etc\nProtectSystem=full", {"/etc": "ro"}),
        ("ReadWritePaths=/srv/a\nTemporaryFileSystem=/srv", {"/srv": "tmpfs"}),
        ("ReadWritePaths=/ /proc /srv/%i", {}),
    ],
)
def test_a_path_that_systemd_shields_stays_shielded(imported, lines, mounts):
    assert imported(f"[Service]\n{lines}\n").mounts == mounts


def test_apparmor_paths_become_mounts(sample):
    result = sample("notes.apparmor")
    assert result.mounts == {
        "/etc/notes": "ro",
        "/etc/notes.d": "ro",
        "/srv/drafts": "ro",
        "/srv/notes": "rw",
        "/srv/notes/keys": "hidden",
        "/var/log/notes.log": "rw",
    }
    assert "/opt/*.so" in result.said("narrower")
    assert "can always be read: /var/log/notes.log" in result.said("wider")
    assert "/srv/notes/*.bak" in result.said("wider")
    assert not result.permits("execve")


def test_apparmor_network_rules_become_conditions(sample, imported):
    calls = ((2, socket.SOCK_STREAM | socket.SOCK_CLOEXEC), (2, socket.SOCK_DGRAM), (10, socket.SOCK_STREAM))
    assert [sample("notes.apparmor").permits("socket", *call) for call in calls] == [True, False, False]
    result = imported("profile p {\n network,\n deny network inet6,\n}\n")
    assert [result.permits("socket", *call) for call in calls] == [True, True, False]


def test_an_apparmor_include_is_read_or_reported(imported, tmp_path):
    text = "#include <abstractions/rules>\n/usr/bin/p {\n #include <abstractions/rules>\n /srv/** r,\n}\n"
    assert "abstractions/rules" in imported(text).said("wider")
    (tmp_path / "rules").write_text("deny /srv/keys r,\n")
    assert imported(text).mounts == {"/srv": "ro", "/srv/keys": "hidden"}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "the file is empty"),
        ("hello\n", "cannot tell the profile's format"),
        ('{"defaultAction": "SCMP_ACT_ALLOW",\n"syscalls": [', "invalid YAML"),
        ('{\n"defaultAction": "ALLOW"}', ':2:18: error: unknown action "ALLOW"'),
        (seccomp("ERRNO", {"names": ["dup"], "action": "SCMP_ACT_ALLOW", "arg": []}), 'unknown key "arg"'),
        (seccomp("ALLOW", {"action": "SCMP_ACT_ERRNO"}), 'has no "names"'),
        ("read: 1\nwrite: arg9 == 1\n", ':2:1: error: "arg9 == 1" is not a filter'),
        (seccomp("ALLOW", {"names": ["Mkdir"], "action": "SCMP_ACT_ERRNO"}), 'did you mean "mkdir"'),
        (seccomp("ALLOW", {"name": "dup", "action": "SCMP_ACT_KILL", "args": [NULL_VALUE]}), '"value" has no value'),
        ("read: 4711\n", "a file of call counts"),
        ("read: return EPERM\n@denylist\n", ":2:1: .*comes after a rule"),
        ("@include profile\n", "goes in a circle"),
        ("[Service]\nExecStart=/bin/a 'b\n", ":2:1: error: a quote is not closed"),
        ("[Service]\nRestrictAddressFamilies=~AF_INTE\n", 'unknown address family "AF_INTE"'),
        ("profile p {\n  /a r\n  deny /b w,\n}\n", ':2:3: error: "/a r deny /b w" is not a rule'),
        ("profile p {\n  /a r,\n", ":1:1: error: the profile is not closed"),
    ],
)
def test_a_bad_profile_gets_its_place_and_cause(imported, content, expected):
    with pytest.raises(LiteShieldError, match=expected):
        imported(content)


@pytest.mark.parametrize("name", FORMATS)
def test_a_profile_saved_on_windows_means_the_same(imported, name):
    text = (SAMPLES / name).read_text()
    expected = imported(text, document="1").text
    for encoding in ("utf-8-sig", "utf-16"):
        assert imported(text.replace("\n", "\r\n").encode(encoding), document="1").text == expected


@pytest.mark.parametrize("name", FORMATS)
@given(data=st.data())
def test_a_damaged_profile_gives_a_policy_or_an_error(imported, name, data):
    text = (SAMPLES / name).read_text()
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(text)))
        inserted = data.draw(st.text("{}[]()\"'\\,:;=~@%#/*.-019 \n\0\x1bé", max_size=3))
        text = text[:start] + inserted + text[start + data.draw(st.integers(0, 12)) :]
    try:
        result = imported(text, FORMATS[name], "1")
    except LiteShieldError as error:
        outcome = str(error)
    else:
        outcome = "\n".join([result.text, *map(str, result.notes)])
    assert "profile" in outcome
    assert outcome.replace("\n", "").isprintable()


def test_the_command_writes_the_policy_and_lists_differences(tmp_path):
    command = [COMMAND, "profile", "import", SAMPLES / "seccomp.json", "--from", "docker", "-o", tmp_path / "p.yaml"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "seccomp.json:5: narrower: the engine never allows: bpf" in result.stderr
    assert "# narrower: the engine never allows: bpf" in (tmp_path / "p.yaml").read_text()
    assert "socket" in subprocess.check_output([COMMAND, "explain", tmp_path / "p.yaml"], text=True)


def test_the_policy_is_utf_8_in_any_locale(tmp_path):
    (tmp_path / "a.service").write_text("[Service]\nEnvironment=CITY=Zürich\n", "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [COMMAND, "profile", "import", tmp_path / "a.service"]
    assert 'CITY: "Zürich"'.encode() in subprocess.check_output(command, env=ascii_only)


if REAL.is_dir():

    @pytest.mark.parametrize(
        "path",
        sorted(path for path in REAL.iterdir() if path.suffix not in (".md", ".frequency")),
        ids=lambda p: p.name,
    )
    def test_a_real_profile_imports_and_is_explained(path, tmp_path):
        for number in range(1, max(1, path.read_text().count("kind: SeccompProfile")) + 1):
            import_profile(path, tmp_path, document=str(number))
            explained = subprocess.check_output([COMMAND, "explain", tmp_path / "imported.yaml", "--format", "json"])
            assert "bpf" in json.loads(explained)["syscalls"]["blocked"]
