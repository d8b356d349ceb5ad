"""A repeated `liteshield run` starts from the cache, even one that the sandbox can write to."""

import pytest

from liteshield.system.keyring import user_key


@pytest.fixture
def cached(cli, work):
    try:
        user_key()
    except OSError as error:
        pytest.skip(f"this host has no kernel keyrings: {error}")
    runner = cli.with_environment(XDG_CACHE_HOME=str(work / "cache"), PYTHONPROFILEIMPORTTIME="1")

    def run(value: str, script: str) -> tuple[str, set[str]]:
        result = runner.run("run", "-v", ".:/work:rw", "--events", "events", "-e", f"A={value}", "sh", "-c", script)
        return result.output, {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}

    # Nothing is kept in the first moments of an installation, and the tests may just have copied one.
    for _ in range(10):
        run("first", "true")
        if (work / "cache").exists():
            break
    return run


def test_another_command_starts_without_the_parsers_and_the_compiler(cached, work):
    output, imported = cached("second", "echo $A; touch /usr/x; true")
    assert output == "second\n"
    assert "liteshield.cache.entry" in imported
    assert not imported & {"typer", "pydantic", "ruamel.yaml", "liteshield.errors", "dataclasses", "hashlib"}
    assert '"/usr/x"' in (work / "events").read_text()


def test_an_entry_that_the_guest_changed_is_not_used(cached):
    cached("", "for entry in /work/cache/liteshield/*; do echo >>$entry; done")
    output, imported = cached("third", "echo $A")
    assert output == "third\n"
    assert "pydantic" in imported
