"""Commands find the composition that they are about, and no other."""

import json
import os
import shutil
from pathlib import Path

from tests.support.compositions import idle
from tests.support.identity import ROOT, Identity, needs_root
from tests.support.runner import Runner, wait_until


def test_two_folders_with_one_name_do_not_act_on_each_other(cli: Runner, native: Runner, work: Path) -> None:
    native.shell("mkdir -p one/app two/app; ln -s one linked")
    for parent in ("one", "two"):
        (work / parent / "app/liteshield.yaml").write_text(json.dumps({"version": 1, "workloads": {parent: idle()}}))
    compose = cli.with_environment(XDG_RUNTIME_DIR=str(work)).with_prefix("compose")
    one, two, linked = (compose.with_prefix("-f", f"{each}/app/liteshield.yaml") for each in ("one", "two", "linked"))
    try:
        assert one.run("up", "-d").status == 0
        for command in ("down", "reload"):
            assert f"the composition in {work}/one/app is up under the name app" in two.run(command).stderr
        assert "one: stopped" in linked.run("down").stderr
        assert two.run("up", "-d").status == 0
    finally:
        assert compose.run("-n", "app", "down").status == 0


@needs_root
def test_a_composition_is_found_after_the_session_that_started_it(cli: Runner, identity: Identity, work: Path) -> None:
    (work / "liteshield.yaml").write_text(json.dumps({"version": 1, "workloads": {"only": idle()}}))
    name, runtime = f"session-{os.getpid()}", f"/run/user/{identity.uid}"
    # Each command gets a new, empty runtime directory, as after a logout.
    log_in = f'mount -t tmpfs none /run && install -d -o {identity.uid} {runtime} && exec "$@"'
    become = ("setpriv", "--reuid", identity.uid, "--regid", identity.gid, "--clear-groups")
    prefix = ("unshare", "--mount", "sh", "-c", log_in, "sh", *become, *cli.prefix, "compose", "-n", name)
    compose = Runner(ROOT, work, {**cli.environment, "XDG_RUNTIME_DIR": runtime}, prefix)
    with compose.start("up") as up:
        try:
            wait_until(lambda: compose.run("ps", "--check").status == 0, "a later session finds it")
            assert "only: stopped" in compose.run("down").stderr
        finally:
            up.process.terminate()
            up.finish()
            shutil.rmtree(f"/tmp/liteshield-{identity.uid}/{name}", ignore_errors=True)
