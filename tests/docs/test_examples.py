"""The manual's policies compile, and its command lines parse."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import pytest
from ruamel.yaml import YAML

from liteshield import compile_policy, load_policy
from liteshield.cli.commands import app
from liteshield.compose.definition import define
from liteshield.lint.config import load_config
from liteshield.policy.command import plain_command
from liteshield.policy.composition import load_composition
from tests.docs.pages import PAGES, ROOT, Block, blocks, liteshield_arguments, prose

COMMAND: Any = app
SHELL = blocks("sh", "console")
# The walk-throughs use the files that they show.
SHOWN_FILES = [
    Block(each.page, each.line, "yaml", text)
    for each in SHELL
    for text in each.files().values()
    if each.page.parent.name != "guides"
]


def read_yaml(source: str | Path) -> Any:
    return YAML(typ="safe").load(source)


@pytest.mark.parametrize("block", [*blocks("yaml"), *SHOWN_FILES], ids=str)
def test_yaml_is_what_its_reader_accepts(block: Block, tmp_path: Path) -> None:
    keys = read_yaml(block.text)
    file = tmp_path / "example.yaml"
    file.write_text(block.text)
    (tmp_path / "redis.yaml").write_text((ROOT / "examples/redis.yaml").read_text())
    (tmp_path / "archive").write_bytes(Path("/bin/busybox").read_bytes())
    if "liteshield_name" in keys:
        file.write_text(json.dumps({"version": 1, "name": "shop", "workloads": keys["liteshield_workloads"]}))
        assert define(load_composition(file)).keys() == keys["liteshield_workloads"].keys()
    if "workloads" in keys:
        assert define(load_composition(file)).keys() == keys["workloads"].keys()
    elif "rules" in keys:
        assert load_config(str(file)).severities.keys() == keys["rules"].keys()
    elif "repos" in keys:
        hooks = {hook["id"] for hook in read_yaml(ROOT / ".pre-commit-hooks.yaml")}
        assert {hook["id"] for repository in keys["repos"] for hook in repository["hooks"]} <= hooks
    elif all(key.startswith("liteshield_") for key in keys):
        role = read_yaml(ROOT / "ansible/roles/liteshield/meta/argument_specs.yml")
        assert keys.keys() <= role["argument_specs"]["main"]["options"].keys()
    else:
        file.write_text(block.text if "version" in keys else f"version: 1\nextends: [base]\n{block.text}")
        assert plain_command(compile_policy(load_policy(file)).command) == keys.get("command", [])


@pytest.mark.parametrize("block", blocks("python"), ids=str)
def test_python_runs(
    block: Block, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("redis.yaml").write_text((ROOT / "examples/redis.yaml").read_text())
    exec(block.text, {})
    printed = capsys.readouterr().out
    assert any(each in printed for each in ("'futex'", "0 b'42\\n' []", "b'one\\n'")), printed
    assert Path("redis.bundle/run").exists() == ("write_bundle" in block.text)


def parse(arguments: list[str]) -> None:
    """Raises what the command would for wrong usage, and runs nothing."""
    command, context = COMMAND, None
    while True:
        context = command.make_context(command.name, list(arguments), parent=context)
        if not hasattr(command, "commands"):
            return
        rest = command.make_parser(context).parse_args(list(arguments))[1]
        command, arguments = command.commands[rest[0]], rest[1:]


@pytest.mark.parametrize("block", [block for block in SHELL if "liteshield " in block.text], ids=str)
def test_command_lines_parse(block: Block) -> None:
    for line, _ in block.steps():
        for arguments in liteshield_arguments(line):
            parse(arguments)


@pytest.mark.parametrize("line", ["liteshield run --mount a", "true && liteshield compose up -x", "liteshield lint"])
def test_wrong_usage_would_be_noticed(line: str) -> None:
    (arguments,) = liteshield_arguments(line)
    with pytest.raises(click.UsageError):
        parse(arguments)


def commands(command: Any = COMMAND, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, (*path, name))


def flags(command: Any) -> list[list[str]]:
    """The spellings of each."""
    return [parameter.opts for parameter in command.params if parameter.opts[0].startswith("-")]


def test_synopses_name_real_commands_and_flags() -> None:
    for synopsis in (text for page in PAGES for text in re.findall(r"`liteshield ([^`]+)`", prose(page))):
        command, known = COMMAND, {"--help", "--version"}
        for word in re.findall(r"[\w.-]+", synopsis):
            if word.startswith("-"):
                assert word in known, synopsis
            elif word.islower() and hasattr(command, "commands"):
                assert word in command.commands, synopsis
                command = command.commands[word]
                known |= {spelling for flag in flags(command) for spelling in flag}
