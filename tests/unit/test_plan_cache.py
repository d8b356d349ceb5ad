"""The cache of plans. A copy of the `liteshield` program looks for each entry, and after a miss Python goes on in
this process. Either way the launcher is replaced by a record of the plan that it was given.
"""

import errno
import hashlib
import os
import random
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from liteshield import launcher_exec
from liteshield.cache import entry, folder, installation
from liteshield.cli import main
from liteshield.compiler.bpf import binding
from liteshield.system import host_facts, kernel
from tests.support.installation import COMMAND
from tests.support.keyring import require_keyrings, stored_key

OFF_SWITCH = "LITESHIELD_NO_CACHE"
MISSED = 99


class Start(NamedTuple):
    plan: bytes | None
    hit: bool


class Executed(BaseException):
    pass


@pytest.fixture
def cache(tmp_path) -> Path:
    return tmp_path / "cache" / "liteshield"


@pytest.fixture(scope="module")
def command(tmp_path_factory) -> Path:
    scripts = tmp_path_factory.mktemp("scripts")
    for name, body in (("liteshield-python", f"exit {MISSED}"), ("launcher", "exec /bin/cat /dev/fd/$2")):
        (scripts / name).write_text(f"#!/bin/sh\n{body}\n")
        (scripts / name).chmod(0o755)
    return Path(shutil.copy(COMMAND, scripts))


@pytest.fixture
def run(save, cache, command, monkeypatch):
    require_keyrings()
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache.parent))
    monkeypatch.setattr(entry, "_SETTLING_NANOSECONDS", 0)
    monkeypatch.setattr(main, "_collect_rarely", lambda: None)
    monkeypatch.setattr(launcher_exec, "caller_environment", lambda: dict(os.environb))
    keep = entry.Miss.keep

    def execute(launcher, plan, environment):
        raise Executed(plan)

    monkeypatch.setattr(launcher_exec, "execute", execute)
    monkeypatch.setattr(entry.Miss, "keep", lambda miss, _, plan: keep(miss, str(command.with_name("launcher")), plan))

    def run(*arguments: str, cached: bool = True) -> Start:
        with monkeypatch.context() as patch:
            patch.setenv(OFF_SWITCH, "" if cached else "1")
            found = subprocess.run([command, "run", *arguments], stdout=subprocess.PIPE, check=False)
            if found.returncode != MISSED:
                found.check_returncode()
                return Start(found.stdout, True)
            patch.setattr(sys, "argv", ["liteshield-python", "--started-as", str(command), "run", *arguments])
            try:
                assert main.main() == 125
            except Executed as executed:
                return Start(executed.args[0], False)
        return Start(None, False)

    return run


def _in_each_child(patch, prepare) -> None:
    start = subprocess.run
    patch.setattr(subprocess, "run", lambda *words, **options: start(*words, **options, preexec_fn=prepare))


def _enter_user_namespace(gid: int) -> None:
    """It has keyrings of its own."""
    maps = {"setgroups": "deny", "uid_map": f"{os.geteuid()} {os.geteuid()} 1", "gid_map": f"{gid} {os.getegid()} 1"}
    kernel.make_namespace("user")
    for name, text in maps.items():
        Path("/proc/self", name).write_text(text)


def _change_group() -> None:
    if os.geteuid() == 0:
        os.setegid(12345)
    else:
        _enter_user_namespace(12345)


def _refuse_keyctl() -> None:
    program = binding().SyscallFilter(binding().ALLOW)
    program.add_rule(binding().ERRNO(errno.ENOSYS), "keyctl")
    program.load()


def _tag(key: bytes, name: str, content: bytes) -> bytes:
    return hashlib.blake2b(name.encode() + b"\0" + content, key=key, person=b"LSCACHE3tag", digest_size=32).digest()


def _sign_with_another_key(file: Path) -> None:
    content = file.read_bytes()[32:]
    file.write_bytes(_tag(bytes(32), file.name, content) + content)


