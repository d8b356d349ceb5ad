"""A repeated `liteshield run` starts from the cache, even one that the sandbox can write to."""

import shutil

import pytest

from tests.support.keyring import require_keyrings


@pytest.fixture
def cached(cli, work):
    require_keyrings()
    runner = cli.with_environment(XDG_CACHE_HOME=str(work / "cache"), PYTHONPROFILEIMPORTTIME="1")

    def run(value: str, script: str) -> tuple[str, set[str]]:
        result = runner.run("run", "-v", ".:/work:rw", "--events", "events", "-e", f"A={value}", "sh", "-c", script)
        timed = [line for line in result.stderr.splitlines() if line.startswith("import time:")]
        return result.output, {line.rpartition("|")[2].strip() for line in timed}

    # Nothing is kept in the first moments of an installation, and the tests may just have copied one.
    for _ in range(10):
        run("first", "true")
        if (work / "cache").exists():
            break
    return run


def test_another_command_starts_without_python(cached, work):
    output, imported = cached("second", "echo $A; touch /usr/x; true")
    assert output == "second\n"
    assert imported == set()
    assert '"/usr/x"' in (work / "events").read_text()


def test_an_entry_that_the_guest_changed_is_not_used(cached):
    cached("", "for entry in /work/cache/liteshield/*; do echo >>$entry; done")
    output, imported = cached("third", "echo $A")
    assert output == "third\n"
    assert "pydantic" in imported


def test_a_link_to_the_command_works_and_a_copy_says_what_it_lacks(cli, native, work):
    (work / "link").symlink_to(cli.prefix[0])
    assert native.run(work / "link", "--help").output.startswith("Usage: liteshield ")
    copied = native.run(shutil.copy(cli.prefix[0], work / "copy"), "--help")
    assert copied.status == 125
    assert f"cannot start {work}/liteshield-python" in copied.stderr
