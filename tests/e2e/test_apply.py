"""What `changes apply` keeps, what it never grants, and how it recovers."""

import json
import os
import random
import shutil
import stat
from pathlib import Path

import pytest

from tests.support.identity import ROOT, as_both_users, needs_root
from tests.support.runner import Runner
from tests.support.snapshots import snapshot

as_root = pytest.mark.parametrize("identity", [pytest.param(ROOT, id="root", marks=needs_root)])
on_disk_and_in_memory = pytest.mark.parametrize("size", ["", "4M"], ids=["disk", "memory"])


def edit(cli: Runner, script: str, size: str = "", **keys: object) -> str:
    mount = {"path": "/work", "type": "overlay", "source": "src"} | ({"size": size} if size else {})
    policy = {"version": 1, "extends": ["base"], "workdir": "/work", "filesystem": [mount], **keys}
    (cli.directory / "policy.yaml").write_text(json.dumps(policy))
    return cli.run("run", "-p", "policy.yaml", "--changes", "out", "--", "sh", "-ec", script).output


def prepare(native: Runner, script: str) -> None:
    assert native.shell(f"set -e; mkdir -p src; cd src; {script}").output == ""


def both_ways(cli: Runner, native: Runner, script: str, size: str = "", **keys: object) -> None:
    """Natively in `direct`, and in an overlay."""
    assert native.shell(f"set -e; cp -a src direct; cd direct; {script}").output == ""
    edit(cli, script, size, **keys)


def apply(cli: Runner) -> str:
    result = cli.run("changes", "apply", "out")
    assert result.output == ""
    return result.stderr.replace(f"{cli.directory}/", "")


def protections(native: Runner, folder: str) -> str:
    return native.shell(f"cd {folder} && find . | sort | xargs getfacl -n").output


def acl_of(native: Runner, path: str) -> str:
    return " ".join(native.run("getfacl", "-cnE", f"src/{path}").output.split())


@as_both_users
def test_acls_come_out_as_the_same_edits_leave_them_natively(cli: Runner, native: Runner) -> None:
    prepare(
        native,
        """echo a >named; chmod 600 named; cp -p named swapped; setfacl -m u:4243:rw named swapped
        echo a >denied; setfacl -m u:4243:- denied; echo a >plain; chmod 640 plain; cp -p plain moved
        mkdir -m 750 private shared; mkdir -m 700 folder; setfacl -m u:4243:rwx folder
        setfacl -d -m u:4244:rx,g::-,o::- shared; setfacl -d -m u:4245:rx,o::- .""",
    )
    script = """echo b >>named; echo b >>denied; echo b >>plain; sed -i s/a/b/ swapped; chmod 750 folder; echo n >new
        echo n >private/new; mkdir -p shared/a/b private/a; echo n >shared/a/b/new; mv moved shared"""
    both_ways(cli, native, script)
    assert apply(cli).splitlines()[1:] == []
    assert protections(native, "src") == protections(native, "direct")
    assert "applied 0 changes" in apply(cli)


@on_disk_and_in_memory
@as_root
def test_an_acl_that_the_run_set_or_moved_gives_nobody_anything(cli: Runner, native: Runner, size: str) -> None:
    prepare(native, "touch old secret; chmod 600 old secret; mkdir -m 700 folder; setfacl -m u:0:rw secret")
    script = """mv secret renamed; touch new; chmod 600 new; setfacl -m u:0:rwx old new folder
        setfacl -d -m o::rwx folder; touch denied; setfacl -m g:0:- denied"""
    edit(cli, script, size, engine="host")
    assert "did not carry over the changed ACL of src/" in apply(cli)
    for name in ("renamed", "new", "old", "denied"):
        assert acl_of(native, name) == f"user::rw- group::{'r--' if name == 'denied' else '---'} other::---"
    assert acl_of(native, "folder") == "user::rwx group::--- other::---"


def test_a_copy_does_not_turn_the_mask_into_the_groups_rights(cli: Runner, native: Runner) -> None:
    prepare(native, "(umask 077; mkdir old; touch old/same old/edited file); setfacl -R -m u:4243:rwX old file")
    edit(cli, "mv old new; echo more >>new/edited; cp -p file copy; touch plain")
    assert "did not carry over the changed ACL" in apply(cli)
    modes = native.shell("cd src; stat -c %a new new/same new/edited copy plain").output.split()
    assert modes == ["700", "600", "600", "600", "644"]


