"""A replay keeps what the recorded run kept, or fails. It needs the same password, and guards the same folder."""

import os
import secrets
import shutil
import signal
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.identity import ORDINARY, Identity
from tests.support.recording import Recorder, with_each_tracer
from tests.support.runner import Runner, wait_until

READY = "Ready to accept connections"


@pytest.fixture
def in_tmp() -> Iterator[str]:
    """The start of names in /tmp that nobody else has."""
    prefix = f"liteshield-tests-{secrets.token_urlsafe(9)}".replace("_", "-").translate(
        str.maketrans("0123456789", "abcdefghij")
    )
    yield f"/tmp/{prefix}"
    for path in Path("/tmp").glob(f"{prefix}*"):
        (shutil.rmtree if path.is_dir() else os.unlink)(path)


@pytest.fixture
def home(native: Runner, work: Path) -> Path:
    assert native.shell("mkdir home").status == 0
    return work / "home"


@pytest.fixture
def as_person(recorder: Recorder, native: Runner, home: Path) -> Recorder:
    assert native.shell("cd home; mkdir -p .ssh .config/gh; touch .ssh/key .config/gh/hosts.yml").status == 0
    return replace(recorder, cli=recorder.cli.with_environment(HOME=str(home)))


def exclusive(recorder: Recorder, work: Path) -> list[str]:
    mounts = recorder.policy()["filesystem"]
    return [os.path.relpath(mount["path"], work) for mount in mounts if mount.get("exclusive")]


@with_each_tracer
def test_redis_in_its_home_keeps_its_data_and_its_password(
    recorder: Recorder, native: Runner, home: Path, host_port: int
) -> None:
    recorder = replace(recorder, cli=recorder.cli.with_environment(HOME=str(home)))
    client = native.with_prefix("redis-cli", "-p", host_port)
    known = client.with_environment(REDISCLI_AUTH="hunter2")
    with recorder.start("--", "redis-server", "--port", host_port, "--dir", home, "--requirepass", "hunter2") as server:
        server.read_until(READY)
        assert known.run("incr", "runs").output == "1\n"
        server.process.send_signal(signal.SIGINT)
        messages = server.finish().stderr
    assert "hunter2" not in messages + recorder.file.read_text()
    assert recorder.mounts(home) == {".": "rw"}
    recorder.assert_lints_clean()

    refused = recorder.replay.run()
    assert (refused.status, "REDIS_SERVER_REQUIREPASS, which holds a secret, is not set" in refused.stderr) == (
        125,
        True,
    )
    for runs in ("2\n", "3\n"):
        with recorder.replay.with_environment(REDIS_SERVER_REQUIREPASS="hunter2").start() as server:
            server.read_until(READY)
            assert "NOAUTH" in client.run("ping").stdout
            assert known.run("incr", "runs").output == runs
            server.process.send_signal(signal.SIGTERM)
            assert server.finish().status == 0


def test_appending_leaves_a_secret_where_the_policy_says_it_is(recorder: Recorder, work: Path) -> None:
    command = ("--", "sh", "-c", "echo --password hunter2")
    recorder.run(*command)
    (work / "key").write_text("other")
    recorder.file.write_text(recorder.file.read_text().replace("from_env: SH_PASSWORD", "file: key"))
    recorder.run("--append", *command)
    assert recorder.replay.run().output == "--password other\n"


@with_each_tracer
def test_what_is_left_in_a_persons_home_is_mounted_by_itself(as_person: Recorder, home: Path) -> None:
    script = """mkdir -p ~/.app ~/.config/app ~/.local/share/app; cd
        for file in log .app/log .config/app/log .local/share/app/log; do echo run >>$file; done
        echo >scratch; rm scratch"""
    as_person.run("--", "sh", "-ec", script)
    kept = ("log", ".app", ".config/app", ".local/share/app")
    assert as_person.mounts(home) == {".": "tmpfs", **dict.fromkeys(kept, "rw")}
    assert as_person.replay.run().output == ""
    assert [path.read_text() for path in home.rglob("log")] == ["run\nrun\n"] * 4
    as_person.assert_lints_clean()


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_replay_commits_nothing_to_a_journal_that_it_would_lose(as_person: Recorder, home: Path, mode: str) -> None:
    script = f"""import sqlite3
database = sqlite3.connect("{home}/app.db", isolation_level=None)
database.executescript("pragma journal_mode={mode}; create table if not exists runs(a); insert into runs values(1)")
print("committed")
database.close()"""
    as_person.run("--", "/usr/bin/python3", "-c", script)
    assert as_person.mounts(home) == {".": "hidden", "app.db": "rw"}
    assert f"no mount could keep one like {home}/app.db-" in as_person.file.read_text()
    replayed = as_person.replay.run()
    assert (replayed.status, replayed.stdout) == (1, "")


