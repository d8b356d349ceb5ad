"""Uniting policies, granting events, and the commands that review policies."""

import functools
import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from liteshield import LiteShieldError, compile_policy, load_policy
from liteshield.cli.commands import app
from liteshield.policy.writer import render_policy, write_file
from liteshield.profile.events import Event, read_events
from liteshield.profile.grants import grant
from liteshield.profile.merge import unite
from liteshield.review.compare import compare, excess
from tests.support.plans import plan_from

pytestmark = pytest.mark.not_quick


def merged(*inputs, events=(), output="out.yaml"):
    """The file's text, its plan and the notes."""
    parsed = [Event(*[*event.split(" "), "openat"][:3]) for event in events]
    united = unite(inputs, output, functools.partial(grant, parsed))
    write_file(output, render_policy(united.policy))
    return Path(output).read_text(), compile_policy(load_policy(output)), "\n".join(united.notes)


POLICIES = st.fixed_dictionaries(
    {
        "syscalls": st.fixed_dictionaries(
            {}, optional={"allow": st.lists(st.sampled_from(["read", "@file-io", "@time", "bpf"]), max_size=3)}
        ),
        "filesystem": st.lists(
            st.builds(
                lambda path, mode: {"path": path, "type": "host", "source": f"/srv/none{path}", "mode": mode},
                st.sampled_from(["/a", "/a/b", "/a/b/c", "/d"]),
                st.sampled_from(["ro", "rw"]),
            ),
            max_size=3,
            unique_by=lambda mount: mount["path"],
        ),
        "network": st.fixed_dictionaries(
            {"mode": st.just("proxy"), "allow": st.lists(st.sampled_from(["host:1", "a.test:2"]), max_size=2)}
        ),
    }
)


@given(POLICIES, POLICIES)
def test_a_union_permits_what_each_policy_does_and_one_policy_stays_itself(save, first, second):
    _, union, notes = merged(first, second)
    for lost in (*excess(plan_from(**first), union), *excess(plan_from(**second), union)):
        assert f"{lost.what.rpartition(' at ')[2]} stays the ro host mount" in notes
    assert not compare(plan_from(**first), merged(first, first)[1])


def test_extends_replace_and_relative_sources_keep_their_meaning_in_another_folder(save):
    save('extends: [base]\nnetwork: {mode: proxy, publish: ["1:1"]}', "in/parent.yaml")
    body = "extends: [parent.yaml]\nreplace: [network.publish]\nfilesystem: [{path: /a, type: host, source: data}]"
    child = save(body + "\nlint: {ignore: [{rule: open-egress, reason: why}]}", "in/child.yaml")
    text, plan, notes = merged(child)
    assert not compare(compile_policy(load_policy(child)), plan)
    assert all(part in text for part in ("[./in/parent.yaml]", "source: ./in/data", "reason: why"))
    assert ("/usr" in text, notes) == (False, "")


def test_the_opening_comment_survives(save):
    assert unite([save(b"# One\n#\nversion: 1\n# Two"), "base"], "out.yaml").header == ("One", "")


def test_writing_over_a_parent_makes_no_circle(save):
    save("hostname: parent", "parent.yaml")
    assert merged(save("extends: [parent.yaml]"), output="parent.yaml")[1].hostname == "parent"


def test_a_presets_entry_gives_way_in_either_order_without_a_note(save):
    own = save("extends: [base]\nenvironment: {HOME: /a}\nfilesystem: [{path: /tmp, type: tmpfs, size: 1M}]")
    for inputs in ((own, "base"), ("base", own)):
        text, _, notes = merged(*inputs)
        assert ("HOME: /a" in text, "size: 1M" in text, notes) == (True, True, "")