def test_emptying_the_mask_lets_nobody_past_the_acl(cli: Runner, native: Runner) -> None:
    prepare(native, "touch file; mkdir folder; setfacl -m u:4243:- file folder")
    edit(cli, "chmod g= file folder")
    apply(cli)
    assert native.shell("stat -c %a src/file src/folder").output == "600\n700\n"


@needs_root
def test_a_group_that_cannot_be_kept_passes_its_rights_to_nobody(cli: Runner, native: Runner, work: Path) -> None:
    prepare(native, "touch group all-but listed; chmod 640 group listed; chmod 604 all-but; setfacl -m u:4243:r listed")
    for path in (work / "src").iterdir():
        os.chown(path, -1, 4242)
    edit(cli, "for name in *; do echo new >new; chmod --reference=$name new; mv new $name; done")
    assert "did not carry over the owner or group of src/all-but and 2 more" in apply(cli)
    assert acl_of(native, "group") == acl_of(native, "all-but") == "user::rw- group::--- other::---"
    assert acl_of(native, "listed") == "user::rw- user:4243:r-- group::--- mask::r-- other::---"
    assert "applied 0 changes" in apply(cli)


@as_root
def test_what_is_new_has_the_folders_group_only_with_rights_meant_for_it(cli: Runner, native: Runner) -> None:
    prepare(native, "mkdir plain team; mkdir -m 1777 drop; chgrp 4242 plain team; chmod g+s team")
    edit(cli, "umask 027; touch plain/new team/new; mkdir team/inner; chmod -t drop")
    apply(cli)
    seen = native.shell("cd src; stat -c '%a %g' plain/new team/new team/inner drop").output
    assert seen.splitlines() == ["600 4242", "640 4242", "2750 4242", "1777 0"]


@as_root
def test_labels_stay_and_privileges_never_reach_new_content(cli: Runner, native: Runner, work: Path) -> None:
    prepare(native, "echo a >capable; echo a >labelled; echo a >set-id; chmod 4755 set-id; setcap cap_chown=p capable")
    os.setxattr(work / "src/labelled", "security.label", b"secret")
    edit(cli, "for name in capable labelled; do echo b >new; mv new $name; done; ln set-id twin")
    assert "did not carry over the capabilities or security attributes of src/capable" in apply(cli)
    assert os.listxattr(work / "src/capable") == []
    assert os.getxattr(work / "src/labelled", "security.label") == b"secret"
    assert [stat.S_IMODE((work / "src" / name).stat().st_mode) for name in ("set-id", "twin")] == [0o4755, 0o755]


@needs_root
def test_a_label_that_cannot_be_kept_stops_it(cli: Runner, native: Runner, work: Path) -> None:
    prepare(native, "echo a >labelled")
    os.setxattr(work / "src/labelled", "security.label", b"secret")
    edit(cli, "echo b >new; mv new labelled")
    before = snapshot(work / "src")
    assert "its attribute security.label cannot be kept" in cli.run("changes", "apply", "out").stderr
    assert snapshot(work / "src") == before


@on_disk_and_in_memory
def test_make_rebuilds_what_it_would_have_natively(cli: Runner, native: Runner, size: str) -> None:
    names = "built edited touched opened backdated folder"
    prepare(
        native,
        f"""printf 'all: $(addsuffix .out,{names})\\n%%.out: %%.src\\n\\t@echo $@; touch $@\\n' >Makefile
        mkdir folder.src; for name in {names}; do touch -d @1000 $name.src; touch -d @2000 $name.out; done""",
    )
    script = """echo b >built.src; make built.out >/dev/null; echo b >edited.src; touch touched.src; : >>opened.src
        echo b >backdated.src; touch -d @1500 backdated.src; touch folder.src/new"""
    both_ways(cli, native, script, size)
    listed = cli.run("changes", "list", "out")
    assert "touched.src" not in listed.output
    assert "apply also sets the time of /work/built.out and 1 more" in listed.stderr
    apply(cli)
    expected = "edited.out\ntouched.out\nfolder.out\n"
    assert native.run("make", "-sC", "src").output == native.run("make", "-sC", "direct").output == expected