def test_a_home_behind_a_link_keeps_its_files_too(as_person: Recorder, work: Path, home: Path) -> None:
    (work / "link").symlink_to(home)
    as_person.run("--", "sh", "-ec", f"cd {work}/link; echo run >>log; echo >scratch; rm scratch")
    assert as_person.replay.run().output == ""
    assert (home / "log").read_text() == "run\nrun\n"


@with_each_tracer
def test_what_is_left_in_tmp_is_mounted_and_litter_is_not(recorder: Recorder, in_tmp: str) -> None:
    script = f"""mkdir -p {in_tmp}.d/deep; echo run >>{in_tmp}.d/deep/log; echo run >>{in_tmp}.log
        echo $$ >{in_tmp}.pid; mktemp -d {in_tmp}.XXXXXX >/dev/null; rm $(mktemp)"""
    recorder.run("--", "sh", "-ec", script)
    assert recorder.mounts("/tmp") == {Path(in_tmp + end).name: "rw" for end in (".d", ".log")}
    assert recorder.replay.run().output == ""
    assert Path(f"{in_tmp}.d/deep/log").read_text() == Path(f"{in_tmp}.log").read_text() == "run\nrun\n"
    recorder.assert_lints_clean()


@pytest.mark.parametrize(
    "script",
    [
        "echo data >~/new; mv ~/new ~/saved",
        "echo data >~/saved-$$; echo >~/scratch; rm ~/scratch",
        "echo data >{tmp}-$(date +%F-%N)",
        "file=$(mktemp {tmp}.XXXXXXXXXXXX); echo data >$file",
    ],
)
def test_the_replay_fails_where_no_safe_mount_can_keep_a_file(
    as_person: Recorder, home: Path, in_tmp: str, script: str
) -> None:
    recorded = as_person.run("--", "sh", "-ec", script.format(tmp=in_tmp))
    assert "warning: the replay can" in recorded.stderr
    assert "# Note: the replay can" in as_person.file.read_text()
    assert as_person.mounts(home).get(".") != "rw"
    assert as_person.replay.run().status not in (0, 125)
    as_person.assert_lints_clean()


@with_each_tracer
def test_only_a_data_folder_with_a_pid_or_lock_file_is_exclusive(
    recorder: Recorder, native: Runner, work: Path
) -> None:
    assert native.shell("mkdir pid lock plain only cargo; git init -q repository").status == 0
    script = """echo $$ >pid/app.pid; echo >pid/data; rm pid/app.pid
        flock lock/LOCK sh -c 'echo >lock/data'; echo >plain/data; echo $$ >only/app.pid
        seq 100 >cargo/Cargo.lock; echo >cargo/built
        cd repository; touch file; git add file; git -c user.name=a -c user.email=a@b commit -qm first"""
    recorder.run("--", "sh", "-ec", script)
    assert exclusive(recorder, work) == ["lock", "pid"]


# PostgreSQL wants an account that has a name, and is not root's.
@pytest.mark.parametrize(
    "identity", [Identity("nobody", 65534, 65534) if os.geteuid() == 0 else ORDINARY], ids=["named"]
)
def test_a_second_recorded_postgresql_does_not_start_on_the_same_folder(
    recorder: Recorder, native: Runner, work: Path, host_port: int
) -> None:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    assert native.run(programs / "initdb", "-N", "-A", "trust", "-U", "admin", "-D", "data").status == 0
    ask = native.with_prefix(programs / "psql", "-h", "127.0.0.1", "-p", host_port, "-U", "admin", "postgres", "-Atc")
    command = (programs / "postgres", "-D", work / "data", "-p", host_port, "-k", "/tmp")

    with recorder.start("--", *command) as server:
        wait_until(lambda: ask.run("create table kept as select 42").status == 0, "PostgreSQL serves")
        server.process.send_signal(signal.SIGINT)
        assert server.finish().status == 0
    assert exclusive(recorder, work) == ["data"]
    recorder.assert_lints_clean()

    with recorder.replay.start() as first:
        wait_until(lambda: ask.run("table kept").stdout == "42\n", "the replay serves")
        second = recorder.replay.run()
        assert (second.status, f"the sandbox of postgres, process {first.pid}," in second.stderr) == (125, True)
        first.process.send_signal(signal.SIGINT)
        assert first.finish().status == 0
