"""A server can tell the other workloads from each other, and from its own loopback."""

from pathlib import Path

from tests.support.compositions import Project, idle, shell


def test_postgresql_trusts_its_loopback_and_asks_a_peer_for_the_password(project: Project) -> None:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    script = f"""
        echo right >/tmp/password
        {programs}/initdb -N -U postgres --pwfile /tmp/password /tmp/data >/dev/null
        echo "host all all all scram-sha-256" >>/tmp/data/pg_hba.conf
        exec {programs}/postgres -D /tmp/data -k /tmp -h "*"
    """
    check = {"command": [f"{programs}/pg_isready", "-h", "localhost"], "interval": "200ms", "retries": 300}
    project.up(
        db=shell(script, healthcheck=check, stop_signal="INT"),
        app=idle(depends_on=["db"], network={"mode": "proxy", "allow": ["db:5432"]}),
    )

    def ask(workload: str, host: str, password: str):
        client = (f"{programs}/psql", "-h", host, "-U", "postgres", "-Atc", "select inet_client_addr()")
        return project.run("exec", workload, "--", "env", f"PGPASSWORD={password}", *client)

    assert "password authentication failed" in ask("app", "db", "wrong").stderr
    assert 240 <= int(ask("app", "db", "right").output.partition(".")[0]) < 248
    assert ask("db", "127.0.0.1", "wrong").output == "127.0.0.1\n"