FLAGS = (
    *(("-p", "p.yaml"), ("--policy", "base"), ("--engine", "userspace"), ("-w", "/tmp"), ("--workdir", "/é")),
    *(("-v", ".:/work:rw"), ("--volume", "p.yaml:/p"), ("--publish", "8080:80"), ("--allow", "example.com:443")),
    *(("--ceiling", "wide.yaml"), ("--timeout", "3s"), ("--report", "r.json"), ("--audit",)),
    *(("--memory", "64M"), ("--cpus", "1.5"), ("--pids", "9"), ("--user", "nobody"), ("--quiet",), ("-q",)),
    *(("--events", "{file}"), ("-e", "A={text}"), ("--env", "é={text}"), ("-e", "A"), ("-e", "PASSED"), ("-e", "NONE")),
)
TEXTS = ("", "x", "a=b", "/bin/sh", "dir/", "é\udcff", "two words\n", "null", "~", "?command")


@pytest.mark.parametrize("seed", range(25))
def test_a_hit_gives_the_plan_that_the_compiler_would(run, save, monkeypatch, seed):
    save("extends: [base]\ncommand: [own, word]\nenvironment: {A: old, Z: last}\nsecrets: {s: {from_env: S}}")
    save("extends: [p.yaml]\nfilesystem: [{path: /work, type: host, source: ., mode: rw}]", "wide.yaml")
    chance = random.Random(seed)
    # Each flag leads in its turn, so that none is left out by chance.
    flags = [FLAGS[seed % len(FLAGS)], *chance.sample(FLAGS, chance.randrange(6))]
    has_command = chance.random() < 0.8

    def arguments() -> list[str]:
        monkeypatch.setenv("PASSED", chance.choice(TEXTS))
        words = []
        for flag in flags:
            filled = [word.format(text=chance.choice(TEXTS), file="e" * chance.randint(1, 9)) for word in flag]
            words += ["=".join(filled)] if flag[0].startswith("--") and chance.random() < 0.5 else filled
        command = [chance.choice(TEXTS), *chance.choices((*TEXTS, "--", "-e"), k=chance.randrange(3))]
        return [*words, *["--"] * chance.randrange(2), *command * has_command]

    first, again = run(*arguments()), arguments()
    assert not first.hit
    assert run(*again) == Start(run(*again, cached=False).plan, first.plan is not None)


def _relink(name: str, target: str) -> None:
    os.unlink(name)
    os.symlink(target, name)


def _make_socket(name: str) -> None:
    os.unlink(name)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name)


def _rewrite(name: str, old: str, new: str) -> None:
    """Keeps the size and the times."""
    before = os.stat(name)
    Path(name).write_text(Path(name).read_text().replace(old, new))
    os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "policy": lambda patch: _rewrite("p.yaml", "one", "two"),
    "parent": lambda patch: _rewrite("a/parent.yaml", "one", "two"),
    "longer parent": lambda patch: _rewrite("a/parent.yaml", "one\n", "one\nworkdir: /tmp\n"),
    "missing parent": lambda patch: os.unlink("a/parent.yaml"),
    "ceiling": lambda patch: _rewrite("ceiling.yaml", "mode: rw", "mode: ro"),
    "link to a policy": lambda patch: _relink("current", "b"),
    "link that only the ceiling follows": lambda patch: _relink("data", "/var"),
    "kind of source": lambda patch: _make_socket("source"),
    "directory": lambda patch: patch.chdir("a"),
    "path of modules": lambda patch: patch.setenv("PYTHONPATH", "/elsewhere"),
    "home": lambda patch: patch.setenv("HOME", "/elsewhere"),
    "group": lambda patch: _in_each_child(patch, _change_group),
    "installation": lambda patch: Path("module.py").write_text("changed"),
    "key": lambda patch: _in_each_child(patch, lambda: _enter_user_namespace(os.getegid())),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_a_miss(run, save, monkeypatch, tmp_path, change):
    save("extends: [base, current/parent.yaml]\nenvironment: {A: one}")
    for name in "ab":
        save("hostname: one", f"{name}/parent.yaml")
    mounts = "{path: /data, type: host, source: a, mode: rw}, {path: /source, type: host, source: source}"
    save(f"extends: [base]\nfilesystem: [{mounts}]", "ceiling.yaml")
    os.symlink("a", "current")
    os.symlink("a", "data")
    for name in ("source", "module.py"):
        Path(name).touch()
    files = installation.installed_files()
    monkeypatch.setattr(installation, "installed_files", lambda: [*files, str(tmp_path / "module.py")])
    flags = "-p {0}/p.yaml --ceiling {0}/ceiling.yaml -v {0}/data:/data:rw -v {0}/source:/source true"
    arguments = [word.format(tmp_path) for word in flags.split()]
    assert [run(*arguments).hit for _ in range(2)] == [False, True]
    CHANGES[change](monkeypatch)
    assert run(*arguments) == run(*arguments, cached=False)


