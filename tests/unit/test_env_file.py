"""Files of variables, as `run --env-file` reads them."""

import random
import subprocess
from pathlib import Path

import pytest

from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.env_file import parse_env_file, read_env_file

SAMPLE = """# A comment
PLAIN=two words
  export SPACED = value   # and a comment
EMPTY=
URL=http://a/b#c?d=$HOME
SINGLE='a # \\n "b"' # another
DOUBLE="line\\nnext \\"q\\" \\d
last"
PASSED
PLAIN=é
"""
EXPECTED = {
    "PLAIN": "é",
    "SPACED": "value",
    "EMPTY": "",
    "URL": "http://a/b#c?d=$HOME",
    "SINGLE": 'a # \\n "b"',
    "DOUBLE": 'line\nnext "q" \\d\nlast',
    "PASSED": None,
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_means_the_same_however_it_was_saved(tmp_path: Path, encoding: str, line_end: str) -> None:
    (tmp_path / "env").write_bytes(SAMPLE.replace("\n", line_end).encode(encoding))
    assert read_env_file(str(tmp_path / "env")) == EXPECTED


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("KEY: hunter2", "sets no variable"),
        ("=hunter2", "sets no variable"),
        ("two words=hunter2", "sets no variable"),
        ("KEY='hunter2", "starts with a quote"),
        ('KEY="hunter2" more', "starts with a quote"),
        ("KEY=“hunter2”", "starts with a typographic quote"),
    ],
)
def test_a_bad_line_is_named_without_its_value(line: str, cause: str) -> None:
    with pytest.raises(LiteShieldError, match=cause) as raised:
        parse_env_file(f"A=1\n\n{line}\nB=2\n", Origin.named("env"))
    assert str(raised.value).startswith("env:3:1: ")
    assert "hunter2" not in str(raised.value)


def test_quoted_values_are_what_a_shell_reads() -> None:
    chance, lines = random.Random(20), []
    for number in range(200):
        text = "".join(chance.choices("a é#=$`\\\"'\n\t", k=chance.randrange(8)))
        escaped = "".join(f"\\{letter}" if letter in '$`\\"' else letter for letter in text)
        value = f"'{text}'" if "'" not in text and number % 2 else f'"{escaped}"'
        lines.append(f"{chance.choice(['', 'export '])}V{number}={value}{chance.choice(['', ' # note'])}\n")
    script = "".join(lines) + "".join(f'printf "%s\\0" "$V{number}"\n' for number in range(200))
    printed = subprocess.run(["sh"], input=script.encode(), capture_output=True, check=True).stdout
    assert list(parse_env_file("".join(lines), Origin.named("env")).values()) == printed.decode().split("\0")[:-1]


def test_any_text_is_read_or_refused() -> None:
    chance, outcomes = random.Random(21), set()
    for _ in range(3000):
        text = "".join(chance.choices(["A", "=", "'", '"', "\\", "\n", " ", "#", "export ", "\x85"], k=6))
        try:
            outcomes.add(min(len(parse_env_file(text, Origin.named("env"))), 2))
        except LiteShieldError as error:
            outcomes.add(error.origin and error.origin.line > 0 and "refused")
    assert outcomes == {0, 1, 2, "refused"}
