"""SIGKILL of each process of a workload's sandbox and of its gateway's, in the middle of uploads.

The workload prints the path of each upload that the server has acknowledged. The server must have all of those, and
must never take a part of one for the whole. Both sandboxes end with a clear message, and nothing of either remains.
"""

import os
import random
import signal
import time
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from tests.faults.remains import assert_nothing_remains, errors_in
from tests.faults.store import BODY, digest_of
from tests.support.bundles import Sandbox
from tests.support.cgroups import Cgroups
from tests.support.gateway import split
from tests.support.process_tree import process_tree
from tests.support.slow import slow
from tests.support.web import TOKEN, gateway_keys

KILLED, TERMINATED = 128 + signal.SIGKILL, 128 + signal.SIGTERM
WAYS = ((), ("-H", "Transfer-Encoding: chunked"))


@pytest.mark.parametrize(("engine", "kills"), [("userspace", 2), slow("userspace", 100), slow("host", 50)])
def test_no_upload_is_lost_or_cut(
    sandbox: Sandbox, cgroups: Cgroups, store: Any, work: Path, engine: str, kills: int
) -> None:
    (work / "body").write_bytes(BODY)
    keys = gateway_keys(work, store.server_port, {"from_env": "TOKEN"})
    runner = sandbox(**keys, engine=engine, resources={"memory": "512M", "pids": 64}).with_environment(TOKEN=TOKEN)
    # A workload that exits as soon as a request fails may be ahead of the gateway's end, and then keeps its own code.
    curl = (
        "sh",
        "-c",
        'curl "$@"; [ $? = 137 ] && exit 137; sleep infinity',
        "sh",
        "-fsN",
        "--fail-early",
        "--cacert",
        "/run/gateway/authority.pem",
        "-T",
        "body",
    )
    chance, killed, acknowledged = random.Random(3), Counter[str](), set[str]()
    for turn in range(kills):
        url = f"{store.url}/v1/{turn}/[1-100000]"
        with runner.start(*curl, *chance.choice(WAYS), url, preexec_fn=cgroups.enter) as running:
            printed = running.read_until("\n")
            own, gateways = split(process_tree(running.pid))
            pids = {f"the gateway's {each.name}": each.pid for each in reversed(gateways)}
            pids |= {each.name: each.pid for each in own}
            victim = min(pids, key=lambda name: killed[name])
            killed[victim] += 1
            time.sleep(chance.uniform(0, 0.02))
            os.kill(pids[victim], signal.SIGKILL)
            if victim == "liteshield-tidy":
                running.process.terminate()
            ended = running.finish()
        status = {"liteshield": KILLED, "sh": KILLED, "curl": KILLED, "liteshield-tidy": TERMINATED}.get(victim, 125)
        assert (ended.status, bool(errors_in(ended))) == (status, status == 125), f"{victim}: {ended.stderr}"
        if victim.startswith("the gateway's"):
            assert all(error.startswith("the gateway") for error in errors_in(ended)), ended.stderr
        assert_nothing_remains(cgroups, work)
        acknowledged.update((printed + ended.stdout).split("\n")[:-1])
    assert acknowledged <= {upload.path for upload in store.seen}
    assert {upload[1:] for upload in store.seen} == {(f"Bearer {TOKEN}", digest_of(BODY))}
    print(f"\n{kills} kills among {len(killed)} processes, {len(acknowledged)} uploads")