def test_the_order_of_the_environment_does_not_matter(run, monkeypatch):
    for names in (("PYTHONA", "PYTHONB"), ("PYTHONB", "PYTHONA")):
        with monkeypatch.context() as patch:
            for name in names:
                patch.setenv(name, "1")
            start = run("true")
    assert start[1]


def test_the_compiler_asks_about_files_only_through_host_facts(run, save, monkeypatch, tmp_path):
    mounts = "{path: /a, type: host, source: a/../b}, {path: /a/c, type: host, source: c, optional: true}"
    save(f"extends: [base]\nfilesystem: [{mounts}]\nsecrets: {{s: {{file: s}}}}")
    arguments = "-p", "p.yaml", "--ceiling", "p.yaml", "-v", "b:/a", "true"
    askers = set()

    def watched(function):
        def call(*given, **options):
            frame = sys._getframe(1)
            while not frame.f_globals["__name__"].startswith(("liteshield", "ruamel", "gettext", __name__)):
                frame = frame.f_back
            askers.add(frame.f_globals["__name__"])
            return function(*given, **options)

        return call

    assert run(*arguments, cached=False).plan
    with monkeypatch.context() as patch:
        patch.setattr(entry.Miss, "keep", lambda *_: None)
        for name in ("stat", "lstat", "readlink", "access", "listdir", "scandir", "getcwd"):
            patch.setattr(os, name, watched(getattr(os, name)))
        assert run(*arguments, cached=False).plan
    # These look only at the installation.
    assert askers - {"liteshield.resources", "ruamel.yaml.main", "gettext"} == {host_facts.__name__}


def test_the_installation_includes_the_compiler_its_data_and_its_libraries(run):
    run("true")
    listed = "\n".join(installation.installed_files())
    for part in ("planner.py", "syscalls.json", "base.yaml", "launcher", "/pydantic/", "/ruamel/", "libseccomp"):
        assert part in listed
    assert "host_engine.json" in listed
    assert "plan_records.json" in listed


@pytest.mark.parametrize("flags", ["-pbase", "--host-user {uid}:0", "-w /a -w=/b", "--nonsense", "-e =x", "-w here"])
def test_other_spellings_and_errors_are_not_kept(run, cache, flags):
    assert not any(run(*flags.format(uid=os.geteuid()).split(), "true").hit for _ in range(2))
    assert not cache.exists()


def test_a_policy_from_a_pipe_is_not_kept(run, cache):
    reader, writer = os.pipe()
    os.write(writer, b"{version: 1, extends: [base]}")
    os.close(writer)
    assert run("-p", f"/dev/fd/{reader}", "true").plan
    os.close(reader)
    assert not cache.exists()


def test_an_entry_is_private_and_holds_no_arguments_or_values(run, save, cache, monkeypatch):
    monkeypatch.setenv("PASSED", "hunter2")
    save("extends: [base]\nenvironment: {OWN: from-the-policy}\nsecrets: {s: {from_env: PASSED}}")
    assert run("-p", "p.yaml", "-e", "A=hunter2", "-e", "PASSED", "hunter2", "hunter2").plan
    (file,) = cache.iterdir()
    assert (cache.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    assert b"hunter2" not in file.read_bytes()
    assert b"from-the-policy" not in file.read_bytes()


PRIVATE = r"""
extends: [base]
command: [sh, -c, "echo \"hunter2\"\thunter2\\", 'hunter2''s', "", {secret: s, template: "hunter2{}hunter2"}]
secrets: {s: {from_env: S}}
environment:
  PLAIN: hunter2 é
  EMPTY: ""
  FOLDED: >
    hunter2
    hunter2
filesystem:
  - {path: /quoted, type: view, content: "hunter2\nhunter2\/\n"}
  - path: /block
    type: view
    content: |
      hunter2:

        - hunter2
"""
PLUGIN = "  - {path: /plugin, type: plugin, program: /bin/true, arguments: [--password, hunter2]}\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("engine", "more"), [("userspace", PLUGIN), ("host", ""), ("kvm", "")], ids=["userspace", "host", "kvm"]
)
def test_a_policys_private_text_is_read_from_its_file_and_never_stored(run, save, cache, engine, more, ending):
    text = f"version: 1{PRIVATE}{more}".replace("\n", ending).encode()
    save(text)
    first, second = (run("-p", "p.yaml", "--engine", engine) for _ in range(2))
    assert b"hunter2" in first.plan
    assert second == Start(first.plan, True)
    (file,) = cache.iterdir()
    assert b"hunter" not in file.read_bytes()
    # With a plain hash of the file, a guest could test guesses.
    assert hashlib.blake2b(text).digest()[:16] not in file.read_bytes()