def test_what_the_host_built_in_the_meantime_is_named(cli: Runner, native: Runner) -> None:
    prepare(native, "echo a >main.c")
    edit(cli, "echo b >main.c")
    prepare(native, "touch main.o")
    assert "would take it for up to date: src/main.o" in apply(cli)


@on_disk_and_in_memory
def test_attributes_links_and_holes_are_kept(cli: Runner, native: Runner, work: Path, size: str) -> None:
    prepare(
        native,
        """mkdir folder; for name in edited changed removed linked first; do echo a >$name; done; cp first same
        setfattr -n user.old -v 1 edited changed removed folder; setfattr -n user.stays -v 1 folder .""",
    )
    script = """echo b >>edited; setfattr -n user.old -v 2 changed; setfattr -x user.old removed folder; mkdir made
        echo n >new; setfattr -n user.new -v 3 new made folder .; ln new made/twin; ln linked a-link; ln edited also
        ln -f first same; truncate -s 1T sparse; echo end >>sparse; touch "$(printf 'not\\377utf8')" """
    both_ways(cli, native, script, size)
    linked = (work / "src/linked").stat().st_ino
    assert "did not carry" not in apply(cli)
    describe = "find . | sort | xargs getfattr -d; find . -type f -printf '%p %n %s\\n' | sort"
    assert native.shell(f"cd src; {describe}").output == native.shell(f"cd direct; {describe}").output
    assert (work / "src/a-link").stat().st_ino == linked
    assert (work / "src/sparse").stat().st_blocks < 100
    assert "applied 0 changes" in apply(cli)


@on_disk_and_in_memory
def test_a_narrower_mode_of_the_source_itself_is_said(cli: Runner, native: Runner, size: str) -> None:
    prepare(native, "true")
    edit(cli, "chmod 750 .", size)
    assert apply(cli).splitlines()[1:] == ["liteshield: did not carry over the mode of src/"]


@on_disk_and_in_memory
def test_random_edits_leave_the_source_as_the_sandbox_saw_it(cli: Runner, native: Runner, size: str) -> None:
    chance = random.Random(size)
    steps = ["echo {n} >>{0}", "mkdir -p {0}", "mkdir -p {0}", "rm -rf {0}", "rm -rf {0}; mkdir {0}", "chmod {m} {0}"]
    steps += ["rm -rf {0}; echo {n} >{0}", "rm -rf {0}; ln -s /nowhere/{n} {0}", "mv -fT {0} {1}", "touch -h {0}"]
    steps += ["touch -hd @{n}000 {0}", "setfattr -n user.a -v {n} {0}", "setfattr -x user.a {0}"]

    def script(choices: list[str]) -> str:
        def step(tree: int) -> str:
            paths = ["/".join([str(tree), *chance.choices("ab", k=chance.randint(1, 3))]) for _ in range(2)]
            return chance.choice(choices).format(*paths, n=chance.randrange(3), m=chance.choice([700, 755, 555]))

        return "; ".join(f"mkdir -p {tree}/a/a; " + "; ".join(step(tree) for _ in range(10)) for tree in range(20))

    show = """export LANG=C; find . -printf '%p %M %T@ %l\\n' | sort; find . -type f -printf '%p %n\\n' | sort
        grep -r . . | sort; find . ! -type l | sort | xargs getfattr -d"""
    prepare(native, f"set +e; {script(steps)}; true")
    seen = edit(cli, f"set +e; {script([*steps, *['test -f {0} && ln -fT {0} {1}'] * 3])}; {show}", size)
    assert native.shell(f"cd src; {show}").output != seen
    apply(cli)
    assert native.shell(f"cd src; {show}").output == seen


def test_a_link_that_cannot_be_kept_is_said(cli: Runner, native: Runner, work: Path) -> None:
    prepare(native, "echo a >open; echo a >shut; setfacl -m u:4243:- shut; echo a >shared; ln shared ../outside")
    edit(cli, "echo b >>open; ln -f open shut; echo b >>shared")
    assert "did not carry over the hard links of src/shared and 1 more" in apply(cli)
    assert "user:4243:---" in acl_of(native, "shut")
    assert (work / "outside").read_text() == "a\n"