def test_blocks_and_hidden_paths_stay_and_conflicts_are_noted(save):
    strict = save("syscalls: {block: [flock]}\nfilesystem: [{path: /a, type: hidden}]\nhostname: a", "strict.yaml")
    mounts = "[{path: /a, type: tmpfs}, {path: /a/b, type: host, source: /b}]"
    _, plan, notes = merged(strict, save(f"filesystem: {mounts}\nhostname: b"))
    assert [(mount.path, mount.type) for mount in plan.mounts] == [("/a", "hidden")]
    assert all(
        part in notes for part in ("flock stays blocked (strict.yaml:2)", "/a is the hidden", "/a/b", "hostname")
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_tmpfs_never_takes_the_place_of_a_mount_that_keeps_data(save, order):
    kinds = ("type: host, source: /srv/none, mode: rw", "type: tmpfs")
    inputs = [save(f"filesystem: [{{path: /data, {kind}}}]", f"{number}.yaml") for number, kind in enumerate(kinds)]
    _, plan, notes = merged(*inputs[::order])
    assert [(mount.type, mount.writable) for mount in plan.mounts] == [("host", True)]
    assert "the tmpfs from" in notes


@pytest.mark.parametrize("inner", ["type: hidden", "type: tmpfs", "type: host, source: /srv/none/b"])
def test_a_restriction_inside_a_mount_stays_with_a_note(save, inner):
    outer = "{path: /a, type: host, source: /srv/none, mode: rw}"
    strict, loose = save(f"filesystem: [{outer}, {{path: /a/b, {inner}}}]", "s.yaml"), save(f"filesystem: [{outer}]")
    for inputs in ((strict, loose), (loose, strict)):
        _, plan, notes = merged(*inputs)
        assert not compare(compile_policy(load_policy(strict)), plan)
        assert notes.startswith("/a/b stays the ")
    assert merged(strict, strict)[2] == ""


def test_delegated_writes_and_direct_reads_do_not_make_direct_writes(save):
    writer = save("filesystem: [{path: /a, type: host, source: /b, mode: rw, access: delegated}]", "w.yaml")
    reader = save("filesystem: [{path: /a, type: host, source: /b}]")
    for inputs in ((writer, reader), (reader, writer)):
        _, plan, notes = merged(*inputs)
        assert not excess(plan, compile_policy(load_policy(writer)))
        assert "/a stays delegated (w.yaml:2)" in notes


@pytest.fixture
def audited(save, tmp_path, monkeypatch):
    """A policy with a read-only /app, and the host's files around it."""
    for name in ("app/log", "app/cache/old", "app/secret", "conf/app.ini", "home/.profile"):
        save("", name)
    Path("app/away").symlink_to(tmp_path / "conf")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    mounts = "[{path: /app, type: host, source: ./app}, {path: /app/secret, type: hidden}]"
    return save(f'extends: [base]\nsyscalls: {{allow: ["@basic"], block: [flock]}}\nfilesystem: {mounts}')


def test_events_become_the_narrowest_grants(audited):
    events = [
        "syscall mkdir",
        "write /app/log",
        "create /app/cache/new",
        "write /app/cache/old",
        "create /app/cache/a/b",
    ]
    events += ["resolve A.test", "connect a.test:443", "connect [2001:db8::2]:80", "connect host:5432"]
    _, plan, notes = merged(audited, events=events)
    app_source = Path("app").resolve()
    assert notes == ""
    assert [change.what for change in compare(compile_policy(load_policy(audited)), plan)] == [
        "calling mkdir",
        f"writing the host's {app_source}/cache at /app/cache",
        f"writing the host's {app_source}/log at /app/log",
        "the network mode proxy",
        "connecting to [2001:db8::2]:80",
        "connecting to host:5432",
        "connecting to a.test:443",
    ]


def test_a_file_is_granted_without_the_folders_that_were_only_looked_at(audited, save, tmp_path):
    events = [f"read {tmp_path}/conf statx", f"read {tmp_path}/conf/app.ini", "create /var/tmp/scratch"]
    _, plan, notes = merged(save("", "empty.yaml"), events=events)
    mounts = {(mount.type, mount.path, mount.writable) for mount in plan.mounts}
    assert (mounts, notes) == ({("host", f"{tmp_path}/conf/app.ini", False), ("tmpfs", "/var/tmp", True)}, "")


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ("syscall flock", "blocks it (p.yaml:3)"),
        ("syscall bpf", "no policy can allow"),
        ("syscall nonsense", "no such syscall"),
        ("unsupported mlock", "does not serve"),
        ("hidden /app/secret", "hides it"),
        ("write /app/secret", "hides it"),
        ("create /new", "never granted implicitly"),
        ("create /home/someone/.cache", "never granted implicitly"),
        ("read /srv/none/gone", "the host has no"),
        ("read /etc/passwd/../shadow", "cannot name"),
        ("read /etc/shadow", "password hashes"),
        ("read /sys/kernel", "never granted implicitly"),
        ("create /usr/lib/new", "the system's /usr/lib"),
        ("write /etc/hosts", "cannot be made writable"),
        ("create /app/away/new", "a link leads out"),
        ("resolve a.test", "a.test:PORT"),
        ("connect *.test:443", "not one destination"),
        ("connect 169.254.0.1:80", "link-local"),
        ("refused /a", "nothing in a policy"),
        ("novel /a", "unknown"),
    ],
)
def test_what_is_left_out_changes_nothing_and_says_why(audited, event, reason):
    _, plan, notes = merged(audited, events=[event])
    assert not compare(compile_policy(load_policy(audited)), plan)
    assert notes.startswith(f"left out {event}: ")
    assert reason in notes


@pytest.mark.parametrize("event", ["read {}/app/secret", "read {}/app", "read {}/link", "write /app/alias"])
def test_what_is_hidden_is_not_granted_under_another_name(audited, tmp_path, event):
    Path("link").symlink_to("app/secret")
    Path("app/alias").symlink_to("secret")
    # The folder for tests may lie under the tmpfs of base.
    Path(audited).write_text(Path(audited).read_text().replace("extends: [base]", ""))
    _, plan, notes = merged(audited, events=[event.format(tmp_path)])
    assert not compare(compile_policy(load_policy(audited)), plan)
    assert "what the policy covers at /app/secret" in notes


