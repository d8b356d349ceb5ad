"""PostgreSQL: many processes around shared memory, and data that outlives a crash."""

import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import ROOT, Identity, as_both_users
from tests.support.runner import Runner
from tests.support.settings import HOST_MODES, OTHER_MODES

pytestmark = [as_both_users, pytest.mark.also_under(*OTHER_MODES, *HOST_MODES, "kvm")]

READY = "ready to accept connections"
# Each pgbench transaction adds one amount to an account and to a branch, and notes it in the history.
AUDIT = """
    select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts),
        sum(delta) = (select sum(bbalance) from pgbench_branches)
    from pgbench_history
"""
PARALLEL_SCAN = """
    set parallel_setup_cost = 0; set parallel_tuple_cost = 0; set min_parallel_table_scan_size = 0;
    explain analyze select count(*) from pgbench_accounts where filler is not null
"""


def test_pgbench_commits_and_the_data_survives_a_kill(
    sandbox: Sandbox, native: Runner, identity: Identity, work: Path, host_port: int
) -> None:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/postgres")).parent
    # PostgreSQL refuses to run as root.
    user = {"user": "postgres"} if identity == ROOT else {}
    work.chmod(0o777)
    runner = sandbox(network={"mode": "proxy", "publish": [f"{host_port}:{host_port}"]}, **user)
    server = (programs / "postgres", "-D", "data", "-p", host_port, "-h", "127.0.0.1", "-k", "/tmp")
    client = native.with_environment(PGHOST="127.0.0.1", PGPORT=str(host_port), PGUSER="admin", PGDATABASE="postgres")

    def ask(query: str) -> str:
        return client.run(programs / "psql", "-XAt", "-c", query).output

    options = ("--username=admin", "--auth=trust", "--no-locale", "--no-sync")
    created = runner.run(programs / "initdb", *options, "data", timeout=120)
    assert "Success" in created.output
    assert created.stderr == ""

    with runner.start(*server, stderr=subprocess.STDOUT) as postgres:
        postgres.read_until(READY)
        assert client.run(programs / "pgbench", "--initialize", "--quiet", timeout=120).status == 0
        report = client.run(programs / "pgbench", "--client=4", "--transactions=100", timeout=120).output
        assert "processed: 400/400" in report
        assert ask(AUDIT) == "400|t|t\n"
        assert "Workers Launched: 2" in ask(PARALLEL_SCAN)
        postgres.process.kill()
        postgres.finish()

    with runner.start(*server, stderr=subprocess.STDOUT) as postgres:
        assert "automatic recovery in progress" in postgres.read_until(READY)
        assert ask(AUDIT) == "400|t|t\n"
        postgres.process.send_signal(signal.SIGINT)
        assert "database system is shut down" in postgres.finish().output