TREE = """mkdir -p gone/in to-file read-only; touch gone/in/x to-file/y to-folder touched read-only/old; echo a >edited
    echo a >z-last; ln -s edited link; chmod 555 read-only gone/in; setfattr -n user.old -v 1 edited"""
EDITS = """chmod u+w read-only gone/in; rm -r gone to-file to-folder read-only/old; echo f >to-file; mkdir to-folder
    mkdir -p new/in; echo n >new/in/x; ln new/in/x twin; ln touched also; echo n >read-only/new; echo b >>edited
    echo b >>z-last; ln -sf new link; touch touched; setfattr -n user.new -v 1 read-only
    chmod 500 read-only new/in"""


@pytest.fixture
def interrupt(cli: Runner, native: Runner, copied_command: Path, work: Path) -> Runner:
    prepare(native, TREE)
    both_ways(cli, native, EDITS)
    program = shutil.copy(Path(__file__).with_name("programs") / "interrupted_apply.py", work)
    return native.with_prefix("/usr/bin/python3", program).with_environment(PYTHONPATH=str(copied_command.parent))


@pytest.mark.parametrize(
    ("failing", "phases"),
    [((), {"staging", "swapping", "finishing"}), (("src/z-last",), {"staging", "swapping", "undoing"})],
    ids=["forwards", "backwards"],
)
def test_a_kill_at_any_step_is_made_good(interrupt: Runner, failing: tuple[str], phases: set[str], work: Path) -> None:
    *killed, whole = map(json.loads, interrupt.run("every", *failing, timeout=600).output.splitlines())
    assert snapshot(work / "src") == snapshot(work / "direct")
    assert {name for each in killed for name in each["phase"]} == {f"journal.{phase}" for phase in phases}
    for step, each in enumerate(killed):
        assert each["tree"] == whole["tree"], step
        assert each["out"] == ["0", "changes.json"], step
        assert len(each["said"]) == len(each["phase"]), step


def test_a_folder_is_closed_before_its_new_files_are_staged(interrupt: Runner, work: Path) -> None:
    assert interrupt.run("until", "src/read-only/.liteshield-apply-*").output == ""
    assert stat.S_IMODE((work / "src/read-only").stat().st_mode) == 0o700


@pytest.mark.parametrize("entry", ["[]", '[1, [["new", "spare", null, true]], {}, {}, {}]'])
def test_a_damaged_journal_changes_nothing(entry: str, cli: Runner, interrupt: Runner, work: Path) -> None:
    assert interrupt.run("until", "src/new").output == ""
    (work / "out/journal.swapping").write_text(f'{{"version": 1, "work": [{entry}]}}')
    before = snapshot(work / "src")
    assert "the record of an interrupted apply, is damaged" in cli.run("changes", "apply", "out").stderr
    assert snapshot(work / "src") == before


def test_list_and_diff_tell_of_an_interrupted_apply(cli: Runner, interrupt: Runner, work: Path) -> None:
    assert interrupt.run("until", "src/new").output == ""
    for command in ("list", "diff"):
        assert "an apply was interrupted" in cli.run("changes", command, "out").stderr
    assert "finished an apply that was interrupted" in apply(cli)
    assert snapshot(work / "src") == snapshot(work / "direct")
    assert cli.run("changes", "list", "out").stderr.count("interrupted") == 0


@pytest.mark.slow
def test_other_paths_are_applied_after_an_interrupted_apply(cli: Runner, interrupt: Runner, work: Path) -> None:
    assert interrupt.run("until", "src/new").output == ""
    said = cli.run("changes", "apply", "out", "edited").stderr
    assert "finished an apply that was interrupted\nliteshield: applied 0 changes" in said
    assert snapshot(work / "src") == snapshot(work / "direct")


@pytest.mark.parametrize("name", ["edited", "new/mine"])
def test_work_on_what_was_already_applied_is_kept(
    cli: Runner, native: Runner, interrupt: Runner, work: Path, name: str
) -> None:
    assert interrupt.run("until", "src/new").output == ""
    assert native.shell(f"echo mine >>src/{name}; echo mine >>direct/{name}").output == ""
    apply(cli)
    assert snapshot(work / "src") == snapshot(work / "direct")