@pytest.mark.parametrize(("value", "encoding"), [("hunter2", "utf-16"), (r'"hunter\x32"', "utf-8")])
def test_private_text_that_its_file_does_not_spell_out_is_not_kept(run, save, cache, value, encoding):
    save(f"version: 1\nextends: [base]\nenvironment: {{A: {value}}}".encode(encoding))
    assert b"A=hunter2" in run("-p", "p.yaml", "true").plan
    assert not cache.exists()


DAMAGE = {
    "swapped": lambda file, other: file.write_bytes(other),
    "flipped": lambda file, other: file.write_bytes(file.read_bytes()[:-1] + bytes([file.read_bytes()[-1] ^ 1])),
    "cut": lambda file, other: os.truncate(file, 20),
    "other key": lambda file, other: _sign_with_another_key(file),
    "fifo": lambda file, other: (file.unlink(), os.mkfifo(file)),
    "link": lambda file, other: _relink(file, os.path.abspath("kept")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_an_entry_that_was_tampered_with_is_replaced(run, cache, damage):
    run("--audit", "true")
    (file,) = cache.iterdir()
    other = file.read_bytes()
    file.unlink()
    plan = run("true").plan
    Path("kept").write_text("kept")
    DAMAGE[damage](*cache.iterdir(), other)
    assert [run("true"), run("true")] == [Start(plan, False), Start(plan, True)]
    assert Path("kept").read_text() == "kept"


@pytest.mark.parametrize("fault", ["file", "link", "shared", "no keyring"])
def test_an_unusable_cache_is_silently_none(run, cache, tmp_path, monkeypatch, capfd, fault):
    cache.parent.mkdir()
    if fault == "file":
        cache.touch()
    elif fault == "link":
        (tmp_path / "private").mkdir(0o700)
        cache.symlink_to(tmp_path / "private")
    elif fault == "shared":
        cache.mkdir()
        cache.chmod(0o777)
    else:
        _in_each_child(monkeypatch, _refuse_keyctl)
    assert [run("true"), run("true")] == [run("true", cached=False)] * 2
    assert not list(tmp_path.rglob("*.lsplan"))
    assert capfd.readouterr() == ("", "")


def test_an_entry_of_any_length_carries_the_tag_that_hashlib_computes(run, cache):
    for length in range(1, 129):
        run("-w", "/" + "d" * length, "true")
    entries = {file.name: file.read_bytes() for file in cache.iterdir()}
    assert len({len(content) % 128 for content in entries.values()}) == 128
    for name, content in entries.items():
        assert content[:32] == _tag(stored_key(), name, content[32:])


def test_the_cache_is_bounded_and_removes_only_its_own_files(run, save, cache):
    paths = (f"/{number}/{'/'.join(['d' * 250] * 15)}" for number in range(300))
    save(f"extends: [base]\nfilesystem: [{', '.join(f'{{path: {path}, type: tmpfs}}' for path in paths)}]")
    assert len(run("-p", "p.yaml", "true").plan) > 1 << 20
    assert not cache.exists()
    cache.mkdir(0o700, parents=True)
    (cache / "notes").touch()
    for number in range(folder.MAX_ENTRIES + 5):
        folder.write_entry(str(cache), f"{number}.lsplan", b"entry")
    assert len(list(cache.glob("*.lsplan"))) == folder.MAX_ENTRIES
    assert (cache / "notes").exists()
