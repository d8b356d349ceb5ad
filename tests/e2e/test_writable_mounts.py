"""What a workload leaves in a writable mount does not decide what the next run is given."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.runner import Result, Runner

WORK = ("-v", "project:/w:rw")
SWAP = "mv /w/data /w/old && ln -s ../private /w/data"


@pytest.fixture(autouse=True)
def folders(native: Runner) -> None:
    native.shell("mkdir -p project/data private/inner; echo public >project/data/page; echo private >private/page")


def assert_refused(result: Result, work: Path) -> None:
    assert (result.status, result.stdout) == (125, "")
    assert "is a link in a folder that the workload can write" in result.stderr
    assert sorted(path.name for path in (work / "private").iterdir()) == ["inner", "page"]
    assert (work / "private/page").read_text() == "private\n"


def save(work: Path, name: str = "policy.yaml", *mounts: dict, **keys: object) -> None:
    own = {"path": "/w", "type": "host", "source": str(work / "project"), "mode": "rw"}
    (work / name).write_text(json.dumps({"version": 1, "extends": ["base"], "filesystem": [own, *mounts], **keys}))


@pytest.mark.parametrize("engine", ["userspace", "host"])
def test_a_link_in_the_place_of_a_source_is_refused_by_a_cached_plan_too(cli: Runner, work: Path, engine: str) -> None:
    cached = cli.with_environment(XDG_CACHE_HOME=str(work / "cache"))
    run = cached.with_prefix("run", "--engine", engine, *WORK, "-v", "project/data:/data", "sh", "-c")
    assert run.run(f"cat /data/page; {SWAP}").output == "public\n"
    assert_refused(run.run("cat /data/page"), work)
    assert_refused(run.with_environment(LITESHIELD_NO_CACHE="1").run("cat /data/page"), work)


def test_a_bundle_refuses_it_for_a_secret_and_for_its_report(cli: Runner, native: Runner, work: Path) -> None:
    save(work, secrets={"page": {"file": "project/data/page"}})
    assert cli.run("compile", "policy.yaml", "-o", "secret").status == 0
    save(work)
    assert cli.run("compile", "policy.yaml", "-o", "report", "--report", "project/data/report").status == 0
    assert native.run("report/run", "true").status == 0
    assert native.run("secret/run", "sh", "-c", f"cat /run/secrets/page; {SWAP}").output == "public\n"
    assert_refused(native.run("secret/run", "cat", "/run/secrets/page"), work)
    assert_refused(native.run("report/run", "true"), work)


@pytest.mark.parametrize(
    "flags",
    [
        "--events project/data/events",
        "--events project/link",
        "--report project/data/report",
        "--report project/data/report --changes project/data/changes -v /usr/include:/o:overlay",
        "-v project/data:/data:overlay",
        "-v project/data/inner/../page:/page",
        "-v indirect:/data",
        "-p image.yaml",
    ],
)
def test_every_path_of_a_run_is_held_to_it(cli: Runner, native: Runner, work: Path, flags: str) -> None:
    native.shell("rm -r project/data; ln -s ../private project/data; ln -s ../private/page project/link")
    native.shell("ln -s project/data indirect")
    save(work, "image.yaml", {"path": "/image", "type": "image", "source": "project/data"})
    assert_refused(cli.run("run", *WORK, *flags.split(), "true"), work)


def test_links_that_no_writable_mount_holds_are_followed(cli: Runner, native: Runner, work: Path) -> None:
    native.shell("ln -s project/data fair; ln -s project linked; ln -s ../private project/inside")
    flags = ("-v", "linked:/w:rw", "-v", "fair:/data", "--events", "fair/events", "--report", "linked/report")
    assert cli.run("run", *flags, "sh", "-c", "cat /data/page; ! touch /data/new").output == "public\n"
    assert "/data/new" in (work / "project/data/events").read_text()
    assert json.loads((work / "project/report").read_text())["exit"] == 0
    for mode in ("ro", "overlay"):
        flags = ("-v", f"project:/w:{mode}", "-v", "project/inside:/data")
        assert cli.run("run", *flags, "cat", "/data/page").output == "private\n"
    command = shlex.join(map(str, (*cli.prefix, "run", *WORK, "--events", "/dev/stdout", "touch", "/usr/new")))
    assert '"/usr/new"' in native.with_environment(**cli.environment).shell(f"{command} | cat").output


@pytest.mark.parametrize("engine", ["userspace", "host"])
def test_a_workload_cannot_edit_its_policy_unless_the_file_is_mounted_writable(
    cli: Runner, native: Runner, work: Path, engine: str
) -> None:
    native.shell("mkdir project/rules; echo 'version: 1' | tee project/rules/parent.yaml >project/policy.yaml")
    save(work, "project/policy.yaml", extends=["base", "rules/parent.yaml"], engine=engine, workdir="/w")
    attempts = ("echo >>policy.yaml", "rm policy.yaml", "mv new policy.yaml", "echo >rules/parent.yaml", "mv rules old")
    script = "touch new; cat rules/parent.yaml; " + "; ".join(f"({each}) && echo '{each}'" for each in attempts)
    assert cli.run("run", "-p", "project/policy.yaml", "sh", "-c", script).stdout == "version: 1\n"
    granted = ("-v", "project/policy.yaml:/w/policy.yaml:rw")
    assert cli.run("run", "-p", "project/policy.yaml", *granted, "sh", "-c", attempts[0]).status == 0


@pytest.mark.parametrize("command", ["rm policy.yaml", "mv policy.yaml old", "sed -i s/a/b/ policy.yaml"])
def test_a_refusal_to_replace_the_policy_says_why(cli: Runner, work: Path, command: str) -> None:
    save(work, "project/policy.yaml", workdir="/w")
    messages = cli.run("run", "-p", "project/policy.yaml", *command.split()).stderr
    assert '"/w/policy.yaml"' in messages
    assert "cannot be removed or replaced (the policy's own file)" in messages
