"""`{secret: NAME}` in a command: the workload gets the value, and nothing that is stored or shown does."""

import json
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.runner import Runner

SECRETS = {"key": {"from_env": "KEY"}}
VALUE = "it's {} a $value"


@pytest.mark.also_under("host-proxy", "kvm", "sanitised")
@pytest.mark.always_under("host-proxy", "kvm")
def test_a_bundle_fills_in_each_place(sandbox: Sandbox, work: Path) -> None:
    (work / "line").write_text("from-a-file\n")
    words = [{"secret": "key"}, "{}", {"secret": "line", "template": '{"a": "{}", "b": {{}}} {}'}]
    box = sandbox(command=["printf", "%s|", *words], secrets={**SECRETS, "line": {"file": str(work / "line")}})
    box = box.with_environment(KEY=VALUE)
    assert box.run().output == VALUE + '|{}|{"a": "from-a-file", "b": {}} from-a-file|'
    assert box.run("echo", "another").output == "another\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\n", "is empty"), (b"a\0b", "holds a NUL"), (b"a" * 140_000, "too long")],
    ids=["empty", "nul", "long"],
)
def test_a_value_that_no_argument_can_hold_stops_the_launch(
    sandbox: Sandbox, work: Path, content: bytes, cause: str
) -> None:
    (work / "key").write_bytes(content)
    result = sandbox(command=["echo", {"secret": "key"}], secrets={"key": {"file": str(work / "key")}}).run()
    assert (result.status, result.stdout) == (125, "")
    assert cause in result.stderr


def test_each_run_reads_the_value_anew_and_none_keeps_or_shows_it(cli: Runner, work: Path) -> None:
    command = [
        "sh",
        "-c",
        'echo "$0"; exec 2>&-; /bin/true "$0"; echo >/usr/"$0"',
        {"secret": "key", "template": "-p{}"},
    ]
    (work / "p.yaml").write_text(
        json.dumps({"version": 1, "extends": ["base"], "command": command, "secrets": SECRETS})
    )
    cli = cli.with_environment(XDG_CACHE_HOME=str(work / "cache"), HOME=str(work))
    shown = ""
    for number, options in enumerate([(), (), ("--trace",), ("--events", "events", "--report", "report")]):
        result = cli.with_environment(KEY=f"hunter{number}").run("run", "-p", "p.yaml", *options)
        assert result.stdout == f"-phunter{number}\n"
        assert "/usr/-p***" in result.stderr
        shown += result.stderr
    cli = cli.with_environment(KEY="hunter9")
    assert cli.run("compile", "p.yaml", "-o", "bundle").status == 0
    assert "hunter" not in shown + cli.run("explain", "p.yaml").output
    stored = [path for path in work.rglob("*") if path.is_file()]
    assert [path for path in stored if path.is_relative_to(work / "cache")]
    assert not [path for path in stored if b"hunter" in path.read_bytes()]