def test_work_on_what_was_still_to_come_is_a_conflict(
    cli: Runner, native: Runner, interrupt: Runner, work: Path
) -> None:
    before = snapshot(work / "src")
    assert interrupt.run("until", "src/new").output == ""
    prepare(native, "echo mine >z-last")
    result = cli.run("changes", "apply", "out")
    assert "undid an apply that was interrupted" in result.stderr
    assert result.stderr.count("conflict:") == result.stderr.count("z-last was changed") == 1
    assert snapshot(work / "src") == before | {"z-last": ("-rw-r--r--", b"mine\n")}


def test_work_on_both_sides_loses_nothing(cli: Runner, native: Runner, interrupt: Runner, work: Path) -> None:
    assert interrupt.run("until", "src/new").output == ""
    prepare(native, "for name in edited new/mine z-last; do echo mine >$name; done")
    result = cli.run("changes", "apply", "out")
    (kept,) = (work / "src").glob(".liteshield-apply-*")
    assert (result.status, kept.read_text()) == (1, "a\n")
    assert f"what they held before is in {kept}" in result.stderr
    assert {(work / "src" / name).read_text() for name in ("edited", "new/mine", "z-last")} == {"mine\n"}


def test_spare_files_that_were_cleaned_away_are_made_again(
    cli: Runner, native: Runner, interrupt: Runner, work: Path
) -> None:
    assert interrupt.run("until", "src/new").output == ""
    prepare(native, "find . -name '.liteshield-apply-*' -prune -exec sh -c 'chmod -fR u+w $0; rm -r $0' {} \\;")
    apply(cli)
    assert snapshot(work / "src") == snapshot(work / "direct")


def test_a_workload_can_forge_neither_a_journal_nor_a_spare_name(cli: Runner, native: Runner, work: Path) -> None:
    prepare(native, "true")
    edit(cli, "echo '{}' >journal.swapping; mkdir .liteshield-apply-0; touch .liteshield-apply-0/1.old")
    assert apply(cli) == "liteshield: applied 1 change to src\nliteshield: skipped 2 changes to .liteshield-apply-*\n"
    assert os.listdir(work / "src") == ["journal.swapping"]


def test_each_phase_is_on_the_disk_before_the_next_begins(cli: Runner, native: Runner, work: Path) -> None:
    prepare(native, "echo a >file")
    edit(cli, "echo b >file")
    traced = Runner(cli.identity, work, cli.environment, ("strace", "-fotrace", "-e/sync|rename|unlink", *cli.prefix))
    apply(traced)
    lines = (work / "trace").read_text().splitlines()
    calls = [line.split(maxsplit=1)[1] for line in lines if "(" in line and ".pyc" not in line]
    assert [call.partition("(")[0] + "".join(call.split('"')[-2:-1]).partition("-")[0] for call in calls] == [
        *["fsync", "renameatjournal.staging", "fsync"] * 2,
        *["syncfs", "renameatjournal.swapping", "fsync", "renameat2file"],
        *["syncfs", "renameatjournal.finishing", "fsync", "unlinkat.liteshield"],
        *["syncfs", "unlinkatjournal.finishing", "fsync"],
    ]


@as_root
def test_a_moved_file_passes_its_groups_rights_to_no_other_group(cli: Runner, native: Runner) -> None:
    prepare(native, "touch moved kept; chgrp 4242 moved kept; chmod 640 moved; chmod 600 kept")
    edit(cli, "mv moved renamed; chmod 640 kept")
    apply(cli)
    assert native.shell("cd src; stat -c '%a %g' renamed kept").output.splitlines() == ["600 0", "640 4242"]


@pytest.mark.parametrize("value", [b"", b"../outside", b"\xff" * 12, b"\2\0\0\0" + b"\xff" * 24], ids=len)
def test_damaged_marks_widen_nothing(cli: Runner, native: Runner, work: Path, value: bytes) -> None:
    prepare(native, "echo a >old; chmod 640 old")
    edit(cli, "echo b >new; chmod 644 new old")
    for name in ("new", "old"):
        for mark in ("source", "status", "acl", "default-acl"):
            os.setxattr(work / "out/0/upper" / name, f"user.overlay.liteshield.{mark}", value)
    apply(cli)
    assert native.shell("stat -c %a src/new src/old").output == "600\n640\n"