def test_a_folder_is_granted_around_a_cover_that_stays(save, tmp_path):
    save("", "all/app/secret")
    app_path = f"{tmp_path}/all/app"
    mounts = f"[{{path: {app_path}, type: host, source: {app_path}}}, {{path: {app_path}/secret, type: hidden}}]"
    text, _, notes = merged(save(f"filesystem: {mounts}"), events=[f"read {tmp_path}/all", f"create {app_path}/new"])
    assert (f"{tmp_path}/all," in text, "mode: rw" in text, notes) == (True, True, "")


def test_a_folder_that_was_only_looked_at_is_granted_with_a_note(audited, save, tmp_path):
    _, plan, notes = merged(save("", "empty.yaml"), events=[f"read {tmp_path}/conf chdir"])
    assert [mount.path for mount in plan.mounts] == [f"{tmp_path}/conf"]
    assert notes.startswith(f"all of {tmp_path}/conf is granted")


def test_the_callers_home_is_not_granted_wherever_it_is(audited, save, tmp_path):
    _, plan, notes = merged(save("", "empty.yaml"), events=[f"create {tmp_path}/home/new", f"read {tmp_path}"])
    assert (plan.mounts, notes.count("never granted implicitly")) == ((), 2)


@pytest.mark.parametrize("line", [b"{", b"[]", b'{"kind": "read", "target": 1}', b"[" * 5000, b"\xff"])
def test_a_line_that_is_no_event_is_named(save, line):
    with pytest.raises(LiteShieldError, match=r"^events:2:1: error: the line is not"):
        read_events([save(b'{"kind": "read", "target": "/a"}\r\n' + line, "events")])


def test_a_merge_keeps_a_file_that_it_replaces_without_reading(audited, save):
    save(b"edited by hand", "other.yaml")
    for _ in range(2):
        assert CliRunner().invoke(app, ["profile", "merge", audited, "-o", "other.yaml"]).exit_code == 0
    assert CliRunner().invoke(app, ["profile", "merge", "other.yaml", "python", "-o", "other.yaml"]).exit_code == 0
    assert [kept.read_text() for kept in Path().glob("*~")] == ["edited by hand"]


def test_merge_then_diff_from_the_command_line(audited, save):
    def run(*arguments):
        return CliRunner().invoke(app, ["profile", *arguments])

    events = [{"kind": "syscall", "target": "mkdir"}, {"kind": "hidden", "target": "/\x1b[2J"}]
    save("\n".join(map(json.dumps, events)).encode(), "events")
    result = run("merge", audited, "--events", "events", "-o", "new.yaml")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "left out hidden /\\x1b[2J" in result.stderr
    assert run("diff", audited, "new.yaml").stdout.startswith("+ widens  syscalls.allow: calling mkdir (new.yaml:")
    assert json.loads(run("diff", audited, "new.yaml", "--format", "json").stdout)["widens"]
    cases = [(audited, "new.yaml"), ("new.yaml", audited), (audited, audited)]
    assert [run("diff", *pair).exit_code for pair in cases] == [0, 0, 0]
    assert [run("diff", *pair, "--fail-on", "widen").exit_code for pair in cases] == [1, 0, 0]
    assert [run("diff", *pair, "--fail-on", "change").exit_code for pair in cases] == [1, 1, 0]


def test_a_cache_of_bytecode_makes_no_code_writable(audited):
    events = ["create /app/__pycache__", "create /app/__pycache__/a.pyc.1", "write /app/__pycache__/a.pyc"]
    _, plan, notes = merged(audited, events=events)
    assert not compare(compile_policy(load_policy(audited)), plan)
    assert notes == "left out writes to /app/__pycache__: it is only a cache, and would make code writable"


def test_the_hosts_files_below_a_tmpfs_are_granted_beside_a_mount_and_else_noted(save, tmp_path):
    for name in ("site/app/main", "site/motd", "site/export/old", "other/file"):
        save("", name)
    mounts = f"[{{path: {tmp_path}, type: tmpfs}}, {{path: {tmp_path}/site/app, type: host, source: site/app}}]"
    uses = (("read", "site/motd"), ("create", "site/export/new"), ("read", "other/file"))
    _, plan, notes = merged(save(f"filesystem: {mounts}"), events=[f"{kind} {tmp_path}/{name}" for kind, name in uses])
    granted = {Path(mount.path).name: mount.writable for mount in plan.mounts if mount.type == "host"}
    assert granted == {"app": False, "motd": False, "export": True}
    assert notes.startswith(f"left out read {tmp_path}/other/file: the tmpfs at {tmp_path} (p.yaml:2)")
